"""What `verify` and `judge` found. They write no run folder, and so have no page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from robustkit.core.errors import count
from robustkit.reports.blocks import Block, Headline, Notice, Paragraph
from robustkit.reports.marks import cells
from robustkit.runs.attack.records import JudgeInfo, Verification

_SHOWN = 5


def verification(found: Verification) -> Iterator[Block]:
    for name, rate in found.fitted_rates.items():
        share, counts, interval = cells(rate)
        scope = f"the run's rows that it gets right, leaving out any class that the {name} aims at"
        yield Paragraph(f"The {name} flips {share} ({counts}; {interval}) of {scope}.")
    yield Notice("plain" if found.passed else "bad", "", _finding(found))
    if found.mode == "replay" and found.same_weights is False:
        yield Notice(
            "bad", "", "Its weights, tokenizer or config are not those that the run attacked."
        )
    if found.non_labels:
        rows = count(found.non_labels, "row")
        yield Paragraph(f"On {rows} the reply was no label, which is no flip.")
    yield from (Paragraph(f"  Row {m.index}: {m.reason}.") for m in found.mismatches[:_SHOWN])
    if len(found.mismatches) > _SHOWN:
        yield Paragraph(f"  {len(found.mismatches) - _SHOWN:,} more; --json lists them all.")


def _finding(found: Verification) -> str:
    successes = count(found.successes, "saved success", "saved successes")
    if not found.successes:
        return "The run has no saved success to replay."
    if found.rate is None:
        return f"{found.model} is already wrong on the originals of all {successes}."
    if found.mode == "replay":
        return f"Replayed {found.rate.count:,} of {successes} on {found.model}."
    share, counts, interval = cells(found.rate)
    return (
        f"Transfer to {found.model}: {share} ({counts}; {interval}). Of the {successes}, only "
        "those whose original text it gets right are counted. Transfer does not measure its "
        "robustness: attack it directly for that."
    )


def judgements(
    valid: Sequence[bool | None], judge: JudgeInfo, columns: Sequence[str], file: Path | None
) -> Iterator[Block]:
    judged = [each for each in valid if each is not None]
    yield Headline(f"{sum(judged):,} of {count(len(judged), 'pair')} keep the meaning.", [])
    if columns:
        yield Paragraph(f"Columns used: {', '.join(columns)}.", quiet=True)
    yield Paragraph(
        f"Judge: {', '.join(judge.models)}. Valid from {judge.threshold:g}.", quiet=True
    )
    if empty := len(valid) - len(judged):
        yield Notice("warning", "", f"{count(empty, 'row')} with an empty text got no score.")
    if file:
        yield Paragraph(f"Saved in {file}", is_copied=True)
