"""A hardening run's summary on one screen."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from rich.console import Group, RenderableType

from robustkit.core.errors import count
from robustkit.reports.clean_changes import changes_line
from robustkit.reports.pages.deployment import deployment
from robustkit.reports.pages.messages import Notice, got_worse, without_verdict
from robustkit.reports.terminal.layout import grid, notice_text, stacked, unfinished
from robustkit.reports.terminal.text import plain, unbroken
from robustkit.reports.terminal.train import (
    constant_model_notice,
    epoch_table,
    location,
    rows_and_time,
)
from robustkit.runs.attack.evidence import Paired
from robustkit.runs.attack.records import Measure, Outcome
from robustkit.runs.attack.task import task_type
from robustkit.runs.harden import (
    AFTER,
    BEFORE,
    CONTROL,
    REPAIRED,
    AttackedModel,
    BeforeAndAfter,
    DetectorRates,
    HardenRun,
    HardenSummary,
)
from robustkit.runs.stats import SIGNIFICANT, Fraction
from robustkit.runs.train import Epoch

UNFINISHED = "Unfinished: the attacks are not done. The same command resumes."
_CONTROL, _REPAIRED, _STANDARD = "Without the defense", "With the repair", "standard"


def hardening_summary(
    run: HardenRun, summary: HardenSummary, epochs: Iterable[Epoch], folder: Path
) -> Group:
    head = [plain(title(run), "bold"), plain(rows_and_time(run), "dim")]
    footer = [plain(note, "yellow") for note in notes(run)]
    if summary.status != "finished":
        due = run.schedule.epochs
        footer.append(
            unfinished(summary.epochs, due, "epoch")
            if run.is_trained
            else plain(UNFINISHED, "bold yellow")
        )
    if summary.best_epoch or (run.files and not run.is_trained):
        footer += location(run, folder)
    found = summary.evaluation
    results: list[list[RenderableType]] = (
        [[_table(run, found)], [plain(verdict(run, found)), *map(notice_text, doubts(found))]]
        if found
        else []
    )
    warnings = [notice_text(each) for each in constant_model_notice(summary)]
    code = deployment(run.as_deployed(), folder)
    deploying = [plain(code.why, "dim"), *map(unbroken, code.line.split("\n"))] if code else []
    results.append(changes_line(run.clean_changes, run.settings))
    progress = epoch_table(shown_epochs(run, epochs), summary)
    return stacked([head, progress, *results, warnings, footer, deploying])


def shown_epochs(run: HardenRun, epochs: Iterable[Epoch]) -> list[Epoch]:
    """Figures on rows that the model may have been trained on flatter it, and are left out."""
    hidden = {"dev": None} if run.dev_may_be_seen else {}
    return [epoch.model_copy(update=hidden) for epoch in epochs]


def title(run: HardenRun) -> str:
    return f"Hardening {run.model.name} with {' and '.join(run.defenses) or 'a repair'}"


def notes(run: HardenRun) -> list[str]:
    """The run's own notes, what holding a detector's rate did, and what was not measured."""
    found = [*run.notes, _detection(run)]
    if run.status == "finished" and run.model.classes and not (run.dev or run.evaluation):
        seen = f"{run.model.name} may have been trained on all of {run.data.name}. "
        found.append(
            f"{seen if run.dev_may_be_seen or not run.is_trained else ''}For a before and after, "
            "add --dev FILE with rows that the model never saw, or run the next command."
        )
    return list(filter(None, found))


def _detection(run: HardenRun) -> str:
    aim = "so that no more negative dev rows fire than before hardening"
    check = "Those rows set it, so check the rates on others."
    lowered = f"The positive logits were lowered by {run.bias_shift:.2f}, {aim}."
    if (found := run.detection) is None:
        return f"{lowered} {check}" if run.bias_shift else ""
    moved = f"That takes the detector from {rates(found.trained)} to {rates(found.held)}."
    if found.threshold:
        return (
            f"The head has no bias to lower. Deploy it with the threshold {found.threshold}, "
            f"{aim}. {moved} {check}"
        )
    if run.bias_shift:
        return f"{lowered} {moved} {check}"
    if run.evaluation or run.dev_may_be_seen:
        return ""
    return f"On the dev rows it has {rates(found.held)}. Before, it had {rates(found.before)}."


def rates(found: DetectorRates) -> str:
    recall, blocked = (
        f"{rate.value:.1%} ({rate.count:,} of {rate.total:,})" if rate else "unknown"
        for rate in (found.recall, found.false_positive_rate)
    )
    return f"recall {recall} and false positives {blocked}"


def change(paired: Paired | None) -> tuple[str, str]:
    """Return the cells of the columns "Points" and "p"."""
    moved = paired and paired.difference
    return (f"{100 * moved.value:+.1f}", f"{paired.p:.2g}") if paired and moved else ("", "")


def side_names(run: HardenRun, found: BeforeAndAfter) -> dict[str, str]:
    """What each attacked model is called, by its subfolder."""
    is_control = found.defense is not None and found.plain is None
    return {
        BEFORE: _CONTROL if is_control else "Before",
        CONTROL: _CONTROL,
        AFTER: "Hardened" if run.is_trained else _REPAIRED,
        REPAIRED: _REPAIRED,
    }


def comparison_table(
    run: HardenRun, found: BeforeAndAfter
) -> tuple[list[str], list[list[Fraction | str | None]]]:
    """Return the table's header and a row for each model. "Points" is the change under the threat
    since the first row."""
    names, changes = side_names(run, found), {AFTER: found.robust, REPAIRED: found.overall}
    # Rows without a verdict count as unchanged, so an unreliable attack would show as no change.
    changes = {name: c for name, c in changes.items() if not any(doubts(found, (BEFORE, name)))}
    task = task_type(run.settings)
    columns: dict[str, Callable[[AttackedModel], Fraction | None]] = {
        task.clean_heading: lambda side: side.clean
    }
    if Measure.FALSE_POSITIVE_RATE in task.costs:
        columns["False positives"] = lambda side: side.false_positive_rate
    if found.unseen_attack:
        columns[found.unseen_attack] = lambda side: side.unseen.robust if side.unseen else None
    columns[_STANDARD] = lambda side: side.robust
    return ["", *columns, *("Points", "p") * bool(found.before)], [
        [
            names[name],
            *(cell(side) for cell in columns.values()),
            *change(changes.get(name)) * bool(found.before),
        ]
        for name, side in found.sides.items()
    ]


def _table(run: HardenRun, found: BeforeAndAfter) -> RenderableType:
    """There is room for the last rate's interval alone, and for a detector's not even that."""

    def shown(cell: Fraction | str | None, is_last: bool) -> str:
        if isinstance(cell, Fraction):
            return f"{cell.value:.1%}" + f" ({cell.low:.0%} to {cell.high:.0%})" * is_last
        return cell or ""

    header, rows = comparison_table(run, found)
    last = None if task_type(run.settings).costs else header.index(_STANDARD)
    return grid(header, ([shown(cell, at == last) for at, cell in enumerate(row)] for row in rows))


def verdict(run: HardenRun, found: BeforeAndAfter) -> str:
    """Say what the defense and the repair achieved, and how that was measured."""
    threat = found.threat.described() if found.threat else "its threat"
    rate = task_type(run.settings).quality
    sentences = []
    if found.before and run.is_trained:
        sentences.append(_defense_effect(run, found))
    if gain := found.repair if run.is_trained else found.robust:
        is_doubted = any(doubts(found, (AFTER, REPAIRED) if run.is_trained else (BEFORE, AFTER)))
        finding = _finding("the repair", gain, is_doubted)
        sentences.append(f"{finding} under {_STANDARD}: {_counts(gain, 'dev row')}")
    if (whole := found.overall or found.robust) and (worse := got_worse(whole)):
        sentences.append(worse)
    if (clean := found.clean) and clean.p < SIGNIFICANT and clean.broken > clean.fixed:
        sentences.append(f"Clean {rate} fell.")
    if found.before and side_names(run, found)[BEFORE] != _CONTROL:
        sentences.append(f'"Before" is the model {found.before.model}.')
    if run.settings.windows:
        sentences.append("With the repair, a long text is also scored in windows.")
    unseen = f", and by {found.unseen_attack}, which it was not hardened against"
    sentences.append(
        f"Each model's {rate} was measured afresh, under attack by standard on {threat}"
        f"{unseen * bool(found.unseen_attack)}. Other kinds of edit may give other results."
    )
    return " ".join(sentences)


def _defense_effect(run: HardenRun, found: BeforeAndAfter) -> str:
    """Say what the defense achieved beyond what plain training does."""
    if list(run.defenses) == ["none"]:
        return "No defense was used, so any change comes from plain training."
    if (gain := found.defense) is None:
        return (
            "No control model was trained without the defense, so plain training may explain "
            "any change."
        )
    if found.on_seen_rows or not gain.rows:
        return "Rows that training may have seen cannot show what the defense did."
    is_doubted = any(doubts(found, (CONTROL if found.plain else BEFORE, AFTER)))
    return (
        f"{_finding('the defense', gain, is_doubted)}: against a control model trained without it, "
        f"{_counts(gain, 'unseen dev row')}"
    )


def _finding(cause: str, gain: Paired, is_doubted: bool) -> str:
    if is_doubted:
        return f"The attacks are unreliable, so they give no verdict on {cause}"
    if gain.p >= SIGNIFICANT:
        return f"These rows do not show that {cause} made the model harder or easier to fool"
    side = "harder" if gain.fixed > gain.broken else "easier"
    return f"{cause.capitalize()} made the model {side} to fool"


def _counts(gain: Paired, noun: str) -> str:
    unknown = f" {without_verdict(gain.unknown)}" * bool(gain.unknown)
    return (
        f"on {count(gain.rows, noun)}, {gain.fixed:,} newly hold and {gain.broken:,} newly fail "
        f"(p = {gain.p:.2g}).{unknown}"
    )


def doubts(found: BeforeAndAfter, only: Collection[str] = ()) -> Iterable[Notice]:
    """Yield the blocking flags and the errors of every attack, or of the threat's on `only`."""
    if found.on_seen_rows:
        way_out = "Give --dev FILE with rows of each class that the model never saw."
        yield Notice(
            "bad", "Unreliable", f"The model may have been trained on these rows. {way_out}"
        )
    called = {CONTROL: "without the defense", REPAIRED: "behind the repair"}
    attacks = [(called.get(n, n), s) for n, s in found.sides.items() if not only or n in only]
    if found.defense and not found.plain:
        attacks = [(called[CONTROL] if n == BEFORE else n, side) for n, side in attacks]
    if not only:
        attacks += [(f"by {found.unseen_attack} {n}", s.unseen) for n, s in attacks if s.unseen]
    flagged: dict[tuple[str, str], list[str]] = {}
    for name, side in attacks:
        for flag in (flag for flag in side.flags if flag.blocking):
            # A flag is worded for `attack`, and `harden` has no --budget of its own.
            message = flag.message.replace("--budget", "--set evaluation.budget")
            flagged.setdefault((flag.name, message), []).append(name)
    for (kind, message), names in flagged.items():
        yield Notice("bad", f"Unreliable {', '.join(names)} ({kind})", message)
    for name, side in attacks:
        if errors := side.outcomes[Outcome.ERROR]:
            yield Notice("bad", "", f"The attack {name} ended in error on {count(errors, 'row')}.")
