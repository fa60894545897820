"""Counts the texts that reach the model under test, and holds them to `--max-queries`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from robustkit.core.errors import InputError, RobustkitError, count
from robustkit.core.ledger import Ledger


class StopRun(BaseException):
    """The model cannot be asked any more. This ends every row, so it is not an Exception.

    `cause` says what happened, and `remedy` what to do before running again.
    """

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.cause, self.remedy = cause, remedy
        self.folder: Path | None = None
        """The run folder, once the run has one."""
        self.resumes = True


class StoppedEarly(RobustkitError):
    """A run has reached `max_queries`, or its server has failed. Its `folder` holds the work."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder


class Meter:
    """The count of one run. A run inside another, as an audit's parts are, counts toward both.

    The outermost meter has the limit and the ledger. Requests may be counted from any thread.
    """

    def __init__(self, limit: int | None = None, outer: "Meter | None" = None) -> None:
        self.limit, self._outer = limit, outer
        self.root: Meter = outer.root if outer else self
        self.ledger: Ledger = outer.ledger if outer else Ledger()
        self.sent = 0
        """The texts of this start of the run, in this process."""
        self.earlier = self.by_workers = 0
        self.needs_ledger = limit is not None
        self.say: Callable[[str], None] = lambda message: None
        """Tells the user what the run is waiting for."""
        self.when_done: list[Callable[[], None]] = []
        """Each ends the requests that a server still has under way."""
        self._lock: threading.Lock = outer._lock if outer else threading.Lock()

    @property
    def total(self) -> int:
        """The texts of the whole run, over all its starts."""
        return self.earlier + self.sent + self.by_workers

    def take(self, texts: int) -> None:
        """Count texts before they are sent, or stop the run if they would exceed the limit."""
        with self._lock:
            limit, total = self.root.limit, self.root.total
            if limit is not None and total + texts > limit:
                raise StopRun(
                    f"The run has sent {count(total, 'text')}, and more would exceed its limit of "
                    f"{limit:,}.",
                    "Raise --max-queries",
                )
            self._add(texts)

    def give_back(self, texts: int) -> None:
        """Uncount texts that never left, since no connection could be made."""
        with self._lock:
            self._add(-texts)

    def finish(self) -> None:
        """Make the count final."""
        for wind_down in self.when_done:
            wind_down()

    def _add(self, texts: int) -> None:
        self.sent += texts
        if self._outer:
            self._outer._add(texts)
        else:
            self.ledger.record_sent(self.sent)


_ACTIVE: ContextVar[Meter | None] = ContextVar("meter", default=None)


def active_meter() -> Meter | None:
    return _ACTIVE.get()


def count_sent(texts: int) -> None:
    """An adapter calls this before it gives texts to the user's model."""
    if meter := _ACTIVE.get():
        meter.take(texts)


@contextmanager
def uncounted() -> Iterator[None]:
    """Leave a helper model's texts out of the count."""
    token = _ACTIVE.set(None)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


@contextmanager
def metering(limit: int | None = None) -> Iterator[Meter]:
    """Count the texts of the block. The outermost block turns `StopRun` into an error."""
    meter = Meter(limit, _ACTIVE.get())
    token = _ACTIVE.set(meter)
    try:
        yield meter
    except StopRun as stop:
        if meter.root is not meter:
            raise
        raise _as_error(stop) from None
    finally:
        _ACTIVE.reset(token)
        meter.finish()
        if meter.root is meter:
            meter.ledger.close()


def _as_error(stop: StopRun) -> RobustkitError:
    if stop.folder is None:
        return InputError(f"{stop.cause} {stop.remedy}.")
    then = "resumes" if stop.resumes else "starts anew, since a gate must not rest on earlier rows"
    return StoppedEarly(
        f"{stop.cause} The work so far is in {stop.folder}. {stop.remedy}, and the same command "
        f"{then}.",
        stop.folder,
    )
