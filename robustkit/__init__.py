"""Find out how easily a text classifier is fooled, and whether its attention explains it.

>>> import robustkit
>>> result = robustkit.attack("my-checkpoint", "reviews.csv", limit=200)
>>> result.summary.robust_accuracy
"""

from typing import TYPE_CHECKING

from robustkit.core import __version__
from robustkit.core.errors import InputError, RobustkitError
from robustkit.core.metering import StoppedEarly
from robustkit.core.registry import exports

if TYPE_CHECKING:
    from robustkit.api.attack.run import attack
    from robustkit.api.audit.run import audit
    from robustkit.api.certify import certify
    from robustkit.api.demo import demo
    from robustkit.api.export import export
    from robustkit.api.harden.run import harden
    from robustkit.api.judge import judge
    from robustkit.api.probe.run import explain, probe
    from robustkit.api.report import report
    from robustkit.api.results import (
        AttackResult,
        AuditResult,
        CertifyResult,
        HardenResult,
        ProbeResult,
        TrainResult,
        load,
    )
    from robustkit.api.train.run import train
    from robustkit.api.verify import verify

__all__ = [
    "AttackResult",
    "AuditResult",
    "CertifyResult",
    "HardenResult",
    "InputError",
    "ProbeResult",
    "RobustkitError",
    "StoppedEarly",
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
        "attack": "api.attack.run",
        "audit": "api.audit.run",
        "certify": "api.certify",
        "demo": "api.demo",
        "explain": "api.probe.run",
        "export": "api.export",
        "harden": "api.harden.run",
        "judge": "api.judge",
        "load": "api.results",
        "probe": "api.probe.run",
        "report": "api.report",
        "train": "api.train.run",
        "verify": "api.verify",
    },
)


def __dir__() -> list[str]:
    return __all__
