"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from rich import progress as bars
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from robustkit.core.distributed import process_group
from robustkit.core.redaction import own_stderr

_LOG_EVERY = 20.0  # seconds
_TOO_EARLY = 0.08  # a share of the work; rows finish in bursts, so less says nothing of the pace
T = TypeVar("T")


def _stderr_console(**options: Any) -> Console:
    return Console(file=own_stderr(), stderr=True, markup=False, highlight=False, **options)


def announce(message: str, shown: bool) -> None:
    """Say what is about to take a while, on a terminal only."""
    console = _stderr_console()
    if shown and console.is_terminal and process_group().is_main_process:
        console.print(message, style="dim")


def log_progress(message: str, shown: bool) -> None:
    """Print a line of progress, on a terminal or in a log."""
    if shown and process_group().is_main_process:
        _stderr_console().print(message)


def warn(message: str) -> None:
    """Print a line that users must see, even without progress and under `--redact`."""
    _stderr_console().print(message, soft_wrap=True)


class StagedProgress:
    """Estimates the time left over several stages of work, each with a weight for its cost."""

    def __init__(self, weights: Mapping[str, float], shown: bool, called: str = "Part") -> None:
        self._weights, self._shown, self._called = dict(weights), shown, called
        self._outer = _STAGES.get()
        """The stages of which these are one. Those estimate the time."""
        self._total = sum(weights.values())
        self._names, self._started = list(weights), time.monotonic()
        self._finished, self._stage, self._share = 0.0, 0.0, 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, self._share = self._weights[name], 0.0
        place = f"{self._called} {self._names.index(name) + 1} of {len(self._names)}: {name}"
        log_progress(f"{place}{self.time_left()}", self._shown)
        token = _STAGES.set(self)
        try:
            yield
        finally:
            _STAGES.reset(token)
        self._finished += self._stage * self._share
        del self._weights[name]

    def advance(self, share: float, timed: bool = True) -> None:
        """Count a share of this stage as done. Work from an earlier start is not `timed`."""
        if self._outer:
            self._outer.advance(share * self._stage / self._total, timed)
        if timed:
            self._share += share
        else:
            self._weights[next(iter(self._weights))] -= share * self._stage

    def time_left(self) -> str:
        if self._outer:
            return self._outer.time_left()
        done = self._stage * self._share
        finished, ahead = self._finished + done, sum(self._weights.values()) - done
        if finished <= _TOO_EARLY * ahead:
            return ""
        seconds = (time.monotonic() - self._started) * ahead / finished
        left = (
            f"{seconds / 60:,.0f} min" if seconds > 90 else f"{max(round(seconds, -1), 10):.0f} s"
        )
        return f"; about {left} left in all"


_STAGES: ContextVar[StagedProgress | None] = ContextVar("journey", default=None)


class Progress:
    """Counts `unit`s, of which `done` were done by an earlier start."""

    def __init__(self, total: int, done: int, unit: str, shown: bool) -> None:
        self._console = _stderr_console(quiet=not shown)
        self._live = self._console.is_terminal or self._console.is_jupyter
        self._bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.TimeElapsedColumn(),
            bars.TextColumn("left"),
            bars.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=not own_stderr(),  # the bar would print what others write
            redirect_stderr=not own_stderr(),
            refresh_per_second=4,
            speed_estimate_period=600,
            disable=not (shown and self._live),
        )
        self._total, self._done, self._unit = total, done, unit
        self._task = self._bar.add_task(unit, total=total, completed=done)
        self._logged = time.monotonic()
        self._stages = _STAGES.get()
        if self._stages:
            self._stages.advance(done / max(total, 1), timed=False)

    def __enter__(self) -> Self:
        if self._done:
            self.say(f"Resuming after {self._done:,} of {self._total:,} {self._unit}.")
        self._bar.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, count: int = 1, note: str = "") -> None:
        self._done += count
        described = f"{self._unit}, {note}" if note else self._unit
        if self._stages:
            self._stages.advance(count / max(self._total, 1))
        self._bar.update(self._task, completed=self._done, description=described + self._in_all())
        self.pulse()

    def pulse(self) -> None:
        """Called as work goes on, whether or not anything has finished."""
        if not self._live and time.monotonic() - self._logged > _LOG_EVERY:
            self.say(f"{self._done:,} of {self._total:,} {self._unit}{self._in_all()}")

    def _in_all(self) -> str:
        return self._stages.time_left() if self._stages else ""

    def say(self, line: str) -> None:
        """Print a line that stays above the bar."""
        self._logged = time.monotonic()
        self._console.print(line)


def tracked_batches(items: Sequence[T], size: int, job: str) -> Iterator[Sequence[T]]:
    """The items in parts, under a bar on a terminal and after one line in a log."""
    console, starts = _stderr_console(), range(0, len(items), size)
    live = (console.is_terminal or console.is_jupyter) and not own_stderr()
    if not live:
        console.print(f"{job}.")
    for start in track(starts, escape(job), console=console, transient=True, disable=not live):
        yield items[start : start + size]
