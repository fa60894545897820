"""What the planners of the three families of probes take and return."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from robustkit.core.progress import Progress
from robustkit.inputs.sources import architecture, open_model
from robustkit.models.base import Model
from robustkit.probes.base import Probe
from robustkit.runs.base import Line
from robustkit.runs.probe import ProbeRun
from robustkit.runs.settings import ProbeSettings


class ProbeRequest(NamedTuple):
    """What `probe` was asked."""

    model: Any
    data: Any
    settings: ProbeSettings
    given: dict[str, Any]
    """The files and models that only some probes take, if they were given."""
    arguments: dict[str, dict[str, Any]]
    """The values of `--set`, by method."""
    shown: bool


@dataclass(frozen=True)
class ProbePlan:
    """A probe's run, checked and ready to start."""

    run: ProbeRun
    records: Callable[[set[int]], Iterator[Line]]
    """Measures the records that are still missing, given the indices that are done."""
    recheck: Callable[[Iterable[Any]], list[str]] = lambda saved: []
    """Tells from the saved records what has changed, where no fingerprint can."""


def untrained(source: Any) -> str | None:
    """The architecture that MODEL names, unless a folder has that name."""
    name = architecture(source)
    return None if name and Path(source).is_dir() else name


def with_progress(
    measure: Callable[[list[Any]], Iterable[Line]], items: Sequence[Any], unit: str, shown: bool
) -> Callable[[set[int]], Iterator[Line]]:
    """A plan's `records`, where each item has an `index` and gets one record."""

    def records(done: set[int]) -> Iterator[Line]:
        if left := [item for item in items if item.index not in done]:
            with Progress(len(items), len(done), unit, shown) as bar:
                for line in measure(left):
                    yield line
                    bar.advance()

    return records


def open_network(probe: Probe[Any], source: Any, settings: ProbeSettings) -> Model:
    """Load a model that may lack a head or a pooler. Those are drawn alike every time, so that
    its fingerprint stays the same."""
    from robustkit.models.torch_utils import seeded_torch

    with seeded_torch("loading"):
        model = open_model(source, settings)
    model.require(probe.needs, by=probe.name)
    return model
