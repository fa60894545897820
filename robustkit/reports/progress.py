"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Collection
from typing import Self

from rich import progress as bars
from rich.console import Console

from robustkit.runs.records import AttackRow, Outcome

_LOG_EVERY = 20.0  # seconds


def announce(message: str, shown: bool) -> None:
    """A word before a wait, for someone who is watching."""
    console = Console(stderr=True)
    if shown and console.is_terminal:
        console.print(message, style="dim")


class Progress:
    def __init__(self, total: int, done: Collection[Outcome], shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown, highlight=False)
        self._live = self._console.is_terminal or self._console.is_jupyter
        self._bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("rows, {task.fields[flipped]:,} flipped"),
            bars.TimeElapsedColumn(),
            bars.TextColumn("left"),
            bars.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=600,
            disable=not (shown and self._live),
        )
        self._total, self._done = total, len(done)
        self._flipped = sum(outcome.flipped for outcome in done)
        self._task = self._bar.add_task(
            "", total=total, completed=self._done, flipped=self._flipped
        )
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        if self._done:
            self._console.print(f"Resuming after {self._done:,} of {self._total:,} rows.")
        self._bar.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def add(self, row: AttackRow) -> None:
        self._done += 1
        self._flipped += row.outcome.flipped
        self._bar.update(self._task, completed=self._done, flipped=self._flipped)

    def pulse(self) -> None:
        """Called as work goes on, whether or not a row has finished."""
        if not self._live and time.monotonic() - self._logged > _LOG_EVERY:
            self._logged = time.monotonic()
            self._console.print(f"{self._done:,} of {self._total:,} rows")
