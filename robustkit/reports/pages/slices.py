"""An attack's figures by length, by language and by the column of `--by`."""

from collections.abc import Iterator, Mapping

from robustkit.reports.blocks import Block, Cell, Notice, Paragraph, Section, TableBlock, section
from robustkit.reports.pages.messages import RATES, with_counts, with_interval
from robustkit.runs.attack.counts import LANGUAGE, LENGTH, SMALLEST_SLICE
from robustkit.runs.attack.records import AttackRun, AttackSummary, Measure, Slice
from robustkit.runs.attack.task import task_of
from robustkit.runs.stats import Fraction

_IN_SUMMARY, _IN_DETAILS = 12, 500  # slices
_METHOD = (
    "A slice is clearly worse if Fisher's test against all other rows says so, allowing for the "
    f"number of tests. A rate needs {SMALLEST_SLICE} rows on each side for a verdict."
)


def findings(run: AttackRun, summary: AttackSummary) -> list[Section]:
    """The slices that the user asked for, and any other that is clearly worse."""
    task = task_of(run)
    measures = [
        m for m in dict.fromkeys([task.clean, summary.headline, *task.costs]) if summary.rate(m)
    ]
    asked = [by for by in summary.slices if by not in (LENGTH, LANGUAGE)]
    blocks: list[Block] = []
    for by in asked:
        slices = summary.slices[by]
        blocks.append(_compact(_table(by, slices, measures, _IN_SUMMARY)))
        if more := max(len(slices) - _IN_SUMMARY, 0):
            blocks.append(Paragraph(f"An HTML report has the other {more:,} values.", quiet=True))
    return section("By slice", *blocks, *_worse(summary))


def details(summary: AttackSummary) -> list[Section]:
    measures = [measure for measure in RATES if summary.rate(measure)]
    tables = [_table(by, own, measures, _IN_DETAILS) for by, own in summary.slices.items()]
    attacks = [
        TableBlock(
            [by, *summary.by_attack],
            [[v, *map(s.by_attack.get, summary.by_attack)] for v, s in own.items()][:_IN_DETAILS],
        )
        for by, own in summary.slices.items()
        if len(summary.by_attack) > 1 and len(own) > 1 and summary.success_rate
    ]
    each = section("Each attack's success rate", *attacks, folded=True)
    return section("Every slice", *tables, *each, Paragraph(_METHOD, quiet=True)) if tables else []


def _table(by: str, slices: Mapping[str, Slice], measures: list[Measure], most: int) -> TableBlock:
    """If not all fit, those that are clearly worse go first."""
    values = sorted(slices, key=lambda v: not slices[v].worse and len(slices) > most)[:most]
    rows: list[list[Cell]] = [
        [value, slices[value].rows, *map(slices[value].rate, measures), _verdict(slices[value])]
        for value in values
    ]
    return TableBlock([by, "Rows", *(RATES[measure] for measure in measures), ""], rows)


def _compact(table: TableBlock) -> TableBlock:
    """With rates as short text, a terminal has room for all their intervals."""
    rows = [[with_interval(c) if isinstance(c, Fraction) else c for c in row] for row in table.rows]
    return table._replace(rows=rows)


def _verdict(own: Slice) -> str:
    return "too small for a verdict" if own.too_small else "clearly worse" if own.worse else ""


def _worse(summary: AttackSummary) -> Iterator[Notice]:
    for by, slices in summary.slices.items():
        for value, own in [each for each in slices.items() if each[1].worse][:_IN_SUMMARY]:
            rates = (
                f"{RATES[m].lower()} is {with_counts(own.rate(m))}, and {whole.value:.1%} overall"
                for m in own.worse
                if (whole := summary.rate(m))
            )
            yield Notice("warning", f"Clearly worse ({by}: {value})", f"Its {'; '.join(rates)}.")
