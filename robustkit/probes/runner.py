"""Running a row probe over the data in batches, so that an error in one row affects no other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from robustkit.core.errors import InputError, RobustkitError, halving, row_error, unknown
from robustkit.models.batching import similar_lengths
from robustkit.probes.base import RowProbe
from robustkit.probes.inputs import Subject
from robustkit.runs.probe import ProbeRow
from robustkit.text import Text, Variant
from robustkit.text.words import Fields

_CHARACTERS = 2500  # per batch for a transformer on a CPU, where a backward pass takes much memory
# Rows are sorted by length within this many batches. That is enough to limit padding, and few
# enough that an unfinished run is not biased toward short or long rows.
_SORTED_TOGETHER = 4


class ProbeInput(NamedTuple):
    """One row to probe. `edited` is its adversarial version, if the data is an attack's run."""

    index: int  # type: ignore[assignment]
    fields: Fields
    label: str | None
    edited: Variant | None = None
    rationale: Sequence[tuple[int, int]] = ()


def measure_rows(
    probe: RowProbe[Any], subject: Subject, tasks: Sequence[ProbeInput]
) -> Iterator[ProbeRow]:
    """Yield a record for each row. Rows without any word are skipped."""
    size = subject.batch_size * _SORTED_TOGETHER
    for start in range(0, len(tasks), size):
        usable = []
        for task in tasks[start : start + size]:
            if all(field.strip() for field in task.fields) and Text(task.fields).words:
                usable.append(task)
            else:
                yield _record(probe, task, outcome="skipped", reason="It has no words.")
        for group in passes(subject, [task.fields for task in usable]):
            yield from _measure(probe, subject, [usable[row] for row in group])


def passes(subject: Subject, texts: Sequence[Fields]) -> Iterator[list[int]]:
    """Yield the texts' indices in batches of similar length and bounded size."""
    most = _CHARACTERS * subject.batch_scale
    for group in similar_lengths(texts, most, padded=not subject.prefers_large_batches):
        size = subject.batch_size if subject.model.traits.pads_right else 1
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _measure(probe: RowProbe[Any], subject: Subject, tasks: Sequence[ProbeInput]) -> list[ProbeRow]:
    def attempt(part: Sequence[ProbeInput], is_half: bool) -> list[ProbeRow] | RobustkitError:
        try:
            return _records(probe, subject, part)
        except InputError:
            raise  # The fault lies with the model, so every other row would fail too.
        except (Exception, SystemExit) as error:
            # The error itself would keep the batch's tensors alive while its halves run.
            return RobustkitError(row_error(error) if len(part) == 1 else "")

    settled: list[ProbeRow | RobustkitError] = halving(attempt, tasks)
    return [
        _record(probe, task, outcome="error", reason=str(found))
        if isinstance(found, RobustkitError)
        else found
        for task, found in zip(tasks, settled, strict=True)
    ]


def _records(probe: RowProbe[Any], subject: Subject, tasks: Sequence[ProbeInput]) -> list[ProbeRow]:
    cases = [
        replace(case, edited=task.edited, label=task.label, rationale=task.rationale)
        for case, task in zip(subject.cases([task.fields for task in tasks]), tasks, strict=True)
    ]
    if not all(case.seen for case in cases):
        raise ValueError("the length limit cuts off every word")
    return [
        _record(
            probe,
            task,
            prediction=subject.model.classes[case.predicted],
            probability=case.probabilities[case.predicted],
            truncated=case.truncated,
            **found,
        )
        for task, case, found in zip(tasks, cases, probe.measure(subject, cases), strict=True)
    ]


def _record(probe: RowProbe[Any], task: ProbeInput, **found: Any) -> ProbeRow:
    for name in found.keys() - probe.line.model_fields.keys():
        raise unknown(f"field of {probe.line.__name__}:", name, probe.line.model_fields)
    return probe.line(index=task.index, label=task.label, original=list(task.fields), **found)
