"""What a run says of each row, in the form that the table averages and pairs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self

from robustkit.core.errors import count
from robustkit.core.hashing import fingerprint
from robustkit.probes.base import Probe
from robustkit.runs.attack.compare import ComparedRun
from robustkit.runs.attack.evidence import holds, is_right
from robustkit.runs.attack.records import Measure, Outcome
from robustkit.runs.attack.task import task_of
from robustkit.runs.folder import RunFolder
from robustkit.runs.probe import ProbeRun

_GROUPS = 20  # of a probe's rows, for the jackknife


class Series(NamedTuple):
    """One measure of one run. Its mean is the run's figure."""

    values: Mapping[Hashable, float]
    """By row, or for a probe by group of rows."""
    setting: Hashable
    """It is equal for two runs that can be paired."""
    rows: int | None = None
    """The rows behind a probe's values. None if each value is one row's 0 or 1."""
    unsettled: frozenset[Hashable] = frozenset()
    """The rows that hold only as far as the search got."""
    doubt: str | None = None
    """Why no verdict may rest on it."""


class ProbedRun(NamedTuple):
    probe: Probe[Any]
    run: ProbeRun
    lines: list[Any]

    @classmethod
    def read(cls, probe: Probe[Any], path: Path) -> Self:
        files = RunFolder(path, probe.schema())
        return cls(probe, files.header(), sorted(files.rows(), key=lambda line: line.index))

    @property
    def setting(self) -> Hashable:
        """The rows count by their texts, since two models may name a row's label differently."""
        rows = [(r.index, getattr(r, "original", None) or r.where) for r in self.lines]
        return fingerprint(rows, self.run.parameters)

    @property
    def doubt(self) -> str | None:
        return _errors(sum(line.is_error for line in self.lines))


def _errors(rows: int) -> str | None:
    return f"{count(rows, 'row')} ended in error." if rows else None


def of_attack(entry: ComparedRun) -> dict[str, Series]:
    """The run's headline rate."""
    summary = entry.summary
    rows = {key: row for key, row in entry.rows.items() if row.outcome.counts}
    values = {key: float(holds(row) is not False) for key, row in rows.items()}
    if summary.headline is Measure.SUCCESS_RATE:
        values = {key: float(row.outcome.flipped) for key, row in rows.items() if is_right(row)}
    unsettled = frozenset(key for key, row in rows.items() if holds(row) is None)
    flags = (f"Unreliable: {flag.message}" for flag in summary.flags if flag.blocking)
    doubt = _errors(summary.outcomes[Outcome.ERROR]) or next(flags, None)
    setting = entry.attack, entry.run.fingerprints.candidates, _attacked(entry)
    return {summary.headline.value: Series(values, setting, None, unsettled, doubt)}


def _attacked(entry: ComparedRun) -> Hashable:
    """A detector's negative rows are left out, since a server gets fewer of them."""
    return frozenset(key for key, row in entry.rows.items() if not row.is_negative)


def shared_keys(runs: Sequence[Series]) -> list[Hashable]:
    """The rows, or the groups of rows, for which every run has a value."""
    keys = runs[0].values if runs else ()
    return [key for key in keys if all(key in each.values for each in runs)]


def worst_of(attacks: Sequence[Series]) -> Series:
    """A row holds if it does under every attack."""
    values = {key: min(each.values[key] for each in attacks) for key in shared_keys(attacks)}
    unsettled = frozenset(key for each in attacks for key in each.unsettled if values.get(key))
    doubt = next(filter(None, (each.doubt for each in attacks)), None)
    return Series(values, frozenset(each.setting for each in attacks), None, unsettled, doubt)


def of_unedited(entry: ComparedRun, scored: ProbedRun | None) -> dict[str, Series]:
    """The rates without edits, on the rows of `scored`, or else on those of the attack."""
    task = task_of(entry.run)
    if entry.run.data.label_column is None:
        return {}
    rows = [(key, r.label, r.prediction_before) for key, r in entry.rows.items()]
    setting: Hashable = _attacked(entry)
    if scored:
        rows, setting = [(r.index, r.label, r.prediction) for r in scored.lines], scored.setting
    answered = [each for each in rows if each[1] in entry.run.model.classes and each[2]]
    found: dict[Measure, dict[Hashable, float]] = {task.clean: {}, **{m: {} for m in task.costs}}
    for key, label, answer in answered:
        if label in task.attacked_classes:
            found[task.clean][key] = float(answer in task.right(label))
        else:
            found[Measure.FALSE_POSITIVE_RATE][key] = float(answer in task.attacked_classes)
    doubt = scored.doubt if scored else None
    return {name.value: Series(values, setting, doubt=doubt) for name, values in found.items()}


def of_probe(probed: ProbedRun) -> dict[str, Series]:
    """A probe's figure need not be a mean over rows. So each group of rows gets Tukey's
    pseudo-value, which is what the figure would have to be for that group if it were one."""
    probe, run, lines = probed
    groups = min(_GROUPS, len(lines))
    without = [
        probe.compared(run, [line for at, line in enumerate(lines) if at % groups != group])
        for group in range(groups if groups > 1 else 0)
    ]
    found = {}
    for name, figure in probe.compared(run, lines).items():
        if figure is not None:
            rest = _values(each.get(name) for each in without)
            pseudo = [figure.value + (groups - 1) * (fmean(rest) - each) for each in rest]
            values: dict[Hashable, float] = dict(enumerate(pseudo or [figure.value]))
            found[name] = Series(values, probed.setting, len(lines), doubt=probed.doubt)
    return found


def _values(figures: Iterable[Any]) -> list[float]:
    """Without the one group that defines it, a figure has no value, and then no interval."""
    every = list(figures)
    return [] if None in every else [each.value for each in every]
