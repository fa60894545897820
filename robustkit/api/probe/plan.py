"""A probe's run, checked and ready to start."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from robustkit.api.inputs import architecture
from robustkit.runs.base import Line
from robustkit.runs.probe import ProbeRun
from robustkit.runs.settings import ProbeSettings


class ProbeRequest(NamedTuple):
    """What `probe` was asked."""

    model: Any
    data: Any
    settings: ProbeSettings
    given: dict[str, Any]
    """Of the files and models that only some probes take, those that were given."""
    arguments: dict[str, dict[str, Any]]
    """From `--set`, by method."""
    shown: bool


@dataclass
class ProbePlan:
    run: ProbeRun
    lines: Callable[[set[int]], Iterator[Line]]
    """Those still to come, given the indices that are done."""
    recheck: Callable[[Iterable[Any]], list[str]] = lambda saved: []
    """What the saved lines show to have changed, where no fingerprint can."""


def untrained(source: Any) -> str | None:
    """The architecture that MODEL names, unless a folder has that name."""
    name = architecture(source)
    return None if name and Path(source).is_dir() else name
