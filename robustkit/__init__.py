"""Find out how easily a text classifier is fooled.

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
    from robustkit.api.results import AttackResult, load
    from robustkit.api.verifying import verify

__all__ = [
    "AttackResult",
    "InputError",
    "RobustkitError",
    "__version__",
    "attack",
    "demo",
    "export",
    "judge",
    "load",
    "verify",
]

__getattr__ = exports(
    __name__,
    {
        "AttackResult": "api.results",
        "attack": "api.attacking",
        "demo": "api.demonstration",
        "export": "api.exporting",
        "judge": "api.judging",
        "load": "api.results",
        "verify": "api.verifying",
    },
)


def __dir__() -> list[str]:
    return __all__
