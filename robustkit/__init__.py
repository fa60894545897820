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
    from robustkit.api.demonstration import demo
    from robustkit.api.exporting import export
    from robustkit.api.judging import judge
    from robustkit.api.probing import explain, probe
    from robustkit.api.results import AttackResult, ProbeResult, TrainResult, load
    from robustkit.api.training import train
    from robustkit.api.verifying import verify

__all__ = [
    "AttackResult",
    "InputError",
    "ProbeResult",
    "RobustkitError",
    "TrainResult",
    "__version__",
    "attack",
    "demo",
    "explain",
    "export",
    "judge",
    "load",
    "probe",
    "train",
    "verify",
]

__getattr__ = exports(
    __name__,
    {
        "AttackResult": "api.results",
        "ProbeResult": "api.results",
        "TrainResult": "api.results",
        "attack": "api.attacking",
        "demo": "api.demonstration",
        "explain": "api.probing",
        "export": "api.exporting",
        "judge": "api.judging",
        "load": "api.results",
        "probe": "api.probing",
        "train": "api.training",
        "verify": "api.verifying",
    },
)


def __dir__() -> list[str]:
    return __all__
