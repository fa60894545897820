"""A run of `certify` on one screen."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Group

from robustkit.core.errors import count
from robustkit.reports.pages.messages import Notice, flagged
from robustkit.reports.terminal.attack import cells
from robustkit.reports.terminal.layout import (
    grid,
    indented,
    notice_text,
    rows_of,
    stacked,
    unfinished,
)
from robustkit.reports.terminal.text import plain
from robustkit.runs.certify import CertifyRow, CertifyRun, CertifySummary

_RADII = 8


def certificate_summary(
    run: CertifyRun, summary: CertifySummary, rows: Iterable[CertifyRow], folder: Path
) -> Group:
    head = [plain(title(run), "bold"), plain(sample(run, summary), "dim")]
    rates = summary.certified_accuracy
    shown = [n for n in range(len(rates)) if n < _RADII or n == len(rates) - 1]
    seen = ", ".join(f"{n:,} {outcome}" for outcome, n in summary.outcomes.items() if n)
    table = grid(["Words", "Certified", "", ""], ([str(n), *cells(rates[n])] for n in shown))
    footer = [plain(f"Saved in {folder}")]
    if summary.status != "finished":
        footer.insert(0, unfinished(summary.rows, run.data.sampled, "row"))
    if failed := next((row for row in rows if row.is_error), None):
        footer.insert(0, plain(f"Row {failed.index} ended in error: {failed.reason:.200}", "red"))
    figures = [table, indented(plain(f"Rows: {seen or 'none yet'}"))]
    return stacked(
        [head, figures, [plain(meaning(run)), *map(notice_text, notices(summary))], footer]
    )


def title(run: CertifyRun) -> str:
    return f"Certificates for {run.model.name}, smoothed by {run.noise['kind']}"


def sample(run: CertifyRun, summary: CertifySummary) -> str:
    copies = count(run.draws, "copy", "copies")
    return f"{rows_of(run.data, summary.rows)}, {copies} each, {summary.seconds:,.1f} s"


def notices(summary: CertifySummary) -> list[Notice]:
    return list(map(flagged, summary.flags))


def meaning(run: CertifyRun) -> str:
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
