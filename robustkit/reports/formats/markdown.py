"""Rendering a page as a pull request comment, with no charts, few examples and no @-mentions."""

import re
from collections.abc import Iterator, Sequence

from robustkit.reports import edit_marks
from robustkit.reports.messages import Notice
from robustkit.reports.pages.blocks import (
    Block,
    Cell,
    Charts,
    Command,
    Examples,
    Headline,
    HeatMaps,
    Page,
    Paragraph,
    Section,
    TableBlock,
)
from robustkit.reports.terminal import heat_maps
from robustkit.reports.terminal.text import spelled
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.stats import Estimate, Fraction

_EXAMPLES = 5
_LONGEST = 60_000  # characters; GitHub takes 65,536
# Markup, and whatever a site such as GitHub turns into a link, a mention or an emoji. These go in
# code spans, because a backslash would escape only the markup.
_ACTIVE = re.compile(r"[\\`*_\[\]<>#@~&$]|://|www\.|:[\w+-]+:|GH-\d", re.I)
_OPENS_A_BLOCK = re.compile(r"[-+=|]+|\d+[.)]")
_MARKS = {"same": "{}", "old": "[{} → ", "new": "{}]", "added": "[+ {}]"}


def as_markdown(page: Page) -> str:
    """Render a page. If it is too long for a comment, its folded sections are left out."""
    for folded in (True, False):
        parts = [f"## {text(page.title)}", text(page.about), *_blocks(page.blocks, 3, folded)]
        if len(written := "\n\n".join(parts) + "\n") <= _LONGEST:
            break
    return written


def text(string: str) -> str:
    """Escape a string by putting each word that Markdown would interpret in a code span."""
    words = spelled(string).strip(" ").split(" ")
    return " ".join(
        _code(word) if _ACTIVE.search(word) or (not at and _OPENS_A_BLOCK.fullmatch(word)) else word
        for at, word in enumerate(words)
    )


def _code(string: str) -> str:
    fence = _fence(string, 1)
    space = " " * ("`" in string)
    return f"{fence}{space}{spelled(string)}{space}{fence}"


def _fence(string: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", string))])


def _blocks(blocks: Sequence[Block], level: int, folded: bool) -> Iterator[str]:
    for block in blocks:
        match block:
            case Headline(name, rate, meaning, beside, scope, by_class):
                yield from [f"**{name}: {_cell(rate)}** {text(scope)}".rstrip()] if rate else []
                each = [f"- On {text(of)}: {_cell(rate)}" for of, rate in by_class.items()]
                yield from ["\n".join(each)] if each else []
                yield text(meaning)
                others = [f"- {name}: {_cell(rate)}" for name, rate in beside.items() if rate]
                yield from ["\n".join(others)] if others else []
            case Paragraph():
                yield text(block.text)
            case Notice():
                yield f"> **{text(block.title or 'Note')}:** {text(block.text)}"
            case TableBlock():
                yield from _table(block)
            case Charts():
                yield from (part for table in block.numbers for part in _table(table))
            case Command(why, line, language):
                yield f"{text(why)}\n\n{_fence(line, 3)}{language}\n{line}\n{_fence(line, 3)}"
            case Examples(rows):
                yield "\n".join(map(_example, rows[:_EXAMPLES]))
                yield from [f"And {len(rows) - _EXAMPLES:,} more."] * (len(rows) > _EXAMPLES)
            case HeatMaps(rows):
                for head, fields, found in (
                    e for r in rows[:_EXAMPLES] for e in heat_maps.explained(r)
                ):
                    yield f"{text(head)}: {_code(' | '.join(fields)[: 3 * edit_marks.SHORT])}"
                    tops = [(method, heat_maps.top_words(found, method)) for method in found.scores]
                    yield from _table(TableBlock(["Method", "Top words"], tops))
            case Section(title, inner, False):
                yield f"{'#' * min(level, 6)} {text(title)}"
                yield from _blocks(inner, level + 1, folded)
            case Section(title, inner, True) if folded:
                yield f"<details><summary>\n\n{text(title)}\n\n</summary>"
                yield from _blocks(inner, level + 1, folded)
                yield "</details>"
            case Section():
                yield f"{text(block.title)}: too long for a comment. The HTML report has it."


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
        case int():
            return f"{value:,}"
    return text(value or "")


def _example(row: AttackRow) -> str:
    fields = (
        "".join(_MARKS[role].format(part) for role, part in edit_marks.segments(row, field))
        for field in range(len(row.original))
    )
    return f"- {text(edit_marks.caption(row))}: {_code(' | '.join(fields))}"
