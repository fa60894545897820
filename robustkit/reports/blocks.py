"""The blocks that pages are made of. Every string is plain text, which each format escapes."""

from collections.abc import Sequence
from typing import NamedTuple

from robustkit.reports.pages.messages import Notice
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.probe import ExplainRow, Panel
from robustkit.runs.stats import Estimate, Fraction

Cell = str | int | Fraction | Estimate | None


class Figure(NamedTuple):
    """One of the rates that stand side by side under a verdict."""

    name: str
    rate: Fraction | None
    notes: Sequence[str] = ()
    is_main: bool = False


class Headline(NamedTuple):
    """A page's finding in one sentence, and the figures that it rests on."""

    verdict: str
    figures: Sequence[Figure]


class Kinds(NamedTuple):
    """The kinds of edit that flip rows, commonest first, each with its meaning and its share."""

    rows: Sequence[tuple[str, str, Fraction]]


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
    is_gate: bool = False


class Examples(NamedTuple):
    """Attacked rows in display order. A page shows as many as it has room for."""

    rows: Sequence[AttackRow]


class Samples(NamedTuple):
    """A few attacked rows, which are all shown, each cut down to its edits."""

    rows: Sequence[AttackRow]


class HeatMaps(NamedTuple):
    rows: Sequence[ExplainRow]


class Section(NamedTuple):
    title: str
    blocks: Sequence["Block"]
    folded: bool = False
    stands_alone: bool = False
    """Whether it belongs only on the run's own page, as advice does, and not inside another."""


Block = (
    Headline
    | Kinds
    | Paragraph
    | Notice
    | TableBlock
    | Charts
    | Command
    | Examples
    | Samples
    | HeatMaps
    | Section
)


class Page(NamedTuple):
    """`summary` is what a reader must see, and all that a pull request gets."""

    title: str
    about: str
    summary: Sequence[Block]
    details: Sequence[Block]

    @property
    def blocks(self) -> list[Block]:
        return [*self.summary, *self.details]

    @property
    def verdict(self) -> str:
        """The run's finding, if it has one."""
        found = (b[0] for b in self.summary if isinstance(b, Headline | Paragraph))
        return next(found, "")

    def folded(self, title: str = "") -> Section:
        """Turn the page into a collapsed section of another page."""
        kept = (b for b in self.blocks if not (isinstance(b, Section) and b.stands_alone))
        return Section(title or self.title, [Paragraph(self.about, quiet=True), *kept], folded=True)


def section(
    title: str, *blocks: Block | None, folded: bool = False, stands_alone: bool = False
) -> list[Section]:
    """Return a list with one section of the non-empty blocks. Without any, the list is empty."""
    kept = [block for block in blocks if block is not None and getattr(block, "rows", True)]
    return [Section(title, kept, folded, stands_alone)] if kept else []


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
