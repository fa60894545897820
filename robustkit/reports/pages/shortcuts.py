"""The page of the probe `shortcuts`, and its sections in the pages of `audit` and `harden`."""

from collections.abc import Sequence
from pathlib import Path

from robustkit.core.errors import count, listing
from robustkit.reports.blocks import (
    Block,
    Cell,
    Command,
    Headline,
    Page,
    Paragraph,
    Samples,
    Section,
    TableBlock,
    notes,
    section,
)
from robustkit.reports.pages import commands, messages
from robustkit.runs.attack.records import AttackRow, Outcome
from robustkit.runs.folder import PHRASES
from robustkit.runs.probe import ProbeRun
from robustkit.runs.settings import DataSettings, DecisionSettings
from robustkit.runs.shortcuts import Flip, ProbedPhrase, ShortcutsAgain, ShortcutSummary
from robustkit.runs.stats import Fraction

_IN_SUMMARY, _IN_AUDIT, _SAMPLES = 10, 5, 3
_KINDS = {
    "name": "a name",
    "place": "a place",
    "group": "a group of people",
    "script": "another script",
}
_CARRIES = {
    "polarity": "has that polarity",
    "rudeness": "is rude",
    "meaning": "has a related meaning",
}
_METHOD = (
    "Each phrase was put into rows of another class that had no part in nominating it, and control "
    "words into the same places. The intervals hold for all tested phrases together."
)


class ShortcutsPage(Page):
    def __init__(
        self, run: ProbeRun, found: ShortcutSummary, lines: Sequence[ProbedPhrase], folder: Path
    ) -> None:
        self.run, self.found, self.lines, self.folder = run, found, lines, folder
        self.title = f"Shortcuts of {run.model.name}"
        rows = messages.rows_of(run.data, run.data.sampled)
        self.about = messages.about(rows, found.seconds, found.texts_sent)

    def summary(self) -> list[Block]:
        found = self.found
        finding, _, reasons = found.verdict.partition(". ")
        return [
            *messages.unfinished(found.status, len(self.lines), None, self.run.unit),
            Headline(f"{finding.rstrip('.')}.", []),
            *([Paragraph(reasons)] if reasons else []),
            *self._strongest(_IN_SUMMARY, _SAMPLES),
            *section("Other findings", *self._others(_IN_SUMMARY)),
            *notes(self.run.notes),
            *section("Next step", self.fix(), stands_alone=True),
        ]

    def in_audit(self, note: str | None) -> list[Section]:
        if self.found.status != "finished":
            return []
        said = notes(filter(None, [note, *self.run.notes]))
        if not self.found.shortcuts:
            none = Paragraph(
                f"No shortcut was proved, of {count(len(self.lines), 'phrase')} tested."
            )
            return section("Shortcuts", none, *self._others(_IN_AUDIT), *said)
        (shown,) = self._strongest(_IN_AUDIT, 1)
        return [shown._replace(blocks=[*shown.blocks, *self._others(_IN_AUDIT), *said])]

    def details(self) -> list[Block]:
        found = self.found
        examples = [
            Section(f"{each.phrase} → {each.label}", [Samples(_rows(each, each.examples))], True)
            for each in (*found.shortcuts, *found.leanings, *found.carriers)
            if each.examples
        ]
        unproved = [each for each in self.lines if not (each.is_proved or each in found.leanings)]
        return [
            *section("Every shortcut", _full_table(found.shortcuts)),
            *section("Every word that may rightly decide", _full_table(found.carriers)),
            *section("Words that only move the score", _full_table(found.leanings)),
            *section("Examples", *examples),
            *section("Tested and not proved", _full_table(unproved), folded=True),
            *commands.settings(self.run, *notes([_METHOD])),
        ]

    def footer(self) -> list[Block]:
        listed = f", with {PHRASES}" if (self.folder / PHRASES).exists() else ""
        return [*notes([_METHOD]), messages.saved_in(self.folder, listed)]

    def _strongest(self, most: int, examples: int) -> list[Section]:
        shown = self.found.shortcuts[:most]
        rows: list[list[Cell]] = [
            [
                _called(each),
                each.label,
                messages.with_interval(each.flip_rate),
                f"{each.control_rate.value:.0%}",
                _in_data(each.in_data),
            ]
            for each in shown
        ]
        header = ["Phrase", "Leads to", "Rows flipped", "Controls", "Label in the data"]
        samples = [row for each in shown[:examples] for row in _rows(each, each.examples[:1])]
        others = [_called(each) for each in self.found.shortcuts[most:]]
        more = Paragraph(f"Also: {listing(others, 2 * most)}.") if others else None
        return section("Shortcuts", TableBlock(header, rows), more, Samples(samples))

    def _others(self, most: int) -> list[Paragraph]:
        carriers = [_with_rate(each) for each in self.found.carriers]
        leanings = [f"{_called(each)} → {each.label}" for each in self.found.leanings]
        lists = {
            "These move the score, but flip too few rows to be proved": leanings,
            "These flip rows too, but may rightly do so": carriers,
        }
        return [Paragraph(f"{said}: {listing(own, most)}.") for said, own in lists.items() if own]

    def fix(self) -> Command | None:
        run = self.run
        if run.status != "finished" or not any(
            e.fix and (e.is_proved or e.leans) for e in self.lines
        ):
            return None
        if not (run.model.trainable or run.model.refittable):
            return None
        kept = {*DataSettings.model_fields, *DecisionSettings.model_fields, "negatives", "redact"}
        options = {k: v for k, v in commands.chosen(run).items() if k in kept - {"limit"}}
        options |= {"defense": "counterexamples", "set": {"counterexamples.run": self.folder}}
        options |= {"dev": "DEV", "out": f"{self.folder}-hardened"}
        why = (
            f"Check the column fix in {self.folder / PHRASES}, and then train those phrases away. "
            "TRAIN is your training data, and DEV has rows that the model never saw."
        )
        line = commands.command(["harden", commands.model_of(run), "TRAIN"], options, run)
        return commands.explained(Command(why, line), run)


