"""An attack's figures in detail: by threshold, by class, by attack, and by what a flip takes."""

from collections.abc import Sequence
from pathlib import Path

from robustkit.reports.blocks import Cell, Charts, Paragraph, Section, TableBlock, section
from robustkit.reports.pages import classes, findings, messages
from robustkit.reports.pages.advice import at_threshold
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Measure, Outcome
from robustkit.runs.attack.task import OperatingPoint, task_of
from robustkit.runs.probe import Lines, Series, Tradeoff

_WEAKEST = 8
_FALSE_POSITIVE_RATES = (0, 0.001, 0.01, 0.05, 0.1)
_OUTCOMES: dict[str, str] = {
    Outcome.SKIPPED: "Not used, and left out of every rate",
    Outcome.ERROR: "The attack or the model failed; left out of every rate",
    Outcome.WRONG: "Misclassified before any edit",
    Outcome.FOOLED: "An edit flipped the answer",
    Outcome.SUSPECT: "Flipped, but the judge doubts that the meaning is kept",
    Outcome.UNDECIDED: "An answer was too close to call, or was no label; not counted as robust",
    Outcome.NO_CANDIDATES: "Nothing could be edited",
    Outcome.PROVED: "Every allowed text was tried, and none flips",
    Outcome.OUT_OF_BUDGET: "The queries or samples ran out without a flip",
    Outcome.SURVIVED: "The search ended without a flip",
    findings.NEGATIVE: "Scored for false positives, and not attacked",
}
_ONE_THRESHOLD = (
    "Robust recall is known only at the threshold that was attacked. A search stops once a text "
    "gets through, and would go further against a lower threshold."
)
_PADDING = " No threshold catches a text that padding has pushed past the length limit."
_THIS_SEARCH = (
    "Each curve counts only the flips that this search found, so the true rate may be far worse. A "
    "search under a lower --max-edits looks for smaller flips, and measures one point."
)


def by_threshold(
    run: AttackRun, summary: AttackSummary, rows: Sequence[AttackRow], folder: Path
) -> list[Section]:
    points, own = task_of(run).operating_points(rows), summary.false_positive_rate
    if not (points and own and summary.robust_recall):
        return []
    chart = Tradeoff(
        "Recall against the false positive rate",
        [point.false_positive_rate.value for point in points],
        [point.recall.value for point in points],
        (own.value, summary.robust_recall.value),
    )
    best = (_best_within(points, most) for most in _FALSE_POSITIVE_RATES)
    others = {point.threshold: point[1:] for point in best if point and 0 < point.threshold < 1}
    header = ["Threshold", "False positive rate", "Recall without edits", "Robust recall"]
    lines: list[Sequence[Cell]] = [["As attacked", own, summary.recall, summary.robust_recall]]
    lines += [[f"{threshold:g}", *rates, "Not measured"] for threshold, rates in others.items()]
    middle = list(others)[len(others) // 2] if others else None
    return section(
        "Would another threshold help?",
        Paragraph(_ONE_THRESHOLD + _PADDING if run.has_bypass else _ONE_THRESHOLD),
        Charts([chart]),
        TableBlock(header, lines),
        at_threshold(run, middle, folder) if middle else None,
    )


def _best_within(points: Sequence[OperatingPoint], most: float) -> OperatingPoint | None:
    """The point with the lowest threshold whose false positive rate is at most `most`."""
    return next((p for p in reversed(points) if p.false_positive_rate.value <= most), None)


def by_class(run: AttackRun, summary: AttackSummary, rows: Sequence[AttackRow]) -> list[Section]:
    """Of many classes, the weakest come first, and the whole table is folded."""
    keys = [key for key in messages.RATES if summary.rate(key)]
    goes_to = classes.destinations(rows) if len(run.model.classes) > 2 else {}

    def table(names: Sequence[str], keys: Sequence[Measure]) -> TableBlock:
        header = ["Class", "Rows", *(messages.RATES[key] for key in keys)]
        lines: list[list[Cell]] = []
        for name in names:
            rates = summary.by_class[name]
            lines.append([name, rates.rows, *(rates.rate(key) for key in keys)])
            lines[-1] += [goes_to.get(name)] if goes_to else []
        return TableBlock([*header, "Its flips go to"] if goes_to else header, lines)

    present = [name for name, rates in summary.by_class.items() if rates.rows]
    if len(present) <= FEW_CLASSES:
        return section("By class", table(present, keys))
    note = (
        "Classes are ranked by the end of their interval that favours them. With few rows of each, "
        "raise --limit before you act on this order."
    )
    shown = [key for key in keys if key in (task_of(run).clean, summary.headline)]
    return section(
        "The weakest classes",
        table(classes.weakest(summary)[:_WEAKEST], shown),
        Paragraph(note, quiet=True),
        *section(f"All {len(present):,} classes", table(present, keys), folded=True),
    )


def by_outcome(summary: AttackSummary) -> TableBlock:
    rows = [(o.replace("_", " "), n, _OUTCOMES[o]) for o, n in findings.outcomes(summary).items()]
    return TableBlock(["Outcome", "Rows", "Meaning"], rows)


def curves(summary: AttackSummary) -> list[Paragraph | Charts]:
    """They are bounds, and so have no intervals."""
    if not (summary.success_rate and summary.success_rate.count):
        return []
    bound = "at most" if summary.robust_rate else "at least"
    name = f"{messages.RATES[summary.headline]}, {bound}"
    words = "Words changed or added" if summary.words_added else "Words changed"
    curves = {words: summary.by_edits, "Queries on a row": summary.by_queries}
    panels = [
        Lines(
            f"{messages.RATES[summary.headline]} against {axis.lower()}",
            (f"{axis}, at most", name),
            {name: Series([s.within for s in steps], [s.rate.value for s in steps])},
            shares=True,
            logarithmic=steps is summary.by_queries,
        )
        for axis, steps in curves.items()
    ]
    tables = [
        TableBlock([axis, name], [[s.within, f"{s.rate.value:.1%}"] for s in steps])
        for axis, steps in curves.items()
    ]
    return [Paragraph(_THIS_SEARCH), Charts(panels, tables)]


def by_attack_and_kind(summary: AttackSummary) -> list[TableBlock]:
    """A table with only one attack or one kind would repeat the headline, so it is left out."""
    attacks: list[list[Cell]] = []
    for name, each in summary.by_attack.items():
        words = "" if each.edit_rate is None else f"{each.edit_rate:.1%}"
        added = "" if each.characters_added is None else f"{each.characters_added:,.1f}"
        attacks.append([name, each.success_rate, each.queries, words, added])
    success, kinds = messages.RATES[Measure.SUCCESS_RATE], ["Kind", "Attacked rows flipped"]
    header = ["Attack", success, "Queries", "Words changed", "Characters added"]
    apart = list(summary.by_kind_apart.items())
    tables = [
        TableBlock(header, attacks, "By attack"),
        TableBlock(kinds, list(summary.by_kind.items()), "By kind of edit"),
        TableBlock(kinds, apart, "Hidden and encoded kinds, not counted"),
    ]
    return [table for table in tables if len(table.rows) > 1]
