"""The table of models by methods, from runs alone."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from robustkit.comparing import series
from robustkit.comparing.series import ProbedRun, Series
from robustkit.probes.accuracy import time_for_a_text
from robustkit.runs.attack.compare import ComparedRun
from robustkit.runs.attack.records import Measure
from robustkit.runs.comparison import COST, UNEDITED, WORST_CASE, Group, TableEntry, Verdict
from robustkit.runs.seeds import Grid, change_over_seeds, mean_over_seeds, share_over_seeds
from robustkit.runs.stats import Estimate, mean

_LOWER_IS_BETTER = (Measure.FALSE_POSITIVE_RATE, Measure.SUCCESS_RATE)
_ROUNDING = 1e-3  # a probe's figure may move this far by arithmetic alone
_MANY_UNSETTLED = 0.05
_NOT_RUN = "It was not run on this model."


class Column(NamedTuple):
    group: Group
    method: str
    threat: str | None = None


@dataclass
class Trial:
    """The runs of one model under one seed. A string says why a run is missing."""

    cells: dict[Column, ComparedRun | ProbedRun | str] = field(default_factory=dict)
    unedited: ProbedRun | str | None = None
    training_seconds: float | None = None

    @property
    def attacks(self) -> list[ComparedRun]:
        return [each for each in self.cells.values() if isinstance(each, ComparedRun)]


@dataclass
class Line:
    name: str
    trials: dict[Hashable, Trial] = field(default_factory=dict)
    """By their seeds. Two lines are paired where those are equal."""


_Found = Mapping[str, Series] | str
"""A cell's measures, or why it has none."""
_BySeed = dict[Hashable, Series]


def make_table(lines: Sequence[Line]) -> list[TableEntry]:
    """The first line that has a figure is the control for it."""
    trials = [trial for line in lines for trial in line.trials.values()]
    methods = list(dict.fromkeys(column for trial in trials for column in trial.cells))
    scored = [trial.unedited for trial in trials if trial.attacks]
    is_all_scored = all(isinstance(each, ProbedRun) for each in scored)
    found = {
        line.name: {s: _measures(t, methods, is_all_scored) for s, t in line.trials.items()}
        for line in lines
    }
    every = [cells for trials in found.values() for cells in trials.values()]
    columns = list(dict.fromkeys(column for cells in every for column in cells))
    names = Counter(column.method for column in columns)
    entries = []
    for column in columns:
        cells = {
            name: {seed: own.get(column, _NOT_RUN) for seed, own in trials.items()}
            for name, trials in found.items()
        }
        is_repeated = names[column.method] > 1 and column.threat
        shown = column._replace(method=f"{column.method} on {column.threat}")
        entries += _entries(shown if is_repeated else column, cells)
    return [*entries, *_costs(lines)]


def _measures(trial: Trial, methods: Sequence[Column], is_scored: bool) -> dict[Column, _Found]:
    """Unless every model has scored all the rows, each one's clean rate is on the attack's."""
    measured: dict[Column, _Found] = {}
    for column in methods:
        match cell := trial.cells.get(column, _NOT_RUN):
            case ComparedRun():
                measured[column] = series.of_attack(cell)
            case ProbedRun():
                measured[column] = series.of_probe(cell) or "No row defines its figures."
            case _:
                measured[column] = cell
    attacks = {column: found for column, found in measured.items() if column.group == "attack"}
    if not attacks:
        return measured
    scored = trial.unedited if is_scored and isinstance(trial.unedited, ProbedRun) else None
    unedited: _Found = "No attack has run on this model."
    if trial.attacks:
        unedited = series.of_unedited(trial.attacks[0], scored) or "The data has no labels."
    return {
        Column("unedited", UNEDITED): unedited,
        **attacks,
        **_worst_case(trial, attacks),
        **measured,
    }


def _worst_case(trial: Trial, attacks: Mapping[Column, _Found]) -> dict[Column, _Found]:
    """An audit is a worst case itself, and success rates have no rows in common."""
    headlines = {each.summary.headline for each in trial.attacks}
    is_audited = any(each.run.kind == "audit" for each in trial.attacks)
    if is_audited or len(headlines) > 1 or Measure.SUCCESS_RATE in headlines:
        return {}
    column, each = Column("worst case", WORST_CASE), list[Series]()
    for attack, found in attacks.items():
        if isinstance(found, str):
            return {column: f"It has no figure under {attack.method}."}
        each += found.values()
    return {column: {headlines.pop().value: series.worst_of(each)}}


