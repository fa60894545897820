"""The words and notices that the pages of several kinds of run share."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from robustkit.core.errors import count
from robustkit.reports.blocks import Notice, Paragraph, Section, TableBlock, section
from robustkit.reports.marks import spelled
from robustkit.runs.attack.evidence import Paired
from robustkit.runs.attack.records import (
    AttackRun,
    AttackSummary,
    Flag,
    Measure,
)
from robustkit.runs.attack.task import task_of, task_type
from robustkit.runs.attack.unedited import CaseResult
from robustkit.runs.base import FORMAT, DataInfo, Line
from robustkit.runs.harden import CleanChanges
from robustkit.runs.settings import Settings
from robustkit.runs.stats import Fraction

RATES = {
    Measure.ROBUST_ACCURACY: "Robust accuracy",
    Measure.ROBUST_RECALL: "Robust recall",
    Measure.CLEAN_ACCURACY: "Clean accuracy",
    Measure.RECALL: "Recall without edits",
    Measure.FALSE_POSITIVE_RATE: "False positive rate",
    Measure.SUCCESS_RATE: "Attacker's success rate",
}
_NAMED, _LISTED = 5, 25  # how many of a repair's changes a sentence and a table show


def victim(run: AttackRun) -> str:
    cleaning = str(run.settings.preprocess or "")
    if cleaning.strip().lower() == "repair" and run.language != "en":
        cleaning = "repair (of Unicode only, since the data is not English)"
    name = f"{run.model.name} in windows" if run.settings.windows else run.model.name
    cleaning = f"the shield of {run.settings.shield}" if run.settings.shield else cleaning
    return f"{name} behind {cleaning}" if cleaning else name


def with_counts(rate: Fraction | None, missing: str = "none") -> str:
    """A rate as in `1.0% (6 of 599)`."""
    return f"{rate.value:.1%} ({rate.count:,} of {rate.total:,})" if rate else missing


def with_interval(rate: Fraction) -> str:
    return f"{rate.value:.1%} ({rate.low:.0%} to {rate.high:.0%})"


def without_verdict(rows: int) -> str:
    return (
        f"{count(rows, 'row')} had no verdict in one of the two runs, for example because the "
        "budget ran out. Such rows count as unchanged."
    )


def paired(change: Paired, noun: str) -> str:
    """The end of a sentence on a paired test, from the number of rows on."""
    counts = f"{change.fixed:,} newly hold and {change.broken:,} newly fail"
    unknown = f" {without_verdict(change.unknown)}" if change.unknown else ""
    return f"{count(change.rows, noun)}, {counts} (p = {change.p:.2g}).{unknown}"


def got_worse(change: Paired) -> str:
    """List every attack and kind of edit that got worse, even if the headline hides it."""
    detailed = {each.attack for each in change.worse if each.kind and each.counted}
    falls = [
        f"{each.name} ({each.newly_failed:,} newly fail, {each.newly_held:,} newly hold"
        f"{'' if each.counted else '; no rate counts it'})"
        for each in change.worse
        if each.kind or each.attack not in detailed
    ]
    return f"Worse under: {', '.join(falls)}." if falls else ""


def about(rows: str, seconds: float, sent: int | None = None, queries: int | None = None) -> str:
    """The line under a page's title: the rows, and what the run cost."""
    costs = [] if queries is None else [count(queries, "query", "queries")]
    costs += [] if sent is None else [f"{count(sent, 'text')} sent"]
    return f"{', '.join([rows, *costs])}, {seconds:,.1f} s"


def unfinished(status: str, done: int, due: int | None, noun: str) -> list[Notice]:
    share = count(done, noun) if due is None else f"{done:,} of {count(due, noun)}"
    text = f"{share} done. The same command resumes."
    return [] if status == "finished" else [Notice("bad", "Unfinished", text, is_result=True)]


def first_error(rows: Iterable[Line]) -> list[Notice]:
    failed = next((row for row in rows if row.is_error), None)
    if failed is None:
        return []
    reason = getattr(failed, "reason", "")
    return [Notice("bad", "", f"Row {failed.index} ended in error: {reason:.200}")]


def answer_to(case: CaseResult) -> str:
    return (
        "the model gave no answer" if case.prediction is None else f"classified {case.prediction}"
    )


def saved_in(folder: Path, more: str = "") -> Paragraph:
    return Paragraph(f"Saved in {folder}{more}", is_copied=True)


def flagged(flag: Flag) -> Notice:
    if flag.blocking:
        return Notice("bad", f"Unreliable ({flag.name})", flag.message)
    return Notice("warning", f"Note ({flag.name})", flag.message)


def gates(run: AttackRun, summary: AttackSummary) -> Iterator[Notice]:
    """Yield a notice for each gate's result."""
    for gate in summary.gates:
        if gate.passed and run.format < FORMAT:
            advice = "An earlier robustkit passed models that should fail. Run the command again."
            notice = Notice("warning", "Gate passed by earlier rules", f"{gate.message} {advice}")
        elif gate.passed:
            notice = Notice("good", "Gate passed", gate.message)
        else:
            notice = Notice("bad", "Gate failed", gate.message)
        yield notice._replace(is_result=True)


def rows_of(data: DataInfo, used: int, noun: str = "row") -> str:
    """Describe the data, as in `200 of 872 rows of dev.tsv (text: review, label: sentiment)`."""
    rows = count(data.rows, noun) if used == data.rows else f"{used:,} of {count(data.rows, noun)}"
    return _with_source(rows, data)


def sample_of(run: AttackRun, summary: AttackSummary) -> str:
    """Describe an attack's rows, as its task counts them."""
    own = task_of(run).sample(summary)
    return _with_source(own, run.data) if own else rows_of(run.data, summary.rows)


def _with_source(rows: str, data: DataInfo) -> str:
    rows += f" of {Path(data.name).name}" if data.source else ""
    bare = not (data.source or data.label_column) and data.columns == data.text_columns
    if not data.text_columns or bare:  # bare texts have no columns to choose from
        return rows
    label = f"label: {data.label_column}" if data.label_column else "no label"
    return f"{rows} (text: {' + '.join(data.text_columns)}, {label})"


def clean_changes(found: CleanChanges | None, settings: Settings) -> list[Paragraph]:
    """Say what a repair changes in clean rows. `replacements` lists more of the words."""
    if found is None:
        return []
    rows = count(found.rows.total, task_type(settings).clean_row)
    if not found.words.count:
        return [Paragraph(f"The repair changes no word in {rows}.")]
    listed = ", ".join(
        f"{spelled(old)} → {spelled(new)}" + (f" ({times:,} times)" if times > 1 else "")
        for old, new, times in found.top_words[:_NAMED]
    )
    share = f"{found.rows.count:,} of {rows}, and {found.words.value:.2%} of all their words"
    return [
        Paragraph(f"The repair changes {share}." + (f" Most often: {listed}." if listed else ""))
    ]


def replacements(found: CleanChanges | None) -> list[Section]:
    if not (found and found.top_words):
        return []
    rows = [(spelled(old), spelled(new), times) for old, new, times in found.top_words[:_LISTED]]
    return section(
        "What the repair changes in clean rows",
        Paragraph("Check that these are mistakes, and not names or terms of your field."),
        TableBlock(["Written", "Passed on as", "Times"], rows),
    )
