"""Progress on stderr for the long jobs that fill the cache."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

T = TypeVar("T")


def batches(items: Sequence[T], size: int, job: str) -> Iterator[Sequence[T]]:
    """The items in parts, under a bar on a terminal and after one line in a log."""
    console, starts = Console(stderr=True), range(0, len(items), size)
    live = console.is_terminal or console.is_jupyter
    if not live:
        console.print(f"{job}.", markup=False, highlight=False)
    for start in track(starts, escape(job), console=console, transient=True, disable=not live):
        yield items[start : start + size]
