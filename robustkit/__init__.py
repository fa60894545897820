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
    from robustkit.api.audit import audit, demo
    from robustkit.api.certify import certify
    from robustkit.api.judge import judge
    from robustkit.api.report import export, report
    from robustkit.api.results import (
        AttackResult,
        AuditResult,
        CertifyResult,
        HardenResult,
        ProbeResult,
        TrainResult,
        load,
    )
    from robustkit.api.train import train
    from robustkit.api.verify import verify
    from robustkit.attacks.running.run import attack
    from robustkit.defenses.hardening.run import harden
    from robustkit.probes.running.run import explain, probe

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
        "attack": "attacks.running.run",
        "audit": "api.audit",
        "certify": "api.certify",
        "demo": "api.audit",
        "explain": "probes.running.run",
        "export": "api.report",
        "harden": "defenses.hardening.run",
        "judge": "api.judge",
        "load": "api.results",
        "probe": "probes.running.run",
        "report": "api.report",
        "train": "api.train",
        "verify": "api.verify",
    },
)


def __dir__() -> list[str]:
    return __all__