def _entries(column: Column, cells: Mapping[str, Mapping[Hashable, _Found]]) -> list[TableEntry]:
    known = [each for own in cells.values() for each in own.values() if not isinstance(each, str)]
    entries = []
    for measure in dict.fromkeys(name for each in known for name in each) or [""]:
        control: tuple[str, _BySeed] | None = None
        for model, own in cells.items():
            entry = TableEntry(model=model, measure=measure, **column._asdict())
            found = {
                seed: each[measure]
                for seed, each in own.items()
                if not isinstance(each, str) and measure in each
            }
            if keys := series.shared_keys(list(found.values())):
                _estimate(entry, list(found.values()), keys)
                if control:
                    _pair(entry, found, *control)
                control = control or (model, found)
            else:
                reasons = (each for each in own.values() if isinstance(each, str))
                entry.note = next(reasons, "No row defines it.")
            entries.append(entry)
    return entries


def _grid(runs: Sequence[Series], keys: Sequence[Hashable]) -> Grid:
    return np.array([[each.values[key] for key in keys] for each in runs])


def _estimate(entry: TableEntry, runs: Sequence[Series], keys: Sequence[Hashable]) -> None:
    grid, rows = _grid(runs, keys), runs[0].rows
    entry.estimate = _of_probe(grid, rows) if rows else share_over_seeds(grid)
    entry.seeds, entry.note = len(runs), next(filter(None, (run.doubt for run in runs)), None)
    unsettled = sum(len(run.unsettled) for run in runs) / grid.size
    if unsettled >= _MANY_UNSETTLED and not entry.note:
        entry.note = f"{unsettled:.0%} of the rows hold only as far as the search got."


def _of_probe(grid: Grid, rows: int) -> Estimate:
    return mean_over_seeds(grid).model_copy(update={"count": rows, "sd": None})


def _pair(entry: TableEntry, own: _BySeed, against: str, control: _BySeed) -> None:
    """Add the difference from the control with the same seed, row by row."""
    seeds = [seed for seed in own if seed in control]
    ours, theirs = [own[seed] for seed in seeds], [control[seed] for seed in seeds]
    keys = series.shared_keys([*ours, *theirs])
    if not keys or any(a.setting != b.setting for a, b in zip(ours, theirs, strict=True)):
        unlike = "other rows, or another search or budget" if seeds else "other seeds"
        entry.note = entry.note or f"It is not comparable with {against}, which had {unlike}."
        return
    changes, rows = _grid(ours, keys) - _grid(theirs, keys), ours[0].rows
    entry.against = against
    entry.difference = _of_probe(changes, rows) if rows else change_over_seeds(changes)
    if any(each.doubt for each in (*ours, *theirs)):
        return
    if rows:
        entry.verdict = _side(entry.difference, _ROUNDING, "higher", "lower")
        return
    sides: tuple[Verdict, Verdict] = ("better", "worse")
    sides = sides[::-1] if entry.measure in _LOWER_IS_BETTER else sides
    # A model that only uses up the budget is no better, so a verdict must stand without such rows.
    pairs = zip(ours, theirs, strict=True)
    is_settled = [[k not in a.unsettled and k not in b.unsettled for k in keys] for a, b in pairs]
    verdict = _side(entry.difference, 0, *sides)
    settled = _side(change_over_seeds(changes * np.array(is_settled)), 0, *sides)
    entry.verdict = verdict if verdict == settled else "unclear"
    if entry.verdict != verdict:
        entry.note = "The difference rests on rows that ran out of budget. Raise --budget."


def _side(difference: Estimate, least: float, above: Verdict, below: Verdict) -> Verdict:
    if difference.low is None or difference.high is None or abs(difference.value) <= least:
        return "unclear"
    return above if difference.low >= 0 else below if difference.high <= 0 else "unclear"


def _costs(lines: Sequence[Line]) -> Iterator[TableEntry]:
    """Times get no verdict, since they vary with the machine's load."""

    def milliseconds(trial: Trial) -> float | None:
        scored = trial.unedited
        seconds = time_for_a_text(scored.lines) if isinstance(scored, ProbedRun) else None
        return seconds and 1000 * seconds

    every = {
        "training_seconds": [[t.training_seconds for t in each.trials.values()] for each in lines],
        "milliseconds_per_text": [list(map(milliseconds, each.trials.values())) for each in lines],
    }
    for measure, times in every.items():
        for line, own in zip(lines, times, strict=True) if any(map(any, times)) else ():
            found = mean(dict.fromkeys(own), least=0)  # seeds that share a run count once
            entry = TableEntry(model=line.name, group="cost", method=COST, measure=measure)
            entry.estimate, entry.seeds = found, found.count if found else 0
            reasons = (t.unedited for t in line.trials.values() if isinstance(t.unedited, str))
            entry.note = None if found else next(reasons, "It was not timed.")
            yield entry