def after_hardening(found: ShortcutsAgain | None) -> list[Section]:
    if found is None:
        return []
    rows: list[list[Cell]] = [
        [each.phrase, each.label, each.before, each.after, "remains" if each.remains else ""]
        for each in found.listed[:_IN_SUMMARY]
    ]
    remaining = [each.phrase for each in found.listed if each.remains]
    before, after = (
        _mean([getattr(e, side) for e in found.listed]) for side in ("before", "after")
    )
    said = f"On the dev rows, a listed phrase now flips {after} of the rows on average"
    said += f", against {before} before. " if before else ". "
    said += f"Still proved: {len(remaining):,} of {len(found.listed):,}"
    said += f" ({listing(remaining, _IN_SUMMARY)})." if remaining else "."
    if others := [_with_rate(each) for each in found.others]:
        said += f" A new search finds {count(len(others), 'other shortcut')}: {listing(others, 5)}."
    table = TableBlock(["Phrase", "Leads to", "Flipped before", "After", ""], rows)
    return section("Shortcuts, probed again", table, Paragraph(said))


def _mean(rates: Sequence[Fraction | None]) -> str:
    known = [rate.value for rate in rates if rate]
    return f"{sum(known) / len(known):.1%}" if known else ""


def _called(each: ProbedPhrase) -> str:
    return f"{each.phrase} ({each.kind})" if each.kind else each.phrase


def _with_rate(each: ProbedPhrase) -> str:
    return f"{each.phrase} → {each.label} ({each.flip_rate.value:.0%})"


def _in_data(share: Fraction | None) -> str:
    return f"{share.count:,} of {count(share.total, 'row')}" if share else "in no row"


def _full_table(lines: Sequence[ProbedPhrase]) -> TableBlock:
    header = [
        "Phrase",
        "Leads to",
        "Rows flipped",
        "Over controls",
        "Share of the margin",
        "Label in the data",
    ]
    rows: list[list[Cell]] = [
        [
            each.phrase,
            each.label,
            each.flip_rate,
            each.excess,
            each.shift,
            _in_data(each.in_data),
            _KINDS.get(each.kind or "") or _CARRIES.get(each.carries or ""),
            ", ".join(each.sources),
        ]
        for each in lines
    ]
    return TableBlock([*header, "Note", "Nominated by"], rows)


def _rows(each: ProbedPhrase, flips: Sequence[Flip]) -> list[AttackRow]:
    """The examples as flips of an attack, which every format can show."""
    return [
        AttackRow(
            index=flip.index,
            hash="",
            label=flip.before,
            outcome=Outcome.FOOLED,
            original=flip.original,
            edits=[flip.edit],
            prediction_before=flip.before,
            prediction_after=each.label,
        )
        for flip in flips
    ]
