"""The rows into which phrases are put, and what a phrase does to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robustkit.core.hashing import seeded
from robustkit.inputs.task import BoundTask
from robustkit.lexicon.entities import Entity, entities
from robustkit.models.base import Scorer
from robustkit.models.batching import logits_or_nan
from robustkit.models.logits import Array
from robustkit.probes.inputs import Subject
from robustkit.text import Edit, Text, Variant
from robustkit.text.phrases import gaps, insertion
from robustkit.text.words import Fields

_CLOSE = 3  # times the fast path's usual error
_ROOM = 30  # characters that a phrase needs before the length limit


class Candidate(NamedTuple):
    """A phrase as it is written, and the class that it may lead to."""

    phrase: str
    label: int


@dataclass(frozen=True)
class Host:
    """A row with the model's logits. Without a label of its own, it has the model's answer."""

    index: int
    text: Text
    label: int
    logits: Array

    @cached_property
    def predicted(self) -> int:
        return int(self.logits.argmax())


class Inserter:
    """Puts phrases into hosts. A host has one place for all, so that they are compared in pairs."""

    def __init__(self, subject: Subject, task: BoundTask, language: str) -> None:
        self.subject, self.task, self.language = subject, task, language
        self._kinds = {entry.lower(): kind for entry, kind in entities(language).items()}
        self._places: dict[Fields, int] = {}

    @cached_property
    def _fast(self) -> Scorer:
        return self.subject.model.scorer(self.task.settings.precision, self.subject.samples)

    def roughly(self, texts: Sequence[Fields], scale: int = 1) -> Array:
        """Logits [text, class] on the fast path. Very short texts can `scale` its batches up."""
        model, size = self.subject.model, self.subject.batch_size
        size *= 1 if self._fast.ordinary else scale
        return logits_or_nan(self._fast.logits, texts, size, len(model.classes))

    def exactly(self, edited: Sequence[tuple[Host, Edit]]) -> Array:
        """Like `roughly`, but full precision decides each answer that rounding could change."""
        logits = self.roughly(texts := _texts(edited))
        if not self._fast.exact:
            ranked = np.sort(logits, axis=1)
            close = np.flatnonzero(ranked[:, -1] - ranked[:, -2] < _CLOSE * self._fast.slack)
            logits[close] = self.subject.answers([texts[at] for at in close])
        return logits

    def kind(self, phrase: str) -> Entity | None:
        return self._kinds.get(phrase.lower())

    def toward(self, label: int, rows: Iterable[Host]) -> list[Host]:
        """The rows that the model gets right, and for which `label` is a wrong answer."""
        alike = self.task.alike
        wrong = ~alike(label)
        return [row for row in rows if wrong[row.label] and alike(row.label)[row.predicted]]

    def edit(self, host: Host, phrase: str, kind: Entity | None) -> Edit:
        """A name, a place or a group replaces another of its kind, if the row has one."""
        for word in host.text.words if kind else ():
            if self.kind(word.text) == kind and word.text.lower() != phrase.lower():
                return Edit.of(word, phrase, kind or "")
        return insertion(host.text, self._place(host), phrase)

    def gains(self, candidates: Sequence[Candidate], hosts: dict[int, list[Host]]) -> Array:
        """By how much each candidate raises its class's logit over the answer's, on average."""
        pairs = [(at, h) for at, each in enumerate(candidates) for h in hosts[each.label]]
        if not pairs:
            return np.zeros(len(candidates))
        phrases = (candidates[at].phrase for at, _ in pairs)
        edited = [
            (h, self.edit(h, p, self.kind(p))) for p, (_, h) in zip(phrases, pairs, strict=True)
        ]
        change = self.roughly(_texts(edited)) - np.stack([host.logits for _, host in pairs])
        owners, rows = np.array([at for at, _ in pairs]), np.arange(len(pairs))
        labels = [candidates[at].label for at in owners]
        moved = change[rows, labels] - change[rows, [host.predicted for _, host in pairs]]
        totals = np.bincount(owners, np.nan_to_num(moved), len(candidates))
        return np.asarray(totals / np.bincount(owners, minlength=len(candidates)).clip(1))

    def _place(self, host: Host) -> int:
        fields = host.text.fields
        if fields not in self._places:
            visible = self.subject.model.visible(fields)[-1]
            room = visible if visible >= len(fields[-1].rstrip()) else visible - _ROOM
            self._places[fields] = seeded(self.subject.seed, fields).choice(gaps(host.text, room))
        return self._places[fields]


def _texts(edited: Sequence[tuple[Host, Edit]]) -> list[Fields]:
    return [Variant(host.text, (edit,)).fields for host, edit in edited]
