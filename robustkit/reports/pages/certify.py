"""The page of `certify`."""

from collections.abc import Iterable
from pathlib import Path

from robustkit.core.errors import count
from robustkit.reports.blocks import (
    Block,
    Charts,
    Figure,
    Headline,
    Page,
    Paragraph,
    TableBlock,
    section,
)
from robustkit.reports.pages import commands, messages
from robustkit.runs.certify import CertifyRow, CertifyRun, CertifySummary
from robustkit.runs.probe import Lines, Series

_RADII = 8  # the summary has so many, and the largest
_NAME = "Certified accuracy"
_HEADER = ("Words changed", _NAME)


class CertifyPage(Page):
    def __init__(
        self, run: CertifyRun, found: CertifySummary, rows: Iterable[CertifyRow], folder: Path
    ) -> None:
        self.run, self.found, self.folder = run, found, folder
        self._errors = messages.first_error(rows)
        self.title = f"Certificates for {run.model.name}, smoothed by {run.noise['kind']}"
        copies = f"{count(run.draws, 'copy', 'copies')} each"
        self.about = messages.about(
            f"{messages.rows_of(run.data, found.rows)}, {copies}", found.seconds
        )

    def summary(self) -> list[Block]:
        found, radii = self.found, list(enumerate(self.found.certified_accuracy))
        seen = ", ".join(f"{n:,} {outcome}" for outcome, n in found.outcomes.items() if n)
        return [
            *messages.unfinished(found.status, found.rows, self.run.data.sampled, "row"),
            self._headline(),
            Paragraph(_coverage(self.run)),
            Paragraph(f"Rows: {seen or 'none yet'}", quiet=True),
            *map(messages.flagged, found.flags),
            *self._errors,
            *section("By radius", TableBlock(_HEADER, radii[:-1][:_RADII] + radii[-1:])),
        ]

    def details(self) -> list[Block]:
        rates = self.found.certified_accuracy
        bands = [(rate.low, rate.high) for rate in rates]
        curve = Series(list(range(len(rates))), [rate.value for rate in rates], bands)
        chart = Lines(f"{_NAME} against words changed", _HEADER, {_NAME: curve}, True)
        charts = Charts([chart], [TableBlock(_HEADER, list(enumerate(rates)))])
        return [*section("Every radius", charts if rates else None), *commands.settings(self.run)]

    def footer(self) -> list[Block]:
        return [messages.saved_in(self.folder)]

    def _headline(self) -> Headline:
        if not self.found.certified_accuracy:
            return Headline("No row has been tested.", [])
        unedited, at_one_word, *_ = self.found.certified_accuracy
        figures = [
            Figure("Without edits", unedited),
            Figure(f"{_NAME} at one word", at_one_word, is_main=True),
            Figure("Abstains", self.found.abstention_rate),
        ]
        verdict = (
            f"{at_one_word.value:.1%} of the rows are certified against the change of one word."
        )
        return Headline(verdict, figures)


def _coverage(run: CertifyRun) -> str:
    """Explain which edits the certificates cover."""
    edits = "each replaced by one other word, with or without invisible characters"
    if run.format == 1:
        edits = "each replaced by one other word, without invisible characters and not in Chinese"
    if run.noise["kind"] == "safer":
        edits = f"swapped for their one-word synonyms in {run.noise['source']}"
    answer = "right" if run.data.label_column else "the same"
    return (
        f"On a certified row, the majority of copies stays {answer} when that many words are "
        f"{edits}. Each row's certificate holds with {100 * (1 - run.alpha):g}% confidence. No "
        "edit is covered that adds, deletes, splits or joins words, or changes what stands between "
        "them. A row that abstains counts as not certified."
    )
