"""The lines of the table for runs that were made apart, as `report` gets them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from robustkit.comparing.series import ProbedRun
from robustkit.comparing.table import Column, Line, Trial
from robustkit.core.errors import InputError, count
from robustkit.probes.accuracy import Accuracy
from robustkit.reports.pages.messages import victim
from robustkit.runs.attack.compare import Cell, ComparedRun, model_key, tabulate
from robustkit.runs.attack.records import AttackRun
from robustkit.runs.harden import HARDEN, HardenFolder
from robustkit.runs.probe import ProbeRun


def lines_of(attacks: Sequence[ComparedRun], probes: Sequence[ProbedRun]) -> list[Line]:
    """A probe joins the line of the attacks on its model, and otherwise gets one of its own."""
    cells = tabulate(attacks)
    columns = _columns(cells)
    lines: dict[Hashable, Line] = {}
    owners: dict[Hashable, list[AttackRun | ProbeRun]] = {}
    for cell in cells:
        line = lines.setdefault(cell.line, Line(""))
        for entry in cell.entries:
            _trial(line, owners.setdefault(cell.line, []), entry.run).cells[
                columns[cell.column]
            ] = entry
    for probed in probes:
        if probed.probe.name != Accuracy.name and not probed.probe.compared(*probed[1:]):
            continue
        place = _place(probed.run, owners)
        trial = _trial(lines.setdefault(place, Line("")), owners.setdefault(place, []), probed.run)
        if probed.probe.name != Accuracy.name:
            trial.cells.setdefault(Column("probe", probed.probe.name), probed)
            continue
        for each in lines[place].trials.values():
            is_alike = (_weights(one.run) == _weights(probed.run) for one in each.attacks)
            each.unedited = probed if each is trial or any(is_alike) else each.unedited
    _name(lines, owners, cells)
    return list(lines.values())


def _weights(run: AttackRun | ProbeRun) -> Hashable:
    """A threshold changes a model's fingerprint, and the probes of heads have none."""
    return run.model.source or run.fingerprints.model or run.model.name


def _place(run: ProbeRun, owners: dict[Hashable, list[AttackRun | ProbeRun]]) -> Hashable:
    def is_on_model(other: AttackRun | ProbeRun) -> bool:
        if run.model.classes:
            return model_key(run) == model_key(other)
        return _weights(run) == _weights(other)  # it has read the network alone

    return next((k for k, runs in owners.items() if any(map(is_on_model, runs))), model_key(run))


def _trial(line: Line, runs: list[AttackRun | ProbeRun], run: AttackRun | ProbeRun) -> Trial:
    """Models that differ in their training's seed are paired in the order in which they came."""
    runs.append(run)
    seed = run.settings.seed
    models = list(dict.fromkeys(_weights(each) for each in runs if each.settings.seed == seed))
    trial = line.trials.setdefault((seed, models.index(_weights(run))), Trial())
    with suppress(InputError):  # robustkit has not hardened it, or its folder is gone
        if run.model.training and run.model.source:
            training = HardenFolder(Path(run.model.source), HARDEN).header()
            if training.setting() == run.model.training:
                trial.training_seconds = training.training_seconds
    return trial


def _columns(cells: Sequence[Cell]) -> dict[int, Column]:
    """A column is named by its attack, and by its budget or its folder if that does not suffice."""
    firsts = {cell.column: cell.entries[0] for cell in reversed(cells)}

    def named(entry: ComparedRun, detail: int) -> Column:
        run = entry.run
        name = "worst case of the audit" if run.kind == "audit" else " + ".join(run.settings.attack)
        budget = f", budget {run.settings.budget:,}" if run.settings.budget else ""
        name += ("", budget, f" in {entry.name}")[detail]
        return Column("attack", name, run.threat.name if run.threat else None)

    found = {column: named(entry, 0) for column, entry in firsts.items()}
    for detail in (1, 2):
        seen = Counter(found.values())
        found |= {c: named(firsts[c], detail) for c, name in found.items() if seen[name] > 1}
    return found


def _name(
    lines: dict[Hashable, Line],
    owners: dict[Hashable, list[AttackRun | ProbeRun]],
    cells: Sequence[Cell],
) -> None:
    folders: dict[Hashable, str] = {cell.line: cell.entries[0].name for cell in reversed(cells)}
    for place, line in lines.items():
        first, runs = owners[place][0], owners[place]
        line.name = victim(first) if isinstance(first, AttackRun) else first.model.name
        if others := len({run.model.name for run in runs}) - 1:
            line.name += f" and {count(others, 'other seed')}"
    seen = Counter(line.name for line in lines.values())
    for number, (place, line) in enumerate(lines.items(), 1):
        if seen[line.name] > 1:
            line.name += f" in {folders[place]}" if place in folders else f" ({number})"
