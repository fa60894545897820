"""Rendering a page's summary as a pull request comment, which mentions and links nothing."""

import re
from collections.abc import Iterator, Sequence

from robustkit.core.errors import listing
from robustkit.reports import marks
from robustkit.reports.blocks import (
    Block,
    BrokenBy,
    Cell,
    Command,
    Compared,
    FalseAlerts,
    Headline,
    Notice,
    Page,
    Paragraph,
    Samples,
    Section,
    Shares,
    TableBlock,
)
from robustkit.reports.marks import spelled
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.stats import Estimate, Fraction

_KINDS = 6
# Markup, and whatever a site such as GitHub turns into a link, a mention or an emoji. These go in
# code spans, because a backslash would escape only the markup.
_ACTIVE = re.compile(r"[\\`*_\[\]<>#@~&$]|://|www\.|:[\w+-]+:|GH-\d", re.I)
_OPENS_A_BLOCK = re.compile(r"[-+=|]+|\d+[.)]")


def as_markdown(page: Page) -> str:
    parts = [
        f"### {text(page.title)}",
        *_blocks(page.summary()),
        f"{text(page.about)}. Intervals are 95%.",
    ]
    return "\n\n".join(parts) + "\n"


def text(string: str) -> str:
    """Escape a string by putting each word that Markdown would interpret in a code span."""
    words = spelled(string).strip(" ").split(" ")
    return " ".join(
        _code(word) if _ACTIVE.search(word) or (not at and _OPENS_A_BLOCK.fullmatch(word)) else word
        for at, word in enumerate(words)
    )


def _code(string: str) -> str:
    fence = _fence(string, 1)
    space = " " if "`" in string else ""
    return f"{fence}{space}{spelled(string)}{space}{fence}"


def _fence(string: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", string))])


def _blocks(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Headline(verdict, figures):
                yield f"**{text(verdict)}**"
                rows: list[Sequence[Cell]] = []
                for figure in (figure for figure in figures if figure.rate):
                    rows.append((figure.name, figure.rate, "; ".join(figure.notes)))
                    rows += [(f"… {name}", rate, "") for name, rate in figure.breakdown.items()]
                header = ["", "Rate (95% interval, rows)", ""]
                yield from _table(TableBlock(header, rows)) if rows else ()
            case BrokenBy(kinds):
                each = (f"{kind} ({rate.count:,} of {rate.total:,})" for kind, _, rate in kinds)
                yield text(listing(each, _KINDS))
            case Shares(shares):
                yield "\n".join(f"- {rate.value:.0%}: {text(name)}" for name, rate in shares)
            case Paragraph():
                yield text(block.text)
            case Notice():
                yield f"> **{text(block.title or 'Note')}:** {text(block.text)}"
            case TableBlock():
                yield from _table(block)
            case FalseAlerts():
                yield from _table(block.table())
            case Command(why, line, language):
                yield f"{text(why)}\n\n{_fence(line, 3)}{language}\n{line}\n{_fence(line, 3)}"
            case Samples(samples):
                yield "\n".join(map(_example, samples))
            case Section(title, inner):
                if shown := list(_blocks(inner)):
                    yield from (f"#### {text(title)}", *shown)


def _table(table: TableBlock) -> Iterator[str]:
    if table.caption:
        yield f"**{text(table.caption)}**"
    header = table.header or [""] * len(table.rows[0])
    lines = [[_cell(value).replace("|", "\\|") for value in row] for row in (header, *table.rows)]
    lines.insert(1, ["---"] * len(header))
    yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Cell) -> str:
    match value:
        case Fraction():
            rows = f"{value.count:,} of {value.total:,}"
            return f"{value.value:.1%} ({value.low:.1%} to {value.high:.1%}, {rows})"
        case Estimate():
            return f"{value}"
        case Compared():
            parts = (value.value, value.interval), (value.change, value.change_interval)
            figures = ", ".join(f"{a} ({b})" if b else a for a, b in parts if a)
            return " ".join(filter(None, (figures, value.verdict, text(value.mark))))
        case int():
            return f"{value:,}"
    return text(value or "")


def _example(row: AttackRow) -> str:
    fields = ("".join(each.bracketed for each in segments) for segments in marks.fields(row))
    return f"- {text(marks.caption(row))}: {_code(' | '.join(fields))}"
