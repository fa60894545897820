"""The blocks that reports are made of. Every string is plain text, which each format escapes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from robustkit.runs.attack.records import AttackRow
from robustkit.runs.attack.unedited import false_alerts
from robustkit.runs.probe import ExplainRow, Panel
from robustkit.runs.stats import Estimate, Fraction

_PREVALENCES = (0.001, 0.01, 0.1)


class Compared(NamedTuple):
    """A figure over its difference from the control's, each in words and with its interval."""

    value: str
    interval: str = ""
    change: str = ""
    change_interval: str = ""
    verdict: str = ""
    level: str = ""
    """The verdict's colour, as for a `Notice`."""
    mark: str = ""
    """Refers to a note under the table."""


Cell = str | int | Fraction | Estimate | Compared | None


class Notice(NamedTuple):
    """A highlighted message. `level` sets its colour."""

    level: Literal["bad", "warning", "good", "plain"]
    title: str
    text: str
    is_result: bool = False
    """Whether it tells how the command ended, as a gate does."""


class Figure(NamedTuple):
    """One of the rates that stand side by side under a verdict."""

    name: str
    rate: Fraction | None
    scope: str = ""
    """What the rate applies to, as in `under typo`."""
    is_main: bool = False
    beside: Mapping[str, Fraction | None] = {}
    """The rates to read beside it, by labels such as `after the judge`."""
    breakdown: Mapping[str, Fraction | None] = {}
    """Finer rates, for a format that lacks the tables of a page's details."""

    @property
    def notes(self) -> list[str]:
        """The scope, and then the rates beside it in one line."""
        beside = (f"{rate.value:.1%} {label}" for label, rate in self.beside.items() if rate)
        return list(filter(None, [self.scope, ", ".join(beside)]))


class Headline(NamedTuple):
    """A page's finding in one sentence, and the figures that it rests on."""

    verdict: str
    figures: Sequence[Figure]


class BrokenBy(NamedTuple):
    """The kinds of edit that flip rows, commonest first, each with its meaning and its share."""

    rows: Sequence[tuple[str, str, Fraction]]


class Shares(NamedTuple):
    """A few findings in words, each with the share of the rows that it holds for."""

    rows: Sequence[tuple[str, Fraction]]


class Paragraph(NamedTuple):
    text: str
    quiet: bool = False
    is_copied: bool = False
    """Whether it holds a path or a command, which a terminal must not break."""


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


class FalseAlerts(NamedTuple):
    """The share of a detector's alerts that are false, at a prevalence that a page lets its reader
    change. `rates` are its false positive rates, by the rows that they were measured on."""

    recall: Fraction
    rates: Mapping[str, Fraction]

    def shares(self, name: str, prevalence: float) -> tuple[float, float, float]:
        """The estimate, and the range that the ends of the two intervals give."""
        recall, rate = self.recall, self.rates[name]
        return (
            false_alerts(prevalence, recall.value, rate.value),
            false_alerts(prevalence, recall.high, rate.low),
            false_alerts(prevalence, recall.low, rate.high),
        )

    def table(self) -> TableBlock:
        """For a format that takes no input, at a few prevalences."""
        cell = "{:.0%} ({:.0%} to {:.0%})".format
        rows = [(name, *(cell(*self.shares(name, p)) for p in _PREVALENCES)) for name in self.rates]
        return TableBlock(
            ["False alerts, if positive texts are", *(f"{100 * p:g}%" for p in _PREVALENCES)], rows
        )


class Examples(NamedTuple):
    """Attacked rows in display order. A page shows as many as it has room for."""

    rows: Sequence[AttackRow]


class Samples(NamedTuple):
    """A few attacked rows, which are all shown, each cut down to its edits."""

    rows: Sequence[AttackRow]


class HeatMaps(NamedTuple):
    rows: Sequence[ExplainRow]
    total: int
    """How many the run has, of which `rows` are the first."""


class Section(NamedTuple):
    title: str
    blocks: Sequence["Block"]
    folded: bool = False
    stands_alone: bool = False
    """Whether it belongs only on the run's own page, as advice does, and not inside another."""


Block = (
    Headline
    | BrokenBy
    | Shares
    | Paragraph
    | Notice
    | TableBlock
    | Charts
    | Command
    | FalseAlerts
    | Examples
    | Samples
    | HeatMaps
    | Section
)


class Page(ABC):
    """A report as blocks. Every format shows the `summary`, and only HTML has the `details`."""

    title: str
    about: str

    @abstractmethod
    def summary(self) -> list[Block]: ...

    @abstractmethod
    def details(self) -> list[Block]: ...

    def footer(self) -> list[Block]:
        """What only the person at the terminal can use, such as the path of the run folder."""
        return []

    def inner(self) -> Iterable["Page"]:
        """The pages of the runs inside this one."""
        return ()

    @property
    def verdict(self) -> str:
        """The run's finding, if it has one."""
        return next((b[0] for b in self.summary() if isinstance(b, Headline | Paragraph)), "")

    def folded(self, title: str) -> Section:
        """Turn the page into a collapsed section of another page."""
        blocks = (*self.summary(), *self.details())
        kept = (b for b in blocks if not (isinstance(b, Section) and b.stands_alone))
        return Section(title, [Paragraph(self.about, quiet=True), *kept], folded=True)


def section(
    title: str, *blocks: Block | None, folded: bool = False, stands_alone: bool = False
) -> list[Section]:
    """Return a list with one section of the non-empty blocks. Without any, the list is empty."""
    kept = [block for block in blocks if block is not None and getattr(block, "rows", True)]
    return [Section(title, kept, folded, stands_alone)] if kept else []


def notes(lines: Iterable[str]) -> list[Paragraph]:
    return [Paragraph(line, quiet=True) for line in lines]


def walk(blocks: Sequence[Block]) -> list[Block]:
    """List the blocks, including those nested in sections."""
    inner = (walk(block.blocks) for block in blocks if isinstance(block, Section))
    return [*blocks, *(block for part in inner for block in part)]
