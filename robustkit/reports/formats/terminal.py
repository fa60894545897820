"""Rendering a page's summary on a terminal. Users' text never acts as markup or control codes."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from robustkit.reports import marks
from robustkit.reports.blocks import (
    Block,
    BrokenBy,
    Cell,
    Command,
    Compared,
    FalseAlerts,
    Figure,
    Headline,
    HeatMaps,
    Notice,
    Page,
    Paragraph,
    Samples,
    Section,
    Shares,
    TableBlock,
)
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.probe import Explanation
from robustkit.runs.stats import Estimate, Fraction

_LEVELS = {"bad": "bold red", "warning": "yellow", "good": "bold green", "plain": ""}
_ROLES = {"old": "red", "new": "bold green", "added": "bold green", "note": "dim"}
_HUES = {"weight": (175, 130, 215), "for": (90, 160, 230), "against": (245, 150, 60)}
_FAINT = 0.1  # Scores under this share of the largest get no colour.
_HEAT_MAPS, _MOST_WORDS = 3, 120
_WIDTH, _CELL = 100, 24  # in a table that would be wider, only the first column has intervals
_FOR_MODELS, _COMPARED = 56, len("+10.0 better")  # of a terminal's 80 columns


def screen(page: Page) -> Group:
    """A terminal is read from its end, so the next step and the result come last."""
    body: list[list[Block]] = [[]]
    advice: list[Block] = []
    results: list[Block] = []
    for block in page.summary():
        if isinstance(block, Notice) and block.is_result:
            results.append(block)
        elif isinstance(block, Section) and _is_advice(block):
            advice.append(block)
        elif isinstance(block, Section) and not isinstance(block.blocks[0], BrokenBy):
            body += [[block], []]
        else:
            body[-1].append(block)
    lines: list[RenderableType] = [plain(page.title, "bold"), plain(page.about, "dim")]
    for blocks in filter(None, (*body, page.footer(), advice, results)):
        lines += [Text(), *_lines(blocks)]
    return Group(*lines)


def rendered(blocks: Iterable[Block]) -> Group:
    return Group(*_lines(blocks))


def as_text(renderable: RenderableType) -> str:
    """Render to a plain string, 100 columns wide."""
    console = Console(file=io.StringIO(), record=True, width=_WIDTH, force_jupyter=False)
    console.print(renderable, crop=False)
    return console.export_text().rstrip("\n")


def plain(string: str, style: str = "") -> Text:
    """Wrap a string for rich, without interpreting any markup in it."""
    return Text(marks.spelled(string), style=style)


def _unbroken(line: str) -> Text:
    """A line to copy, such as a command. Only the terminal may wrap it, which adds no newline."""
    return Text(marks.spelled(line), no_wrap=True, overflow="ignore")


def _indented(content: RenderableType) -> RenderableType:
    return Padding(content, (0, 2), expand=False)


def _is_advice(section: Section) -> bool:
    return section.stands_alone and all(isinstance(block, Command) for block in section.blocks)


def _lines(blocks: Iterable[Block]) -> Iterator[RenderableType]:
    for previous, block in pairwise([None, *blocks]):
        match block:
            case Headline(verdict, figures):
                yield plain(verdict, "bold")
                yield from _figures(figures) if figures else ()
            case BrokenBy(kinds):
                each = (f"{kind} ({rate.count:,} of {rate.total:,})" for kind, _, rate in kinds)
                yield plain(f"Broken by: {', '.join(each)}.")
            case Shares(shares):
                grid = Table.grid(Column(justify="right", no_wrap=True), padding=(0, 2))
                for name, rate in shares:
                    grid.add_row(f"{rate.value:.0%}", plain(name))
                yield _indented(grid)
            case Paragraph(text, quiet, is_copied):
                yield _unbroken(text) if is_copied else plain(text, "dim" if quiet else "")
            case Notice(level, title, text):
                yield plain(f"{title}: {text}" if title else text, _LEVELS[level])
            case TableBlock():
                for number, part in enumerate(_parts(block)):
                    if number or isinstance(previous, TableBlock):
                        yield Text()
                    yield _table(part)
            case FalseAlerts():
                yield _table(block.table())
            case Command(why, code):
                yield plain(why, "dim")
                yield from map(_unbroken, code.split("\n"))
            case Samples(rows):
                yield from map(_example, rows)
            case HeatMaps(explained):
                for row in explained[:_HEAT_MAPS]:
                    for caption, fields, found in marks.explained(row):
                        yield from (plain(caption, "cyan"), _heat_map(fields, found))
                yield _legend()
            case Section() if _is_advice(block):
                yield from _steps(step for step in block.blocks if isinstance(step, Command))
            case Section(title, inner):
                if isinstance(inner[0], TableBlock | Shares):
                    yield plain(title)
                yield from _lines(inner)


def _steps(steps: Iterable[Command]) -> Iterator[Text]:
    for number, step in enumerate(steps):
        yield plain(f"{'Then' if number else 'Next'}: {step.why}")
        yield from (_unbroken(f"  {line}") for line in step.line.split("\n"))


def _figures(figures: Sequence[Figure]) -> Iterator[RenderableType]:
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "right", "right", "left"):
        table.add_column(justify=justify)
    for name, rate, scope, is_main, beside, breakdown in figures:
        if rate is None:
            continue
        if is_main and scope:
            yield plain(f"{name} {scope}: {rate.value:.1%}")
        table.add_row(plain(name), *marks.cells(rate), style="bold" if is_main else None)
        for label, finer in (*beside.items(), *breakdown.items()):
            if finer:
                table.add_row(plain(f"  {label}"), *marks.cells(finer))
    yield _indented(table)


def _parts(block: TableBlock) -> Iterator[TableBlock]:
    """Many models would have their names broken up, so their table goes on in another below."""
    if not any(isinstance(cell, Compared) for row in block.rows for cell in row):
        yield block
        return
    parts: list[list[int]] = []
    room = 0
    for column, name in enumerate(block.header[1:], 1):
        if (width := max(len(name), _COMPARED) + 2) > room:
            parts.append([0])
            room = _FOR_MODELS
        parts[-1].append(column)
        room -= width
    for columns in parts:
        rows = [[row[column] for column in columns] for row in block.rows]
        yield TableBlock([block.header[column] for column in columns], rows)


def _table(block: TableBlock) -> RenderableType:
    """There is room for the intervals of one column of rates, or of a few of estimates."""
    columns = list(zip(*block.rows, strict=True))
    rates = sum(any(isinstance(cell, Fraction) for cell in column) for column in columns)
    wide = sum(any(isinstance(c, Estimate) and c.low is not None for c in each) for each in columns)
    fits = max(len(str(cell)) for cell in (block.header[0], *columns[0])) + _CELL * wide <= _WIDTH

    def shown(cell: Cell, column: int) -> Text:
        match cell:
            case Fraction() if rates == 1:
                return plain("{} ({}; {})".format(*marks.cells(cell)))
            case Fraction():
                return plain(f"{cell.value:.1%}")
            case Compared():
                change = f"\n{cell.change} {cell.verdict}".rstrip()
                style = _LEVELS.get(cell.level, "dim")
                return Text.assemble(f"{cell.value} {cell.mark}".rstrip(), (change, style))
            case Estimate() if column > 1 and not fits:
                return plain(f"{cell.value:.3f}")
        return plain("" if cell is None else f"{cell}")

    table = Table(box=None, padding=(0, 2, 0, 0), header_style="dim")
    for heading in block.header:
        table.add_column(plain(heading), overflow="fold")
    for row in block.rows:
        table.add_row(*(shown(cell, column) for column, cell in enumerate(row)))
    return _indented(table)


def _example(row: AttackRow) -> RenderableType:
    def marked(segments: Iterable[marks.Segment]) -> Text:
        return Text().join(plain(each.bracketed, _ROLES.get(each.role, "")) for each in segments)

    text = Text(" | ").join(map(marked, marks.fields(row)))
    return _indented(Text.assemble(plain(f"{marks.caption(row)}: ", "cyan"), text))


def _heat_map(fields: Sequence[str], found: Explanation) -> RenderableType:
    """Each map lists its top words, for use without colour."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for method in found.scores:
        parts = marks.shaded(fields, found, method, _MOST_WORDS)
        words = (plain(text, _style(s.hue, s.strength) if s else "") for text, s in parts)
        top = plain(marks.top_words(found, method), "dim")
        table.add_row(plain(method), Text.assemble(*words, "\n", top))
    return _indented(table)


def _legend() -> Text:
    names = {"weight": "attention", "for": "for the class", "against": "against it"}
    keys = [plain(f" {name} ", _style(hue, 1)) for hue, name in names.items()]
    return Text(" ").join([*keys, plain("Each map is scaled to its own largest score.", "dim")])


def _style(hue: str, strength: float) -> str:
    if strength < _FAINT:
        return ""
    mixed = (round(255 - (255 - channel) * strength) for channel in _HUES[hue])
    return f"rgb(0,0,0) on rgb({','.join(map(str, mixed))})"
