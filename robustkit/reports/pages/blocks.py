"""The blocks that pages are made of. Every string is plain text, which each format escapes."""

from collections.abc import Sequence
from typing import NamedTuple

from robustkit.reports.messages import Notice
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.probe import ExplainRow, Panel
from robustkit.runs.stats import Estimate, Fraction

Cell = str | int | Fraction | Estimate | None


class Headline(NamedTuple):
    """A page's main rate, with its explanation and related rates `beside` it."""

    name: str
    rate: Fraction | None
    meaning: str
    beside: dict[str, Fraction | None] = {}
    scope: str = ""
    """The edits that the rate applies to, as in `under typo`."""
    by_class: dict[str, Fraction] = {}
    """The same rate on single classes, where the overall one hides a rare class."""


class Paragraph(NamedTuple):
    text: str
    quiet: bool = False


class TableBlock(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    flowing: bool = False
    """Whether the rows are short enough to be laid out side by side."""


class Charts(NamedTuple):
    panels: Sequence[Panel]
    numbers: Sequence[TableBlock] = ()


class Command(NamedTuple):
    """A shell command or some lines of Python, with the reason to run it."""

    why: str
    line: str
    language: str = "sh"


class Examples(NamedTuple):
    """Attacked rows in display order. Each format shows as many as it has room for."""

    rows: Sequence[AttackRow]


class HeatMaps(NamedTuple):
    rows: Sequence[ExplainRow]


class Section(NamedTuple):
    title: str
    blocks: Sequence["Block"]
    folded: bool = False


Block = (
    Headline | Paragraph | Notice | TableBlock | Charts | Command | Examples | HeatMaps | Section
)


class Page(NamedTuple):
    title: str
    about: str
    blocks: Sequence[Block]

    def folded(self, title: str = "") -> Section:
        """Turn the page into a collapsed section of another page."""
        blocks = [Paragraph(self.about, quiet=True), *self.blocks]
        return Section(title or self.title, blocks, folded=True)


def section(title: str, *blocks: Block | None, folded: bool = False) -> list[Section]:
    """Return a list with one section of the non-empty blocks. Without any, the list is empty."""
    kept = [block for block in blocks if block is not None and getattr(block, "rows", True)]
    return [Section(title, kept, folded)] if kept else []


def partial(status: str, done: int, due: int, noun: str) -> list[Notice]:
    """Return a notice if the run is unfinished."""
    if status == "finished":
        return []
    text = (
        f"The run is unfinished, with {done:,} of {due:,} {noun}s done. The same command resumes."
    )
    return [Notice("bad", "Partial", text)]


def walk(blocks: Sequence[Block]) -> list[Block]:
    """List the blocks, including those nested in sections."""
    inner = (walk(block.blocks) for block in blocks if isinstance(block, Section))
    return [*blocks, *(block for part in inner for block in part)]
