"""Running a verb under `--redact`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from robustkit.api import options as opt
from robustkit.api.results import Result
from robustkit.core.errors import RobustkitError, describe, exit_attempt, outside_location
from robustkit.core.redaction import redacting
from robustkit.runs.settings import RunSettings

P = ParamSpec("P")
T = TypeVar("T")


def redactable(verb: Callable[P, T]) -> Callable[P, T]:
    """Make a verb obey its option `redact`, from its first line to the printing of its result."""

    @wraps(verb)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        config: Any = options.get("config")
        asked = opt.gather(config, {"redact": options.get("redact")}).get("redact", False)
        if not opt.validate(RunSettings, {"redact": asked}).redact:
            return verb(*arguments, **options)
        with redacting():
            try:
                result = verb(*arguments, **options)
            except (Exception, SystemExit) as error:
                raise _without_text(error) from None
        if isinstance(result, Result):
            result._redacts = True  # a finished checkpoint keeps the header of its first command
        return result

    return call


def _without_text(error: BaseException) -> RobustkitError:
    if isinstance(error, RobustkitError):
        return error
    if isinstance(error, SystemExit):
        return exit_attempt(error)
    place = f"From {place}. " if (place := outside_location(error)) else ""
    return RobustkitError(f"{describe(error)} ({place}Without --redact, its message is shown.)")
