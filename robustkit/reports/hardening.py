"""What `harden` did and gained, on one screen."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Group, RenderableType

from robustkit.reports.layout import grid, noticed, stacked, unfinished
from robustkit.reports.terminal import count, plain
from robustkit.reports.training import collapse, epoch_table, next_step, rows_and_time
from robustkit.reports.wording import Notice
from robustkit.runs.hardening import AFTER, BEFORE, BeforeAndAfter, HardenRun, HardenSummary
from robustkit.runs.paired import Paired
from robustkit.runs.records import Outcome
from robustkit.runs.stats import SIGNIFICANT, Fraction
from robustkit.runs.training import Epoch


def hardening_summary(
    run: HardenRun, summary: HardenSummary, epochs: Iterable[Epoch], folder: Path
) -> Group:
    head = [plain(title(run), "bold"), plain(rows_and_time(run), "dim")]
    footer = [plain(note, "yellow") for note in run.notes]
    if summary.status != "finished":
        footer.append(unfinished(summary.epochs, run.schedule.epochs, "epoch"))
    if summary.best_epoch:
        footer.append(plain(f"Saved in {folder}. Next: {next_step(run, folder)}"))
    found = summary.evaluation
    results: list[list[RenderableType]] = (
        [[_table(found)], [plain(verdict(found)), *map(noticed, doubts(found))]] if found else []
    )
    alarms = [noticed(each) for each in collapse(summary)]
    return stacked([head, epoch_table(epochs, summary), *results, alarms, footer])


def title(run: HardenRun) -> str:
    return f"Hardening {run.model.name} with {' and '.join(run.defenses)}"


def change(paired: Paired | None) -> tuple[str, str]:
    """The cells under "Points" and "p"."""
    moved = paired and paired.difference
    return (f"{100 * moved.value:+.1f}", f"{paired.p:.2g}") if paired and moved else ("", "")


def _table(found: BeforeAndAfter) -> RenderableType:
    def share(rate: Fraction | None) -> str:
        return f"{rate.value:.1%} ({rate.low:.0%} to {rate.high:.0%})" if rate else ""

    sides = [side for side in (found.before, found.after) if side]
    return grid(
        ["", "Before", "After", "Points", "p"] if found.before else ["", "On dev", "", ""],
        [
            ["Robust accuracy", *(share(s.robust_accuracy) for s in sides), *change(found.robust)],
            ["Clean accuracy", *(share(s.clean_accuracy) for s in sides), *change(found.clean)],
        ],
    )


def verdict(found: BeforeAndAfter) -> str:
    threat = found.threat.described() if found.threat else "its threat"
    if not (found.before and (robust := found.robust) and (clean := found.clean)):
        return f"Attacked by standard on {threat}. There was no other model to compare with."
    finding = "These rows do not show that the model became harder or easier to fool"
    if robust.p < SIGNIFICANT:
        finding = f"The model is {'harder' if robust.fixed > robust.broken else 'easier'} to fool"
    cost = " Clean accuracy fell." * (clean.p < SIGNIFICANT and clean.broken > clean.fixed)
    return (
        f"{finding}: of {count(robust.rows, 'dev row')}, {robust.fixed:,} newly hold and "
        f"{robust.broken:,} newly fail.{cost} Before is {found.before.model}. Each was attacked "
        f"afresh by standard on {threat}; other kinds of edit may differ."
    )


def doubts(found: BeforeAndAfter) -> Iterable[Notice]:
    for name, side in ((BEFORE, found.before), (AFTER, found.after)):
        for flag in side.flags if side else ():
            if flag.blocking:
                yield Notice("bad", f"Unreliable {name} ({flag.name})", flag.message)
        if side and (errors := side.outcomes[Outcome.ERROR]):
            yield Notice("bad", "", f"The attack {name} ended in error on {count(errors, 'row')}.")
