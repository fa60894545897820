"""The page that compares several runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from robustkit.core.errors import count, listing
from robustkit.reports import blocks
from robustkit.reports.blocks import (
    Block,
    Examples,
    Figure,
    Headline,
    Notice,
    Page,
    Paragraph,
    Section,
    TableBlock,
    section,
)
from robustkit.reports.pages import messages, tricks
from robustkit.reports.pages.messages import sample_of
from robustkit.reports.pages.table import ModelTable
from robustkit.runs.attack.compare import (
    ComparedRun,
    Difference,
    Incomparable,
    contrasts,
    tabulate,
)
from robustkit.runs.attack.evidence import Paired
from robustkit.runs.attack.gates import reasons_to_doubt
from robustkit.runs.attack.records import Measure
from robustkit.runs.comparison import TableEntry
from robustkit.runs.harden import UNSEEN
from robustkit.runs.stats import SIGNIFICANT

_UNEDITED = (Measure.CLEAN_ACCURACY, Measure.RECALL, Measure.FALSE_POSITIVE_RATE)


class ComparisonPage(Page):
    """`entries` are the attack runs, and `pages` holds every run's own page."""

    def __init__(
        self, entries: Sequence[ComparedRun], pages: Mapping[str, Page], table: Sequence[TableEntry]
    ) -> None:
        self._entries, self._pages, self._table = entries, pages, ModelTable(table)
        self._contrasts = list(contrasts(tabulate(entries)))
        self._differences = [each for each in self._contrasts if isinstance(each, Difference)]
        self.title, self.about = f"Comparison of {count(len(pages), 'run')}", listing(pages)

    def summary(self) -> list[Block]:
        entries, pages = self._entries, self._pages
        unlike = (each for each in self._contrasts if isinstance(each, Incomparable))
        given = [d for d in self._differences if {d.first.name, d.second.name} <= pages.keys()]
        attacked = {entry.name for entry in entries}
        others = [(name, page.verdict) for name, page in pages.items() if name not in attacked]
        return [
            *(_headline(given[0]) if len(given) == 1 and len(pages) == 2 else ()),
            *map(_verdict, given),
            *(_each_attack(given[0]) if len(given) == 1 and len(pages) == 2 else ()),
            *_gates(entry for entry in entries if entry.name in pages),
            *_doubts(entries),
            *self._table.blocks(),
            *(_not_comparable(each) for each in unlike if not _is_between_parts(each, entries)),
            *section("Findings", TableBlock(["Run", "Finding"], others)),
        ]

    def details(self) -> list[Block]:
        differences = self._differences
        changed = (
            Section(f"{each.first.name} → {each.second.name}", rows, folded=True)
            for each in differences
            if (rows := changed_rows(each))
        )
        return [
            *self._table.chart(),
            *(section("Paired differences", _paired(differences), _PAIRING) if differences else ()),
            *section("Rows that changed", *changed),
            *section("Each run in full", *(p.folded(name) for name, p in self._pages.items())),
        ]


_PAIRING = Paragraph(
    "Each pair is compared on the rows that count in both runs. A row holds if the model is right "
    "before and after the attack. p is from the exact McNemar test, and the interval is Tango's.",
    quiet=True,
)


def changed_rows(difference: Difference) -> list[Section]:
    """List the rows that were newly broken and those that were fixed."""
    return [
        *section(f"Newly broken: {len(difference.broken):,}", Examples(difference.broken)),
        *section(f"Fixed: {len(difference.fixed):,}", Examples(difference.fixed)),
    ]


def _is_between_parts(unlike: Incomparable, entries: Sequence[ComparedRun]) -> bool:
    """Whether it concerns a part of an audit, which is compared as a whole, or two parts of one
    run, which nobody asked to compare."""
    first, second = Path(unlike.first.name), Path(unlike.second.name)
    audits = {Path(entry.name) for entry in entries if entry.run.kind == "audit"}
    is_hardening = first.parent == second.parent and second.name.endswith(UNSEEN)
    return is_hardening or bool(audits & set(second.parents))


