"""Several attack runs as a table of models by attacks, with what may be compared in it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from robustkit.runs.attack.paired import Paired, holds, paired
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Outcome


@dataclass
class ComparedRun:
    """One run. `name` is its folder."""

    name: str
    run: AttackRun
    summary: AttackSummary
    lines: Sequence[AttackRow]

    @cached_property
    def rows(self) -> dict[Hashable, AttackRow]:
        """By content, since two files may order their rows, and two models name their classes,
        differently."""
        seen: Counter[Hashable] = Counter()
        rows: dict[Hashable, AttackRow] = {}
        for row in self.lines:
            key = (*row.original, self.run.data.labels.get(row.label or "", "").casefold())
            seen[key] += 1
            rows[key, seen[key]] = row
        return rows

    @property
    def threat(self) -> Hashable:
        settings = self.run.settings
        goal = (settings.target or "", *sorted(self.run.positive))
        return self.run.fingerprints.edit_set, tuple(label.casefold() for label in goal)

    @property
    def model(self) -> Hashable:
        model, prints = self.run.model, self.run.fingerprints
        around = {"threshold", "prompt", "chat_template", "preprocess", "max_length"}
        weights = model.training or (prints.model or model.source or model.name, prints.setup)
        return weights, self.run.settings.model_dump_json(include=around)

    @property
    def attack(self) -> Hashable:
        return self.threat, self.run.kind, self.run.search

    @property
    def has_errors(self) -> bool:
        return bool(self.summary.outcomes[Outcome.ERROR])


@dataclass
class Cell:
    """The seeds of one setting, at a line and a column of the table."""

    line: int
    column: int
    entries: list[ComparedRun] = field(default_factory=list)


class Difference(NamedTuple):
    first: ComparedRun
    second: ComparedRun
    found: Paired
    fixed: list[AttackRow]
    """As the first run has them."""
    broken: list[AttackRow]
    """As the second has them."""


class Incomparable(NamedTuple):
    first: ComparedRun
    second: ComparedRun
    what: str
    """Which of `rows`, `threats`, `searches` and `errors` stand in the way."""


def tabulate(entries: Iterable[ComparedRun]) -> list[Cell]:
    """A model has a line for each set of rows, so that no line mixes samples. A run that repeats
    another's seeds has its own line too: a function may have changed behind its name."""
    repeats: Counter[Hashable] = Counter()
    lines: dict[Hashable, int] = {}
    columns: dict[Hashable, int] = {}
    cells: dict[tuple[int, int], Cell] = {}
    for entry in entries:
        setting = entry.model, frozenset(entry.rows)
        seeds = setting, entry.attack, entry.run.fingerprints.model, entry.run.settings.seed
        repeats[seeds] += 1
        line = lines.setdefault((setting, repeats[seeds]), len(lines))
        place = line, columns.setdefault(entry.attack, len(columns))
        cells.setdefault(place, Cell(*place)).entries.append(entry)
    return list(cells.values())


def contrasts(cells: Sequence[Cell]) -> Iterator[Difference | Incomparable]:
    """Each cell against the first of its column, or else the first on its threat."""
    for number, cell in enumerate(cells[1:], 1):
        own, earlier = cell.entries[0], cells[:number]
        base = min(
            earlier, key=lambda c: (c.column != cell.column, c.entries[0].threat != own.threat)
        )
        first = base.entries[0]
        differs = {
            "rows": first.rows.keys() != own.rows.keys(),
            "threats": first.threat != own.threat,
            "searches": first.threat == own.threat and first.run.search != own.run.search,
            "errors": any(entry.has_errors for entry in (*base.entries, *cell.entries)),
        }
        if any(differs.values()):
            yield Incomparable(first, own, " and ".join(what for what in differs if differs[what]))
        if not any(differs[what] for what in ("threats", "searches", "errors")):
            pairs = map(difference, base.entries, cell.entries)
            yield from (each for each in pairs if each.found.rows)


def difference(first: ComparedRun, second: ComparedRun) -> Difference:
    shared = [
        (row, other)
        for key, row in first.rows.items()
        if (other := second.rows.get(key)) and row.outcome.counts and other.outcome.counts
    ]
    return Difference(
        first,
        second,
        paired((holds(row), holds(other)) for row, other in shared),
        [row for row, other in shared if holds(other) and holds(row) is False],
        [other for row, other in shared if holds(row) and holds(other) is False],
    )
