"""Find out how easily a text classifier is fooled, and whether its attention explains it.

>>> import robustkit
>>> result = robustkit.attack("my-checkpoint", "reviews.csv", limit=200)
>>> result.summary.robust_accuracy
"""

from typing import TYPE_CHECKING

from robustkit.core.errors import InputError, RobustkitError
from robustkit.core.lazy import exports
from robustkit.core.version import __version__

if TYPE_CHECKING:
    from robustkit.api.attacking import attack
    from robustkit.api.auditing import audit
    from robustkit.api.certifying import certify
    from robustkit.api.demonstration import demo
    from robustkit.api.exporting import export
    from robustkit.api.hardening import harden
    from robustkit.api.judging import judge
    from robustkit.api.probing import explain, probe
    from robustkit.api.reporting import report
    from robustkit.api.results import (
        AttackResult,
        AuditResult,
        CertifyResult,
        HardenResult,
        ProbeResult,
        TrainResult,
        load,
    )
    from robustkit.api.training import train
    from robustkit.api.verifying import verify

__all__ = [
    "AttackResult",
    "AuditResult",
    "CertifyResult",
    "HardenResult",
    "InputError",
    "ProbeResult",
    "RobustkitError",
    "TrainResult",
    "__version__",
    "attack",
    "audit",
    "certify",
    "demo",
    "explain",
    "export",
    "harden",
    "judge",
    "load",
    "probe",
    "report",
    "train",
    "verify",
]

__getattr__ = exports(
    __name__,
    {
        "AttackResult": "api.results",
        "AuditResult": "api.results",
        "CertifyResult": "api.results",
        "HardenResult": "api.results",
        "ProbeResult": "api.results",
        "TrainResult": "api.results",
        "attack": "api.attacking",
        "audit": "api.auditing",
        "certify": "api.certifying",
        "demo": "api.demonstration",
        "explain": "api.probing",
        "export": "api.exporting",
        "harden": "api.hardening",
        "judge": "api.judging",
        "load": "api.results",
        "probe": "api.probing",
        "report": "api.reporting",
        "train": "api.training",
        "verify": "api.verifying",
    },
)


def __dir__() -> list[str]:
    return __all__
