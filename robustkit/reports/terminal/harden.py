"""A hardening run's summary on one screen."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Group, RenderableType

from robustkit.core.errors import count
from robustkit.reports.messages import Notice, without_verdict
from robustkit.reports.terminal.layout import grid, notice_text, stacked, unfinished
from robustkit.reports.terminal.text import plain
from robustkit.reports.terminal.train import (
    constant_model_notice,
    epoch_table,
    location_notice,
    rows_and_time,
)
from robustkit.runs.attack.paired import Paired
from robustkit.runs.attack.records import Outcome
from robustkit.runs.harden import AFTER, BEFORE, BeforeAndAfter, HardenRun, HardenSummary
from robustkit.runs.stats import SIGNIFICANT, Fraction
from robustkit.runs.train import Epoch


def hardening_summary(
    run: HardenRun, summary: HardenSummary, epochs: Iterable[Epoch], folder: Path
) -> Group:
    head = [plain(title(run), "bold"), plain(rows_and_time(run), "dim")]
    footer = [plain(note, "yellow") for note in run.notes]
    if summary.status != "finished":
        footer.append(unfinished(summary.epochs, run.schedule.epochs, "epoch"))
    if summary.best_epoch:
        footer.append(notice_text(location_notice(run, folder)))
    found = summary.evaluation
    results: list[list[RenderableType]] = (
        [[_table(found)], [plain(verdict(run, found)), *map(notice_text, doubts(found))]]
        if found
        else []
    )
    warnings = [notice_text(each) for each in constant_model_notice(summary)]
    return stacked([head, epoch_table(epochs, summary), *results, warnings, footer])


def title(run: HardenRun) -> str:
    return f"Hardening {run.model.name} with {' and '.join(run.defenses)}"


def change(paired: Paired | None) -> tuple[str, str]:
    """Return the cells of the columns "Points" and "p"."""
    moved = paired and paired.difference
    return (f"{100 * moved.value:+.1f}", f"{paired.p:.2g}") if paired and moved else ("", "")


def comparison_table(found: BeforeAndAfter) -> tuple[list[str], list[list[Fraction | str | None]]]:
    """Return the table's header and rows. "Points" is the change from before to after."""
    named = {"Before": found.before, "Without the defense": found.plain, "After": found.after}
    sides = {name: side for name, side in named.items() if side}
    header = ["", *sides, "Points", "p"] if found.before else ["", "On dev", "", ""]
    return header, [
        ["Robust accuracy", *(s.robust_accuracy for s in sides.values()), *change(found.robust)],
        ["Clean accuracy", *(s.clean_accuracy for s in sides.values()), *change(found.clean)],
    ]


def _table(found: BeforeAndAfter) -> RenderableType:
    def shown(cell: Fraction | str | None) -> str:
        if isinstance(cell, Fraction):
            return f"{cell.value:.1%} ({cell.low:.0%} to {cell.high:.0%})"
        return cell or ""

    header, rows = comparison_table(found)
    return grid(header, ([shown(cell) for cell in row] for row in rows))


def verdict(run: HardenRun, found: BeforeAndAfter) -> str:
    """Say what the defense achieved, and how that was measured."""
    threat = found.threat.described() if found.threat else "its threat"
    if not (found.before and (clean := found.clean)):
        return f"Attacked by standard on {threat}. There was no other model to compare with."
    cost = " Clean accuracy fell." * (clean.p < SIGNIFICANT and clean.broken > clean.fixed)
    return (
        f'{_defense_effect(run, found)}{cost} "Before" is the model {found.before.model}. Each '
        f"model was attacked afresh by standard on {threat}. Other kinds of edit may give other "
        "results."
    )


def _defense_effect(run: HardenRun, found: BeforeAndAfter) -> str:
    """Say what the defense achieved beyond what plain training does."""
    if list(run.defenses) == ["none"]:
        return "No defense was used, so any change comes from plain training."
    if (gain := found.defense) is None:
        return (
            "No control model was trained without the defense, so plain training may explain "
            "any change."
        )
    if not gain.rows:
        return "Every dev row is a training row too, so nothing shows what the defense did."
    finding = "These rows do not show that the defense made the model harder or easier to fool"
    if any(doubts(found, but=BEFORE if found.plain else None)):
        finding = "The attacks are unreliable, so they give no verdict on the defense"
    elif gain.p < SIGNIFICANT:
        side = "harder" if gain.fixed > gain.broken else "easier"
        finding = f"The defense made the model {side} to fool"
    unknown = f" {without_verdict(gain.unknown)}" * bool(gain.unknown)
    return (
        f"{finding}: against a control model trained without it, on "
        f"{count(gain.rows, 'unseen dev row')}, {gain.fixed:,} newly hold and "
        f"{gain.broken:,} newly fail (p = {gain.p:.2g}).{unknown}"
    )


def doubts(found: BeforeAndAfter, but: str | None = None) -> Iterable[Notice]:
    """Yield the blocking flags and the errors of each attack, except the attack named `but`."""
    sides = {BEFORE: found.before, "without the defense": found.plain, AFTER: found.after}
    for name, side in ((name, side) for name, side in sides.items() if side and name != but):
        for flag in side.flags:
            if flag.blocking:
                # A flag is worded for `attack`, and `harden` has no --budget of its own.
                message = flag.message.replace("--budget", "--set evaluation.budget")
                yield Notice("bad", f"Unreliable {name} ({flag.name})", message)
        if errors := side.outcomes[Outcome.ERROR]:
            yield Notice("bad", "", f"The attack {name} ended in error on {count(errors, 'row')}.")
