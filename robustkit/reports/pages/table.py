"""The table of models by methods, and the page of `compare`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from robustkit.core.errors import count, listing
from robustkit.reports.blocks import (
    Block,
    Cell,
    Charts,
    Compared,
    Headline,
    Notice,
    Page,
    Paragraph,
    TableBlock,
    notes,
    section,
)
from robustkit.reports.pages import commands, messages
from robustkit.runs.attack.records import Measure
from robustkit.runs.comparison import CellRecord, CompareRun, TableEntry
from robustkit.runs.folder import LATEX, REPORT, TABLE
from robustkit.runs.probe import Scatter
from robustkit.runs.stats import Estimate

_COSTS = {"training_seconds": "Training, in seconds", "milliseconds_per_text": "One text, in ms"}
_PROBED = {
    "margin_tau": "tau of {}",
    "margin_change": "share of the margin moved",
    "margin_lost": "share of the margin lost by {}",
    "jsd": "JSD that keeps the margin",
    "f1": "F1 of the {}",
}
_LEVELS = {"better": "good", "worse": "bad", "higher": "warning", "lower": "warning"}
_CLEAN = (Measure.CLEAN_ACCURACY, Measure.RECALL)


class ModelTable:
    """A line for each figure and a column for each model, since the figures are more."""

    def __init__(self, entries: Sequence[TableEntry]) -> None:
        self.models = list(dict.fromkeys(entry.model for entry in entries))
        self.figures: dict[tuple[str, str], list[TableEntry]] = {}
        """Each model's entry, by the method and the measure."""
        attacks = {entry.method for entry in entries if entry.group == "attack"}
        for entry in (e for e in entries if e.group != "worst case" or len(attacks) > 1):
            self.figures.setdefault((entry.method, entry.measure), []).append(entry)
        shown = [entry for each in self.figures.values() for entry in each]
        self.notes = list(dict.fromkeys(entry.note for entry in shown if entry.note))
        self._seeds = max((entry.seeds for entry in entries), default=1)

    def blocks(self) -> list[Block]:
        rows: list[list[Cell]] = [
            [heading(row[0]), *map(self.cell, row)] for row in self.figures.values()
        ]
        marked = (f"[{number}] {note}" for number, note in enumerate(self.notes, 1))
        table = TableBlock(["", *self.models], rows)
        return [*section("Models by methods", table, *notes([*marked, self._legend()]))]

    def cell(self, entry: TableEntry) -> Compared:
        mark = f"[{self.notes.index(entry.note) + 1}]" if entry.note else ""
        if entry.estimate is None:
            return Compared("n/a", mark=mark)
        value, interval = shown(entry, entry.estimate)
        change, around = shown(entry, entry.difference, "+") if entry.difference else ("", "")
        verdict = entry.verdict if entry.verdict in _LEVELS else ""
        return Compared(value, interval, change, around, verdict, _LEVELS.get(verdict, ""), mark)

    def chart(self) -> list[Block]:
        robust, clean = self._robust(), self._clean()
        points = {
            one.model: (one.estimate, other.estimate)
            for one, other in zip(clean, robust, strict=False)
            if one.estimate and other.estimate
        }
        if len(points) < 2:
            return []
        axes = heading(clean[0]), heading(robust[0])
        return [Charts([Scatter("With and without the attack", axes, points)])]

    def verdict(self) -> str:
        """Name the model that is hardest to fool, and what it costs on unedited rows."""
        robust = self._robust()
        judged = [entry for entry in robust if entry.verdict and entry.estimate]
        if not judged:
            return "No two models have a robust figure that can be compared."
        control, under = judged[0].against, f"under {robust[0].method}"
        under = "in the worst case" if robust[0].group == "worst case" else under
        unjudged = [entry.model for entry in robust if not entry.verdict and entry.model != control]
        left = f" There is no verdict on {listing(unjudged)}." if unjudged else ""
        if not (better := [entry for entry in judged if entry.verdict == "better"]):
            worse = [entry.model for entry in judged if entry.verdict == "worse"]
            easier = f" Clearly easier to fool: {listing(worse)}." if worse else ""
            return f"No model is clearly harder to fool than {control}, {under}.{easier}{left}"
        sign = -1 if robust[0].measure == Measure.SUCCESS_RATE else 1
        best = max(better, key=lambda entry: sign * (entry.difference or _ZERO).value)
        unedited = (
            each for row in self.figures.values() for each in row if each.group == "unedited"
        )
        costs = [
            f" Its {heading(each).lower()} differs by {_points(each)}."
            for each in unedited
            if each.model == best.model and each.difference
        ]
        gain = f"{best.model} gains most over {control}: {_points(best)} {under}."
        return gain + "".join(costs) + left

    def _robust(self) -> list[TableEntry]:
        """The worst case, or else the first attack."""
        rows = [each for each in self.figures.values() if each[0].group in ("attack", "worst case")]
        known = [each for each in rows if sum(bool(entry.estimate) for entry in each) > 1]
        return next((each for each in known if each[0].group == "worst case"), [*known, []][0])

    def _clean(self) -> list[TableEntry]:
        return next((each for (_, name), each in self.figures.items() if name in _CLEAN), [])

    def _legend(self) -> str:
        legend = (
            "Under a figure stands its difference from the first model that has one, paired by "
            "row. A word marks a difference whose 95% interval is clear of zero."
        )
        seeds = f" Figures are means over up to {self._seeds} seeds, which the intervals allow for."
        return legend + (seeds if self._seeds > 1 else "")


