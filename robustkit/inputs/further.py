"""The files whose rows a run classifies as they stand: `--cases` and `--negatives`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from robustkit.core.errors import InputError, count
from robustkit.data.columns import is_exported
from robustkit.data.dataset import Dataset, load_dataset
from robustkit.data.tables import unguarded
from robustkit.inputs.sources import batch_size, read_rows, read_unlabeled
from robustkit.inputs.task import BoundTask
from robustkit.models.batching import logits_or_nan
from robustkit.models.logits import Array
from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.runs.attack.unedited import CaseResult
from robustkit.runs.settings import DataSettings
from robustkit.text.words import Fields

_REPEATS = 8  # of a case, on a model whose answers vary


def classify(task: BoundTask, texts: Sequence[Fields]) -> Array:
    """Logits [text, class] by the ordinary pass, with NaN where the model gives no answer."""
    model = task.model
    return logits_or_nan(model.logits, texts, batch_size(task.settings, model), len(model.classes))


def read_negatives(task: BoundTask, data: Dataset) -> Dataset:
    """The rows of `--negatives`. If they do have the model's labels, none may be positive."""
    path = task.settings.negatives
    assert path is not None
    rows = _like(data, read_unlabeled(path, task.settings), "--negatives")
    positive = []
    with suppress(InputError):  # its labels, if it has any, are not the model's
        labelled = _labelled(path, task.settings)
        labels = task.labels_of(labelled).items()
        positive = [
            name for name, index in labels if index is not None and not task.is_clean(index)
        ]
    if positive:
        raise InputError(
            f"{rows.table.name}, {labelled.where_first(positive[0])} has the positive label "
            f"{positive[0]!r}, but every row of --negatives must be harmless. Remove such rows."
        )
    if not any(row.has_text for row in rows):
        raise InputError(f"--negatives {rows.table.name} has no text in any row.")
    return rows


class Cases(NamedTuple):
    """The rows of `--cases`, each with its place in the file and its class."""

    task: BoundTask
    rows: list[tuple[str, Fields, int]]

    @classmethod
    def read(cls, path: str, task: BoundTask, data: Dataset) -> "Cases":
        """A file from `export` is read as it was written, whatever options the data needs."""
        exported = None
        with suppress(InputError):
            exported = load_dataset(path)
        is_ours = exported is not None and is_exported(exported.table)
        cases = _like(
            data, exported if exported and is_ours else _labelled(path, task.settings), "--cases"
        )
        if cases.label_column is None:
            raise InputError(f"--cases {path} has no labels. Add a column named label.")
        labels, rows = task.labels_of(cases), []
        is_guarded = is_ours and path.lower().endswith(".csv")
        for row in cases:
            label, place = labels[row.label or ""], cases.table.where(row.index)
            if label is None or not row.has_text:
                lacking = "label" if row.has_text else "text"
                raise InputError(f"{path}, {place}: this case has no {lacking}. Mend or remove it.")
            rows.append(
                (place, tuple(map(unguarded, row.fields)) if is_guarded else row.fields, label)
            )
        return cls(task, rows)

    @property
    def most_queries(self) -> int:
        return len(self.rows)

    def record(self, run: AttackRun, rows: Iterable[AttackRow]) -> None:
        """A model whose answers vary must be right on each of several."""
        task, texts, found = self.task, [fields for _, fields, _ in self.rows], []
        repeats = _REPEATS if run.model.random else 1
        tries = np.stack([classify(task, texts) for _ in range(repeats)], 1)
        for (place, fields, label), logits in zip(self.rows, tries, strict=True):
            answers, classes = logits.argmax(axis=1), task.model.classes
            is_right, is_answered = task.alike(label)[answers], not np.isnan(logits).any()
            found.append(
                CaseResult(
                    place=place,
                    texts=list(fields),
                    label=classes[label],
                    prediction=classes[answers[is_right.argmin()]] if is_answered else None,
                    passed=is_answered and bool(is_right.all()),
                )
            )
        run.cases = found


def _labelled(path: str, settings: DataSettings) -> Dataset:
    """Read a file by the data's own column names, or else by the usual ones."""
    try:
        return read_rows(path, settings)
    except InputError:
        return read_rows(
            path, settings.model_copy(update={"text_column": (), "label_column": None})
        )


def _like(data: Dataset, other: Dataset, flag: str) -> Dataset:
    if len(other.texts) != len(data.texts):
        raise InputError(
            f"{flag} {other.table.name} has {count(len(other.texts), 'text')} in each row, and the "
            f"data has {len(data.texts)}. Give it the same text columns."
        )
    return other
