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
    from robustkit.api.attack import attack, verify
    from robustkit.api.audit import audit, demo
    from robustkit.api.certify import certify
    from robustkit.api.compare import compare
    from robustkit.api.judge import judge
    from robustkit.api.probe import explain, probe
    from robustkit.api.report import export, report
    from robustkit.api.results import (
        AttackResult,
        AuditResult,
        CertifyResult,
        CompareResult,
        HardenResult,
        ProbeResult,
        TrainResult,
        load,
    )
    from robustkit.api.train import harden, train

__all__ = [
    "AttackResult",
    "AuditResult",
    "CertifyResult",
    "CompareResult",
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
    "compare",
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
        "CompareResult": "api.results",
        "HardenResult": "api.results",
        "ProbeResult": "api.results",
        "TrainResult": "api.results",
        "attack": "api.attack",
        "audit": "api.audit",
        "certify": "api.certify",
        "compare": "api.compare",
        "demo": "api.audit",
        "explain": "api.probe",
        "export": "api.report",
        "harden": "api.train",
        "judge": "api.judge",
        "load": "api.results",
        "probe": "api.probe",
        "report": "api.report",
        "train": "api.train",
        "verify": "api.attack",
    },
)


def __dir__() -> list[str]:
    return __all__
