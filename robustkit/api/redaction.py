"""Running a verb under `--redact`."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from robustkit.api.results import AttackResult
from robustkit.core.errors import (
    InputError,
    RobustkitError,
    describe,
    exit_attempt,
    outside_location,
)
from robustkit.core.files import NO_ROOM, WriteError
from robustkit.core.redaction import redacting
from robustkit.inputs import options as opt
from robustkit.runs.attack.summary import ATTACK
from robustkit.runs.audit import AUDIT
from robustkit.runs.folder import read_kind
from robustkit.runs.redacted import asks_to_redact
from robustkit.runs.settings import RunSettings

P = ParamSpec("P")
T = TypeVar("T")


def redactable(verb: Callable[P, T]) -> Callable[P, T]:
    """Make a verb obey its option `redact` from its first line. A verb that reads the rows of an
    attack that was made with `redact` redacts too."""

    @wraps(verb)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        config: Any = options.get("config")
        if any(map(_is_redacted_attack, (*arguments, options.get("run"), options.get("data")))):
            options["redact"] = True
        asked = opt.gather(config, {"redact": options.get("redact")}).get("redact", False)
        if not opt.validate(RunSettings, {"redact": asked}).redact:
            return verb(*arguments, **options)
        with redacting():
            try:
                return verb(*arguments, **options)
            except (Exception, SystemExit) as error:
                raise _without_text(error) from None

    return call


def _is_redacted_attack(given: object) -> bool:
    if isinstance(given, AttackResult):
        return given._redacts
    if isinstance(given, str | os.PathLike):
        with suppress(InputError, OSError, RuntimeError):  # it is no run's folder, or no path
            folder = Path(given).expanduser()
            return read_kind(folder) in (ATTACK.kind, AUDIT.kind) and asks_to_redact(folder)
    return False


def _without_text(error: BaseException) -> RobustkitError:
    if isinstance(error, RobustkitError):
        return error
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return WriteError("a library's file", os.strerror(error.errno))
    if isinstance(error, SystemExit):
        return exit_attempt(error)
    place = f"From {place}. " if (place := outside_location(error)) else ""
    return RobustkitError(f"{describe(error)} ({place}Without --redact, its message is shown.)")