_ZERO = Estimate(value=0, low=None, high=None, count=0)


def heading(entry: TableEntry) -> str:
    rate = next((name for key, name in messages.RATES.items() if key == entry.measure), "")
    match entry.group:
        case "cost":
            return _COSTS[entry.measure]
        case "unedited":
            return rate or "Without edits"
        case "probe":
            row, _, measure = entry.measure.rpartition(": ")
            name = _PROBED[measure].format(row) if measure in _PROBED else entry.measure
            return ": ".join(filter(None, (entry.method, name)))
    is_named = not entry.threat or entry.method.endswith(f" on {entry.threat}")
    method = entry.method if is_named else f"{entry.method} on {entry.threat}"
    return f"{rate}: {method}" if rate else method


def shown(entry: TableEntry, found: Estimate, sign: str = "") -> tuple[str, str]:
    """A value and its interval. With a `sign`, a rate is in points."""

    def number(value: float) -> str:
        if entry.group == "cost":
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{value:{sign}z.3f}" if entry.group == "probe" else f"{100 * value:{sign}z.1f}"

    unit = "" if sign or entry.group in ("cost", "probe") else "%"
    ends = [number(end) for end in (found.low, found.high) if end is not None]
    return number(found.value) + unit, " to ".join(ends)


def _points(entry: TableEntry) -> str:
    return "{} points ({})".format(*shown(entry, entry.difference or _ZERO, "+"))


class ComparePage(Page):
    def __init__(self, run: CompareRun, cells: Sequence[CellRecord], folder: Path) -> None:
        self._run, self._cells, self._folder = run, cells, folder
        self._table = ModelTable(run.table)
        settings = run.settings
        self.title = f"Comparison of {count(len(run.models), 'model')}"
        if settings.train:
            self.title = f"Comparison of defenses for {run.model.name}"
        seeds = f", {settings.seeds} seeds" if settings.seeds > 1 else ""
        self.about = messages.about(f"{run.data.name}{seeds}", run.seconds, run.texts_sent)

    def summary(self) -> list[Block]:
        run = self._run
        unfinished = messages.unfinished(run.status, len(self._cells), len(run.cells), "cell")
        failed = (
            Notice("bad", "", f"{count(c.errors, 'row')} ended in error in {c.folder}.")
            for c in self._cells
            if c.errors
        )
        return [
            *unfinished,
            *([] if unfinished else [Headline(self._table.verdict(), [])]),
            *failed,
            *self._table.blocks(),
            *notes([*self._rows(), *self._thresholds(), *run.notes]),
            *self._table.chart(),
        ]

    def details(self) -> list[Block]:
        rows = [(c.model, c.seed, c.method, c.folder or c.reason) for c in self._cells]
        runs = TableBlock(["Model", "Seed", "Method", "Run folder, for `robustkit report`"], rows)
        return [*section("The runs", runs, folded=True), *commands.settings(self._run)]

    def footer(self) -> list[Block]:
        files = f"Saved in {self._folder}: {REPORT}, {TABLE} and {LATEX}"
        return [Paragraph(files, is_copied=True)]

    def _rows(self) -> Iterator[str]:
        words = {"unedited": "without edits", "attack": "under attack", "probe": "for a probe"}
        counts: dict[str, dict[int, None]] = {}
        for entry in (each for each in self._run.table if each.estimate and each.group in words):
            counts.setdefault(words[entry.group], {})[(entry.estimate or _ZERO).count] = None
        each = (f"{' and '.join(f'{n:,}' for n in own)} {name}" for name, own in counts.items())
        yield from [f"Rows: {'; '.join(each)}."] if counts else ()

    def _thresholds(self) -> Iterator[str]:
        run = self._run
        if run.fpr is None:
            return
        found: dict[str, list[str]] = {}
        for cell in (cell for cell in self._cells if cell.method == "unedited"):
            found.setdefault(cell.model, []).extend(filter(None, [cell.threshold]))
        if given := [f"{name} {', '.join(own)}" for name, own in found.items() if own]:
            yield (
                f"Each --threshold is the lowest that keeps false positives within "
                f"{100 * run.fpr:g}% on these rows: {'; '.join(given)}."
            )
        if kept := [name for name, own in found.items() if not own]:
            yield (
                f"Not at that false positive rate: {listing(kept)}. A shield, a model without "
                "scores and a non-deterministic one keep their own threshold."
            )
