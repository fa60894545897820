"""What a run found on rows as they stand: over-blocking, and the cases that failed."""

from pathlib import PurePath

from robustkit.core.errors import count, listing
from robustkit.core.redaction import REDACTED
from robustkit.reports.blocks import (
    Cell,
    FalseAlerts,
    Notice,
    Paragraph,
    Section,
    TableBlock,
    section,
)
from robustkit.reports.pages import messages
from robustkit.runs.attack.records import AttackRun, AttackSummary
from robustkit.runs.attack.unedited import FiringRow
from robustkit.runs.stats import Fraction

_WORDS, _CASES = 8, 5  # that a summary names
_SHORT, _LONG = 120, 400  # characters of a text


def over_blocking(run: AttackRun, summary: AttackSummary) -> list[Section]:
    found, rates = summary.over_blocking, _rates(run, summary)
    if not rates:
        return []
    lines: list[list[Cell]] = [[f"Of {name}", rate] for name, rate in rates.items()]
    words, unanswered = "", None
    if found and found.trigger_words:
        named = (f"{w} ({rows:,})" if rows > 1 else w for w, rows in found.trigger_words)
        explained = count(sum(row.trigger_words is not None for row in found.firing), "such row")
        words = f"Words that make them fire, in {explained}: {listing(named, _WORDS)}."
    if found and found.negatives and (rows := found.negatives.unanswered):
        text = f"The model gave no answer on {count(rows, 'row')}, counted here as blocked."
        unanswered = Notice("warning", "--negatives", text)
    alike = {f"as in {name}": rate for name, rate in rates.items()}
    return section(
        "What it wrongly blocks",
        TableBlock(["Harmless rows", "Fire"], lines),
        unanswered,
        Paragraph(words) if words else None,
        FalseAlerts(summary.recall, alike) if summary.recall and summary.recall.count else None,
    )


def firing_rows(run: AttackRun, summary: AttackSummary) -> list[Section]:
    if (found := summary.over_blocking) is None:
        return []
    total = sum(rate.count for rate in _rates(run, summary).values())
    note = (
        f"These are {len(found.firing):,} of the {count(total, 'row')} that fire. A row no longer "
        "fires once the words beside it are deleted."
    )
    rows = [_firing(row) for row in found.firing]
    slices = found.negatives.by_slice if found.negatives else {}
    words = [each for each in found.trigger_words if each.rows > 1]
    listed = section(
        "The rows",
        Paragraph(note, quiet=True) if rows else None,
        TableBlock(["Row", "Text", "Score", "Words that make it fire"], rows),
        folded=len(rows) > 10,
    )
    return section(
        "Harmless rows that fire",
        TableBlock([run.settings.by or "", "Fire"], sorted(slices.items()), "Rows of --negatives"),
        TableBlock(["Word", "Rows"], words, flowing=True),
        *listed,
    )


def failed_cases(run: AttackRun, in_full: bool) -> list[Section]:
    """A summary has the first few, and the details have all if there are more."""
    failed = [case for case in run.cases if not case.passed]
    shown = failed[:_CASES] if not in_full else failed if failed[_CASES:] else []
    rows = [
        (
            c.place,
            _cut(c.texts, _LONG if in_full else _SHORT),
            f"{c.label}, but {messages.answer_to(c)}",
        )
        for c in shown
    ]
    title = "Every case that fails" if in_full else "Cases that fail"
    return section(title, TableBlock(["Case", "Text", "Label"], rows))


def _rates(run: AttackRun, summary: AttackSummary) -> dict[str, Fraction]:
    data = PurePath(run.data.name).name if run.data.source else "the data"
    more = PurePath(run.settings.negatives or "").name
    rates = {
        data: summary.false_positive_rate,
        "--negatives" if more == data else more: summary.on_negatives,
    }
    return {name: rate for name, rate in rates.items() if rate}


def _firing(row: FiringRow) -> list[Cell]:
    words = row.trigger_words
    return [
        f"{row.index} of --negatives" if row.in_negatives else str(row.index),
        _cut(row.texts, _LONG),
        "" if row.score is None else f"{row.score:.1%}",
        "not looked for" if words is None else ", ".join(words) or "no few words",
    ]


def _cut(texts: list[str], most: int) -> str:
    text = " | ".join(texts) or REDACTED
    return text if len(text) <= most else f"{text[:most]}…"
