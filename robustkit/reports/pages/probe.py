"""The page of a probe's run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

from robustkit.core.errors import count, listing
from robustkit.reports.blocks import (
    Block,
    Charts,
    Headline,
    HeatMaps,
    Notice,
    Page,
    Paragraph,
    Section,
    TableBlock,
    notes,
    section,
)
from robustkit.reports.pages import commands, messages
from robustkit.runs.attack.counts import FEW_CLASSES, SMALLEST_SLICE
from robustkit.runs.base import Line
from robustkit.runs.folder import PLOT
from robustkit.runs.probe import (
    AdversarySummary,
    ExplainRow,
    FaithfulnessSummary,
    Figures,
    Panel,
    ProbeRun,
    ProbeSlice,
    ProbeSummary,
)
from robustkit.runs.stats import Estimate

RANKING_HEADER = ("By faithfulness", "Ahead of random", "Behind the best", "Time for a row")

_HEAT_MAPS = 200
_HEADINGS = {
    "anova_p": "ANOVA p",
    "auprc": "AUPRC",
    "auprc_behind_best": "AUPRC behind the best",
    "convergence_error": "Convergence error",
    "edited_after": "and after",
    "edited_before": "Weight on edits before",
    "f1": "F1",
    "jsd": "JSD of attention",
    "margin_change": "Share of the margin moved",
    "margin_kept": "Share with that under 0.1",
    "margin_lost": "Share of the margin lost",
    "margin_tau": "Tau on the margin",
    "outside": "Share on special tokens and punctuation",
    "p": "Rank-sum p",
    "shuffled_tvd": "TVD if shuffled",
    "significant": "Share with p ≤ 0.05",
    "tau_p": "p",
    "tvd": "TVD",
    "unnoticed": "Share with TVD under 0.05",
}
_FORMATS = {
    "coefficient": ".4f",
    "significant_control_runs": ".0f",
    "significant_scope_runs": ".0f",
    "sum_of_squares": ".2f",
    **dict.fromkeys(("anova_p", "p", "tau_p"), ".2g"),
}
_SMALLEST_P = 1e-16
_COUNTS = {
    "skipped": "with no words, skipped",
    "error": "ended in error; the same command tries again",
    "too long": "past the length limit, left out",
    "truncated": "cut by the length limit; the words past it have no score",
    "undefined": "with one word or constant scores, left out where a figure is undefined",
    "unmarked": "where no word or every word is marked, left out",
    "split word": "where a span starts or ends inside a word; many mean that offsets are shifted",
    "unconverged": "where integrated gradients did not converge; raise --set explain.steps",
}


class ProbePage(Page):
    """The records may be too many to hold, so `lines` reads them afresh."""

    def __init__(
        self,
        run: ProbeRun,
        found: ProbeSummary,
        lines: Callable[[], Iterable[Line]],
        panels: Callable[[], Sequence[Panel]],
        folder: Path,
    ) -> None:
        self.run, self.found, self.folder = run, found, folder
        self._lines, self._panels = lines, panels
        self._noun = "flip" if run.attack else "row" if run.data.text_columns else "sentence"
        rows = messages.rows_of(run.data, found.rows, self._noun)
        rows += "" if run.data.text_columns else f" of {run.data.name}"
        first, _, self._reasons = found.verdict.partition(". ")
        self.finding = f"{first.rstrip('.')}."
        self.title = f"{run.kind} on {run.model.name}"
        self.about = messages.about(rows, found.seconds, found.texts_sent)

    @property
    def verdict(self) -> str:
        return self.found.verdict

    def summary(self) -> list[Block]:
        run, found = self.run, self.found
        maps = [found.example] if isinstance(found, AdversarySummary) and found.example else []
        done, explained, failed = 0, len(maps), list[Line]()
        for line in self._lines():
            done += 1
            if line.is_error and not failed:
                failed.append(line)
            if isinstance(line, ExplainRow) and line.scores:
                explained += 1
                if len(maps) < _HEAT_MAPS:
                    maps.append(line)
        left_out = (
            f"{count(rows, self._noun)} {_COUNTS.get(name, name)}."
            for name, rows in found.counts.items()
            if rows
        )
        return [
            *messages.unfinished(found.status, done, run.lines, run.unit),
            Headline(self.finding, []),
            *([Paragraph(self._reasons)] if self._reasons else []),
            *(Notice("warning", "", text) for text in left_out),
            *messages.first_error(failed),
            *ranking_section(found),
            *section("Word scores", HeatMaps(maps, explained)),
            *section("Figures", *_tables(found.figures), *_one_measure_by_class(found.by_class)),
            *section(f"By {run.settings.by}", *_by_slice(found.by_slice)),
        ]

    def details(self) -> list[Block]:
        panels = self._panels()
        by_class = (t for name, each in self.found.by_class.items() for t in _tables(each, name))
        first = list(islice(self._lines(), 1))
        return [
            *section("Plots", Charts(panels) if panels else None),
            *section("By class", *by_class, folded=True),
            *commands.settings(self.run, *notes(self.run.notes), lines=first),
        ]

    def footer(self) -> list[Block]:
        plot = f", with {PLOT}" if (self.folder / PLOT).exists() else ""
        return [
            *notes([*self.run.notes, "Intervals are 95%."]),
            messages.saved_in(self.folder, plot),
        ]


def ranking(summary: ProbeSummary | None) -> list[tuple[str, Estimate, Estimate | str, str]]:
    """Return the rows under `RANKING_HEADER`, if the summary ranks methods."""
    if not isinstance(summary, FaithfulnessSummary):
        return []
    times = sorted({each.seconds for each in summary.ranking if each.seconds is not None})
    return [
        (
            f"{place}. {each.method}{' *' if each.method == summary.recommended else ''}",
            each.over_random,
            each.behind_best if place > 1 else "",
            ""
            if each.seconds is None
            else f"{_time(each.seconds)} (rank {times.index(each.seconds) + 1})",
        )
        for place, each in enumerate(summary.ranking, 1)
    ]


def _time(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{1000 * seconds:.{int(seconds < 0.01)}f} ms"


def ranking_section(summary: ProbeSummary | None) -> list[Section]:
    """The times stand under the table, so that it fits 80 columns."""
    if not isinstance(summary, FaithfulnessSummary) or not summary.ranking:
        return []
    timed = sorted((m.seconds, m.method) for m in summary.ranking if m.seconds is not None)
    times = ", ".join(f"{method} {_time(seconds)}" for seconds, method in timed)
    by_margin = any("margin_lost" in row for row in summary.figures.values())
    measure = "the share of the margin lost" if by_margin else "comprehensiveness"
    note = (
        f"Figures are differences in {measure}, paired by row. A star marks the fastest method "
        "that is shown to be nearly as faithful as the best."
    )
    return section(
        "Which explanation to trust",
        TableBlock(RANKING_HEADER[:-1], [row[:-1] for row in ranking(summary)]),
        Paragraph(f"By time for a row: {times}.") if timed else None,
        Paragraph(note, quiet=True),
    )


def tables(figures: Figures) -> Iterator[Figures]:
    """Split the figures into tables. Neighbouring rows with a measure in common share one."""
    number, seen = 0, set[str]()

    def table_of(name: str) -> int:
        nonlocal number, seen
        if not seen & figures[name].keys():
            number, seen = number + 1, set()
        seen |= figures[name].keys()
        return number

    for _, names in groupby(figures, table_of):
        yield {name: figures[name] for name in names}


def _tables(figures: Figures, caption: str = "") -> Iterator[TableBlock]:
    for table in tables(figures):
        columns = list(dict.fromkeys(column for row in table.values() for column in row))
        rows = [
            (name, *((formatted(c, row[c]) or "none") if c in row else "" for c in columns))
            for name, row in table.items()
        ]
        yield TableBlock(["", *map(heading, columns)], rows, caption)


def formatted(column: str, figure: Estimate | None) -> Estimate | str | None:
    """Write a figure as text, if its column is not one for the usual three decimals."""
    if figure is None or (spec := _FORMATS.get(column)) is None:
        return figure
    is_tiny_p = spec.endswith("g") and figure.value < _SMALLEST_P
    return f"< {_SMALLEST_P:g}" if is_tiny_p else f"{figure:{spec}}"


def heading(column: str) -> str:
    return _HEADINGS.get(column, column.replace("_", " ").capitalize())


def _by_slice(slices: dict[str, ProbeSlice]) -> Iterator[Block]:
    for value, own in slices.items():
        if own.rows >= SMALLEST_SLICE:
            yield Paragraph(f"{value} ({count(own.rows, 'row')})")
            yield from _tables(own.figures)
    if small := [value for value, own in slices.items() if own.rows < SMALLEST_SLICE]:
        yield Paragraph(
            f"Too small for figures, with under {SMALLEST_SLICE} rows: {listing(small)}."
        )


def _one_measure_by_class(by_class: dict[str, Figures]) -> list[TableBlock]:
    first = next(iter(by_class.values()), {})
    if not (1 < len(by_class) <= FEW_CLASSES and first):
        return []
    measures = next(iter(first.values()))
    measure = "jsd" if "jsd" in measures else next(iter(measures))
    rows = [
        (name, *(each[name].get(measure) or "none" for each in by_class.values())) for name in first
    ]
    return [TableBlock([f"{heading(measure)} by class", *by_class], rows)]
