"""The errors that robustkit raises on purpose, and the wording they share."""

import math
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeVar

from robustkit.core.redaction import is_redacting, masked, quoted, shown

T = TypeVar("T")
Item = TypeVar("Item")
Fault = TypeVar("Fault")


class RobustkitError(Exception):
    """A run failed. The message names the cause."""

    exit_code = 3


class InputError(RobustkitError):
    """Bad input or usage. The message names the cause and the way out."""

    exit_code = 2


class IncompatibleError(InputError):
    """A method does not suit the model or the language, although another method may."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """Join values with commas, and count those past the first `most`."""
    names = [str(value) for value in values]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is none of `choices`, with the nearest one."""
    choices = list(choices)
    nearest = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {listing(choices, 30)}.")


@contextmanager
def blaming_input(lead: str) -> Iterator[None]:
    """Report whatever a library or the user's code raises in the block as bad input."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{lead} {describe(error):.300}") from error


@contextmanager
def needing_extra(extra: str, lead: str) -> Iterator[None]:
    """Name the extra to install if an import in the block fails."""
    try:
        yield
    except ImportError:
        raise InputError(f"{lead}: pip install 'robustkit[{extra}]'") from None


def call_user_code(function: Callable[..., T], *arguments: object) -> T:
    """Call the user's function. If it calls `sys.exit`, that must not look like success."""
    try:
        return function(*arguments)
    except SystemExit as error:
        raise exit_attempt(error) from None


def exit_attempt(error: SystemExit) -> RobustkitError:
    code = quoted(error.code) if isinstance(error.code, str) else error.code
    return RobustkitError(f"The model or a part of the run called sys.exit({code}).")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether memory ran out. On every device, torch reports that as a RuntimeError."""
    if isinstance(error, RuntimeError) and re.search("out of memory|allocate memory", str(error)):
        return True
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def halving(
    attempt: Callable[[Sequence[Item], bool], Sequence[T] | Fault],
    batch: Sequence[Item],
    most: Callable[[], float] = lambda: math.inf,
    on_halved: Callable[[Fault, list[T | Fault]], None] | None = None,
) -> list[T | Fault]:
    """An answer for each item. A batch that fails is halved until the item to blame is alone, and
    that item gets the error in place of an answer.

    Args:
        attempt: Returns a batch's answers, or its error. It is also told whether the batch is half
            of one that has just failed.
        most: The largest batch to attempt, which may shrink on the way.
        on_halved: Gets the error of a batch, and the answers that its halves then had.
    """

    def settle(part: Sequence[Item], is_half: bool) -> list[T | Fault]:
        found = attempt(part, is_half) if len(part) <= most() else None
        if isinstance(found, Sequence):
            return [*found]
        if found is not None and len(part) == 1:
            return [found]
        middle, failed = (len(part) + 1) // 2, found is not None
        answers = settle(part[:middle], failed) + settle(part[middle:], failed)
        if on_halved and found is not None:
            on_halved(found, answers)
        return answers

    return settle(batch, False)


def is_debugging() -> bool:
    """Whether the user has asked for tracebacks."""
    return bool(os.environ.get("ROBUSTKIT_DEBUG")) and not is_redacting()


def row_error(error: BaseException) -> str:
    """The reason to record for a row that raised. When debugging, the traceback is printed too."""
    if is_debugging():
        print(masked("".join(traceback.format_exception(error))), file=sys.stderr)
    return describe(error)


def outside_location(error: BaseException) -> str | None:
    """The last function on the way to an error that robustkit called and that is not its own."""
    found, was_ours = None, False
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = str(frame.f_globals.get("__name__"))
        is_ours = module.partition(".")[0] == "robustkit"
        if was_ours and not is_ours and module.partition(".")[0] not in sys.stdlib_module_names:
            found = f"{frame.f_code.co_qualname} in {frame.f_code.co_filename}, line {line}"
        was_ours = is_ours
    return found


def describe(error: BaseException) -> str:
    """An exception on one line and without secrets, with its type unless it is one of ours.

    Any other exception may quote a row, so `--redact` leaves only its type.
    """
    message = masked(" ".join(str(error).split()))
    if isinstance(error, RobustkitError):
        return message
    return f"{type(error).__name__}: {shown(message)}" if message else type(error).__name__


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
