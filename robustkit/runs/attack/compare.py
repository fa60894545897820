"""Arranging attack runs in a table of models by attacks, and finding which can be compared."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from robustkit.runs.attack.evidence import Paired, holds, paired
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Outcome
from robustkit.runs.base import Run

Obstacle = Literal["rows", "threats", "searches", "errors"]


@dataclass
class ComparedRun:
    """One attack run in a comparison. `name` is its folder, and `lines` are its records."""

    name: str
    run: AttackRun
    summary: AttackSummary
    lines: Sequence[AttackRow]

    @cached_property
    def rows(self) -> dict[Hashable, AttackRow]:
        """The records, keyed by text and label as the data writes it.

        The index would not do, because two files may order their rows differently. Nor would the
        class name, because two models may name their classes differently.
        """
        seen: Counter[Hashable] = Counter()
        rows: dict[Hashable, AttackRow] = {}
        for row in self.lines:
            key = (*row.text_key, self.run.data.labels.get(row.label or "", "").casefold())
            seen[key] += 1
            rows[key, seen[key]] = row
        return rows

    @property
    def threat(self) -> Hashable:
        """A key that is equal for runs with the same allowed edits and the same goal."""
        settings = self.run.settings
        goal = (settings.target or "", *sorted(self.run.positive))
        return self.run.fingerprints.edit_set, tuple(label.casefold() for label in goal)

    @property
    def attack(self) -> Hashable:
        """A key that is equal for runs with the same threat and the same search."""
        return self.threat, self.run.kind, self.run.search

    @property
    def has_errors(self) -> bool:
        return bool(self.summary.outcomes[Outcome.ERROR])


@dataclass
class Cell:
    """One cell of the table: the runs that differ only in their seeds."""

    line: int
    column: int
    entries: list[ComparedRun] = field(default_factory=list)


class Difference(NamedTuple):
    """The paired comparison of two runs."""

    first: ComparedRun
    second: ComparedRun
    found: Paired
    fixed: list[AttackRow]
    """The rows that fail only in the first run, as that run recorded them."""
    broken: list[AttackRow]
    """The rows that fail only in the second run, as that run recorded them."""


class Incomparable(NamedTuple):
    """Two runs whose headline figures cannot be compared."""

    first: ComparedRun
    second: ComparedRun
    what: tuple[Obstacle, ...]


def model_key(run: Run) -> Hashable:
    """A key that is equal for runs on one model, or on models that differ only in seed."""
    model, fingerprints = run.model, run.fingerprints
    wrappers = {"threshold", "prompt", "chat_template", "preprocess", "max_length"}
    wrappers |= {"windows", "shield"}
    weights = model.training or (
        fingerprints.model or model.source or model.name,
        fingerprints.setup,
    )
    return weights, run.settings.model_dump_json(include=wrappers)


def tabulate(entries: Iterable[ComparedRun]) -> list[Cell]:
    """Place the runs in a table with a line for each model and a column for each attack.

    A model gets a separate line for each set of rows, so that no line mixes samples. A run that
    repeats another's seeds also gets its own line, because a function may have changed while
    keeping its name.
    """
    repeats: Counter[Hashable] = Counter()
    lines: dict[Hashable, int] = {}
    columns: dict[Hashable, int] = {}
    cells: dict[tuple[int, int], Cell] = {}
    for entry in entries:
        setting = model_key(entry.run), frozenset(entry.rows)
        seeds = setting, entry.attack, entry.run.fingerprints.model, entry.run.settings.seed
        repeats[seeds] += 1
        line = lines.setdefault((setting, repeats[seeds]), len(lines))
        place = line, columns.setdefault(entry.attack, len(columns))
        cells.setdefault(place, Cell(*place)).entries.append(entry)
    return list(cells.values())


def contrasts(cells: Sequence[Cell]) -> Iterator[Difference | Incomparable]:
    """Compare each cell with the first of its column, or failing that the first on its threat."""
    for number, cell in enumerate(cells[1:], 1):
        own, earlier = cell.entries[0], cells[:number]
        base = min(
            earlier, key=lambda c: (c.column != cell.column, c.entries[0].threat != own.threat)
        )
        first = base.entries[0]
        same_rows = first.rows.keys() == own.rows.keys()
        other_edits = same_rows and first.run.has_other_candidates(own.run)
        differs: dict[Obstacle, bool] = {
            "rows": not same_rows,
            "threats": first.threat != own.threat or other_edits,
            "searches": first.threat == own.threat and first.run.search != own.run.search,
            "errors": any(entry.has_errors for entry in (*base.entries, *cell.entries)),
        }
        if any(differs.values()):
            yield Incomparable(first, own, tuple(what for what in differs if differs[what]))
        if not any(differs[what] for what in differs if what != "rows"):
            pairs = map(difference, base.entries, cell.entries)
            yield from (each for each in pairs if each.found.rows)


def difference(first: ComparedRun, second: ComparedRun) -> Difference:
    """Pair two runs on the rows that count in both."""
    shared = [
        (row, other)
        for key, row in first.rows.items()
        if (other := second.rows.get(key)) and row.outcome.counts and other.outcome.counts
    ]
    return Difference(
        first,
        second,
        paired(shared),
        [row for row, other in shared if holds(other) and holds(row) is False],
        [other for row, other in shared if holds(row) and holds(other) is False],
    )
