"""What every command shares: results on stdout, errors on stderr, and the exit code."""

import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from robustkit.core.distributed import WorkerDone, distributed_run, rank_and_size
from robustkit.core.errors import (
    RobustkitError,
    describe,
    exit_attempt,
    is_debugging,
    is_out_of_memory,
    outside_location,
)
from robustkit.core.files import NO_ROOM, WriteError, writing_to
from robustkit.core.metering import StoppedEarly
from robustkit.core.redaction import own_stderr, own_stdout

if TYPE_CHECKING:
    from rich.console import RenderableType

_interrupted = 128 + signal.SIGINT
"""The exit code of a run that a signal has stopped, as a shell would give it."""


def stop_on_sigterm() -> None:
    """End a run on SIGTERM as on Ctrl-C, with a status, a summary and a report. CI cancels a job in
    that way. A second signal kills at once, and so does one to a forked or a launched process."""

    def stop(number: int, frame: object) -> None:
        global _interrupted
        _interrupted = 128 + number
        signal.signal(number, signal.SIG_DFL)
        if os.getpid() != own:
            signal.raise_signal(number)
        raise KeyboardInterrupt

    own = os.getpid()
    if rank_and_size()[1] == 1:
        signal.signal(signal.SIGTERM, stop)


class Reply(NamedTuple):
    """What a command prints, and how it exits. A `str` is printed as it is."""

    content: "RenderableType"
    exit_code: int = 0
    error: RobustkitError | None = None
    """What stopped the run. It is printed after the content."""


def reply(verb: Callable[..., Any], *arguments: Any, json: bool = False, **options: Any) -> Reply:
    """Call a verb, and reply with its run's summary, even if the run was stopped."""
    from robustkit.api.results import load
    from robustkit.runs.session import Interrupted

    error = None
    try:
        result = verb(*arguments, **options)
        missed = not getattr(result.summary, "passed", True)
        exit_code = RobustkitError.exit_code if result._errors() else int(missed)
    except Interrupted as stop:
        result, exit_code = load(stop.folder), _interrupted
    except StoppedEarly as stop:
        result, exit_code, error = load(stop.folder), stop.exit_code, stop
    content = result._for_display().summary.model_dump_json(indent=2) if json else result
    return Reply(content, exit_code, error)


def _alone() -> AbstractContextManager[None]:
    rank, size = rank_and_size()
    if rank:
        raise WorkerDone
    if size > 1:
        print("This command runs in the first process alone.", file=sys.stderr)
    return nullcontext()


def _print(content: "RenderableType") -> None:
    from rich.console import Console

    try:
        with writing_to("the standard output"):
            if isinstance(content, str):
                print(content, file=own_stdout(), flush=True)
            else:
                Console(file=own_stdout()).print(content, crop=False)
    except WriteError:
        sys.stdout = io.StringIO()  # or Python would try the write again as it exits
        raise


def guarded(command: Callable[..., Reply], shared: bool = False) -> Callable[..., None]:
    """Print a command's reply, or its failure as one message. `ROBUSTKIT_DEBUG=1` shows where.

    Of several processes, only the first runs a command that is not `shared`.
    """

    @wraps(command)
    def run(**arguments: Any) -> None:
        from rich.console import Console

        from robustkit.reports.formats.terminal import plain

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a character
        try:
            # Whatever the user's own code prints goes to stderr.
            with redirect_stdout(sys.stderr), distributed_run() if shared else _alone():
                content, exit_code, stop = command(**arguments)
            _print(content)
            if stop:
                raise stop
        except WorkerDone:
            exit_code = 0
        except KeyboardInterrupt:
            exit_code = _interrupted
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit):  # from the user's code, whose 0 would pass a gate
                error = exit_attempt(error).with_traceback(error.__traceback__)
            if is_debugging():
                raise error
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                where = error.filename or "a library's file, in TMPDIR or its cache"
                error = WriteError(where, os.strerror(error.errno))
            if is_out_of_memory(error):
                error = RobustkitError(
                    "Memory ran out. What was saved is kept. Lower --batch-size or --max-length, "
                    f"or give less data. ({describe(error):.200})"
                )
            if not isinstance(error, RobustkitError):
                place = f"From {place}. " if (place := outside_location(error)) else ""
                hint = f"({place}ROBUSTKIT_DEBUG=1 shows the traceback.)"
                error = RobustkitError(f"{describe(error)} {hint}")
            message = plain("").append("Error: ", "bold red") + plain(describe(error))
            Console(file=own_stderr(), stderr=True).print(message, soft_wrap=True)
            exit_code = error.exit_code
        raise typer.Exit(exit_code)

    return run
