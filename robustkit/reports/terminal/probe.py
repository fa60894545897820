"""A probe's summary on one screen."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from rich.console import Group, RenderableType

from robustkit.core.errors import count
from robustkit.reports.pages.messages import texts_sent
from robustkit.reports.terminal.heat_maps import heat_map, legend
from robustkit.reports.terminal.layout import grid, rows_of, stacked, unfinished
from robustkit.reports.terminal.text import plain
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.base import Line
from robustkit.runs.probe import (
    AdversarySummary,
    ExplainRow,
    FaithfulnessSummary,
    Figures,
    ProbeRow,
    ProbeRun,
    ProbeSummary,
)
from robustkit.runs.stats import Estimate

RANKING_TITLE = "Which explanation to trust"
RANKING_HEADER = ("By faithfulness", "Ahead of random", "Behind the best", "Time for a row")
RANKING_NOTE = (
    "Figures are differences in comprehensiveness, paired by row. A star marks the fastest method "
    "that is shown to be nearly as faithful as the best."
)

_HEAT_MAPS = 3
_WIDTH, _CELL = 100, 24  # in a table that would be wider, only the first column has intervals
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


def probe_summary(
    run: ProbeRun, summary: ProbeSummary, records: Iterable[Line], folder: Path, plot: Path | None
) -> Group:
    examples = own_examples(summary)
    done, failure = 0, None
    for record in records:
        done += 1
        if isinstance(record, ProbeRow) and record.is_error:
            failure = failure or plain(f"Row {record.index}: {record.reason:.200}", "red")
        if isinstance(record, ExplainRow) and record.scores and len(examples) < _HEAT_MAPS:
            examples.append(record)
    warnings = [plain(line, "yellow") for line in count_warnings(run, summary)]
    footer = [plain(note, "dim") for note in run.notes]
    if summary.status != "finished":
        footer.append(unfinished(done, run.lines, run.unit))
    footer.append(plain(f"Saved in {folder}{f', with {plot.name}' if plot else ''}"))
    return stacked(
        [
            [
                plain(f"{run.kind} on {run.model.name}", "bold"),
                plain(sample(run, summary), "dim"),
            ],
            *map(heat_map, examples),
            [legend()] if examples else [],
            *([_table(table)] for table in tables(summary.figures)),
            _classes(summary.by_class),
            ranking_block(summary),
            [plain(summary.verdict, "bold"), *warnings, *filter(None, [failure])],
            footer,
        ]
    )


def own_examples(summary: ProbeSummary) -> list[ExplainRow]:
    """Return the heat maps that a summary holds."""
    return [summary.example] if isinstance(summary, AdversarySummary) and summary.example else []


def ranking(summary: ProbeSummary | None) -> list[tuple[str, Estimate, Estimate | str, str]]:
    """Return the rows under `RANKING_HEADER`, if the summary ranks methods."""
    if not isinstance(summary, FaithfulnessSummary):
        return []
    times = sorted({each.seconds for each in summary.ranking if each.seconds is not None})
    return [
        (
            f"{place}. {each.method}{' *' * (each.method == summary.recommended)}",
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


def ranking_block(summary: ProbeSummary | None) -> list[RenderableType]:
    """Lay out the ranking, with the times under the table so that it fits 80 columns."""
    if not isinstance(summary, FaithfulnessSummary) or not summary.ranking:
        return []
    rows = [[f"{cell}" for cell in row[:-1]] for row in ranking(summary)]
    timed = sorted((m.seconds, m.method) for m in summary.ranking if m.seconds is not None)
    times = ", ".join(f"{method} {_time(seconds)}" for seconds, method in timed)
    return [
        plain(RANKING_TITLE),
        grid(RANKING_HEADER[:-1], rows),
        *([plain(f"By time for a row: {times}.")] if timed else []),
        plain(RANKING_NOTE, "dim"),
    ]


def sample(run: ProbeRun, summary: ProbeSummary) -> str:
    rows = rows_of(run.data, summary.rows, _noun(run))
    rows += f" of {run.data.name}" * (not run.data.text_columns)
    intervals = bool(_with_intervals(summary.figures))
    return (
        f"{rows}, {texts_sent(summary.texts_sent)}{summary.seconds:,.1f} s."
        + " Intervals are 95%." * intervals
    )


def count_warnings(run: ProbeRun, summary: ProbeSummary) -> list[str]:
    """Return a sentence for each kind of row that was left out or only partly measured."""
    counts = summary.counts.items()
    return [f"{count(n, _noun(run))} {_COUNTS.get(name, name)}." for name, n in counts if n]


def _noun(run: ProbeRun) -> str:
    return "flip" if run.attack else "row" if run.data.text_columns else "sentence"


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


def _with_intervals(figures: Figures) -> set[str]:
    """Return the columns in which at least one figure has an interval."""
    return {c for row in figures.values() for c, e in row.items() if e and e.low is not None}


def _table(figures: Figures, corner: str = "", headings: bool = True) -> RenderableType:
    columns = list(dict.fromkeys(column for row in figures.values() for column in row))
    wide = _with_intervals(figures)
    fits = max(map(len, [corner, *figures])) + _CELL * len(wide) <= _WIDTH

    def cell(name: str, column: str) -> str:
        if (found := figures[name].get(column)) is None:
            return "none" if column in figures[name] else ""
        bare = found.model_copy(update={"low": None, "high": None})
        return f"{formatted(column, found if column == columns[0] or fits else bare)}"

    header = [corner, *(heading(column) if headings else column for column in columns)]
    return grid(header, ([name, *(cell(name, c) for c in columns)] for name in figures))


def formatted(column: str, figure: Estimate | None) -> Estimate | str | None:
    """Write a figure as text, if its column is not one for the usual three decimals."""
    if figure is None or (spec := _FORMATS.get(column)) is None:
        return figure
    is_tiny_p = spec.endswith("g") and figure.value < _SMALLEST_P
    return f"< {_SMALLEST_P:g}" if is_tiny_p else f"{figure:{spec}}"


def heading(column: str) -> str:
    return _HEADINGS.get(column, column.replace("_", " ").capitalize())


def _classes(by_class: dict[str, Figures]) -> list[RenderableType]:
    """Tabulate one measure, with a column for each of a few classes."""
    first = next(iter(by_class.values()), {})
    if not (1 < len(by_class) <= FEW_CLASSES and first):
        return []
    measures = next(iter(first.values()))
    measure = "jsd" if "jsd" in measures else next(iter(measures))
    turned = {row: {c: each[row].get(measure) for c, each in by_class.items()} for row in first}
    return [_table(turned, f"{heading(measure)} by class", headings=False)]
