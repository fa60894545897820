"""The records of `compare`. Each cell of its table is a run of its own, in a subfolder."""

from collections.abc import Iterable
from typing import Literal

from robustkit.runs.base import Line, Reason, Record, Run, Schema, Status
from robustkit.runs.folder import RunFolder
from robustkit.runs.settings import CompareSettings
from robustkit.runs.stats import Estimate

MODELS, CELLS = "models", "cells"
"""The subfolders of the hardened models, and of the attacks and the probes."""
UNEDITED, WORST_CASE, COST = "unedited", "worst case", "cost"
"""The methods of the table that are neither an attack nor a probe."""

Group = Literal["unedited", "attack", "worst case", "probe", "cost"]
Verdict = Literal["better", "worse", "higher", "lower", "unclear"]


class TableEntry(Record):
    """One model's figure by one method."""

    model: str
    group: Group
    method: str
    measure: str
    threat: str | None = None
    estimate: Estimate | None = None
    """The mean over the seeds. None if the cell is marked, and `note` then says why."""
    seeds: int = 0
    against: str | None = None
    """The control, if `difference` is given."""
    difference: Estimate | None = None
    verdict: Verdict | None = None
    """A probe's figure is `higher` or `lower`, since neither is better as such."""
    note: Reason | None = None


class CellRecord(Line):
    """One piece of a comparison's work."""

    key: str
    """A fingerprint of all that decides its result."""
    model: str
    seed: int
    method: str
    folder: str | None = None
    """Its run, relative to the comparison's folder. None if the method does not fit the model."""
    reason: Reason | None = None
    """Why the method does not fit."""
    threshold: str | None = None
    """The value of `--threshold` that gives a detector the comparison's false positive rate."""
    errors: int = 0
    """How many of its rows ended in error."""

    @property
    def is_error(self) -> bool:
        return bool(self.errors)


class CompareRun(Run):
    """Its `model` is the first one that was given."""

    kind: str = "compare"
    settings: CompareSettings
    models: list[str | None]
    """Each MODEL as it was given. None for an object in Python."""
    cells: list[str]
    """The `key` of each record that the finished run has."""
    fpr: float | None = None
    """The false positive rate that the thresholds are set to. None if they are left as given."""
    notes: list[str] = []
    table: list[TableEntry] = []

    @property
    def lines_due(self) -> int:
        return len(self.cells)

    def identity(self) -> dict[str, object]:
        """It leaves out what may grow, so that a larger comparison finds the smaller's folder."""
        growing = {"--attack", "--threat", "--probe", "--defense", "--seeds", "--set", "--against"}
        return {name: value for name, value in super().identity().items() if name not in growing}


class CompareSummary(Record):
    kind: str = "compare"
    status: Status
    seconds: float
    cells: int
    """How many pieces of work are done."""
    table: list[TableEntry]


def summarize(run: CompareRun, records: Iterable[CellRecord]) -> CompareSummary:
    done = len({record.index for record in records})
    return CompareSummary(status=run.status, seconds=run.seconds, cells=done, table=run.table)


COMPARE = Schema("compare", CompareRun, CellRecord, summarize)
CompareFolder = RunFolder[CompareRun, CellRecord, CompareSummary]