def _headline(each: Difference) -> list[Headline]:
    """Two runs get a headline if they are reliable and on the same rows."""
    first, second = each.first, each.second
    one, other = first.summary.headline_rate, second.summary.headline_rate
    is_doubted = any(any(reasons_to_doubt(entry.summary)) for entry in (first, second))
    if not (one and other) or is_doubted or first.rows.keys() != second.rows.keys():
        return []
    name = messages.RATES[second.summary.headline]
    finding = "which these rows do not show to be a real difference"
    if each.found.p < SIGNIFICANT:
        side = "harder" if each.found.fixed > each.found.broken else "easier"
        finding = f"which is {side} to fool"
    rates = f"{one.value:.1%} for the first model and {other.value:.1%} for the second"
    verdict = f"{name} is {rates}, {finding}."
    figures = [Figure("First", one, first.name), Figure("Second", other, second.name, True)]
    for key in _UNEDITED:
        if (old := first.summary.rate(key)) and (new := second.summary.rate(key)):
            figures.append(Figure(messages.RATES[key], new, beside={"for the first": old}))
    return [Headline(verdict, figures)]


def _each_attack(each: Difference) -> list[Section]:
    """The worst case hides which attacks a fix has stopped, and whether it had met them."""
    before, after = each.first.summary.by_attack, each.second.summary.by_attack
    rows = [(tricks.after_a_fix(n), before[n].success_rate, after[n].success_rate) for n in after]
    table = TableBlock(["Attack", each.first.name, each.second.name], rows if len(rows) > 1 else [])
    return section("The share of the attacked rows that each attack flips", table)


def _gates(entries: Iterable[ComparedRun]) -> Iterator[Notice]:
    for entry in entries:
        for notice in messages.gates(entry.run, entry.summary):
            yield notice._replace(title=f"{notice.title} ({entry.name})")


def _verdict(each: Difference) -> Notice:
    found = each.found
    text = (
        f"Of {count(found.rows, 'shared row')}, {found.fixed:,} newly hold and {found.broken:,} "
        f"newly fail, a change in points of {_points(found)}: {_side(found)}."
    )
    if found.unknown:
        text += f" {messages.without_verdict(found.unknown)}"
    old, new = (entry.summary.false_positive_rate for entry in (each.first, each.second))
    if old and new and new.value > old.value:
        text += f" The false positive rate rose from {old.value:.1%} to {new.value:.1%}."
    title = f"From {each.first.name} to {each.second.name}"
    if falls := messages.got_worse(found):
        return Notice("warning", title, f"{text} {falls}")
    return Notice("plain", title, text)


def _points(found: Paired) -> str:
    assert found.difference is not None
    return f"{found.difference:+.1%}".replace("%", "")


def _side(found: Paired) -> str:
    side = "better" if found.fixed > found.broken else "worse"
    return f"{side if found.p < SIGNIFICANT else 'no clear difference'} (p = {found.p:.2g})"


def _doubts(entries: Sequence[ComparedRun]) -> Iterator[Notice]:
    for entry in entries:
        summary = entry.summary
        for notice in messages.unfinished(
            summary.status, summary.rows, entry.run.data.sampled, "row"
        ):
            yield notice._replace(title=f"Unfinished ({entry.name})")
        for flag in (flag for flag in summary.flags if flag.blocking):
            yield Notice("bad", f"Unreliable ({entry.name})", flag.message)


def _not_comparable(unlike: Incomparable) -> Notice:
    def described(entry: ComparedRun) -> str:
        threat = (
            entry.run.threat.described() if entry.run.threat else f"the edits of {entry.run.title}"
        )
        return f"{entry.name} ({threat}; {sample_of(entry.run, entry.summary)})"

    pair, reasons = (unlike.second, unlike.first), unlike.what
    sentences = []
    if different := [what for what in reasons if what in ("rows", "threats")]:
        sentences.append(
            f"{' and '.join(map(described, pair))} are on different {' and '.join(different)}."
        )
    if "searches" in reasons:
        searches = (f"{entry.name} ({entry.run.search_described()})" for entry in pair)
        sentences.append(
            f"{' and '.join(searches)} were searched differently, and a weaker search looks like "
            "a better model. Run both with the same --attack, --budget and --set."
        )
    if "errors" in reasons:
        sentences.append(
            f"{pair[0].name} or {pair[1].name} has rows that ended in error. Run its command "
            "again first."
        )
    return Notice("warning", "Not comparable", " ".join(sentences))


def _paired(differences: Sequence[Difference]) -> TableBlock:
    def line(each: Difference) -> tuple[blocks.Cell, ...]:
        found, names = each.found, (each.first.name, each.second.name)
        return *names, found.rows, found.fixed, found.broken, _points(found), _side(found)

    header = ["From", "To", "Shared rows", "Fixed", "Newly broken", "Change in points", "Verdict"]
    return TableBlock(header, list(map(line, differences)))
