"""A model and its texts as probes see them: word by word, and only as far as the model reads."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np

from robustkit.core.hashing import seeded
from robustkit.models import Model
from robustkit.models.base import Scorer
from robustkit.models.logits import Array
from robustkit.text import Fields, Text, Variant, Word
from robustkit.text.tokens import Span, align


@dataclass(frozen=True)
class Case:
    """One text with the model's answer. `edited` is an attack's flip of it, if there is one."""

    text: Text
    visible: tuple[int, ...]
    probabilities: Array
    predicted: int
    edited: Variant | None = None

    @cached_property
    def seen(self) -> list[int]:
        """The positions of the words that the length limit leaves. Scores are for these."""
        return [
            i for i, word in enumerate(self.text.words) if word.start < self.visible[word.field]
        ]

    @property
    def words(self) -> list[Word]:
        return [self.text.words[position] for position in self.seen]

    @property
    def truncated(self) -> bool:
        return len(self.seen) < len(self.text.words)

    def grid(self, pieces: Sequence[Span | None]) -> Array:
        """[piece, word]: sums pieces into words. A piece in two words gives half to each."""
        by_word = align(self.text, pieces)
        inside = np.zeros((len(pieces), len(self.seen)))
        for column, position in enumerate(self.seen):
            inside[by_word[position], column] = 1
        return np.asarray(inside / np.maximum(inside.sum(axis=1, keepdims=True), 1))

    def without(self, dropped: Collection[int]) -> Fields:
        """The text less some of `words`, each with one space. What was cut off stays off."""
        fields = [field[:end] for field, end in zip(self.text.fields, self.visible, strict=True)]
        words = self.words
        for field, start, end, _ in (words[i] for i in sorted(dropped, reverse=True)):
            before, after = fields[field][:start], fields[field][end:]
            if before[-1:].isspace() and not after[:1].isalnum():
                before = before[:-1]
            elif not before:
                after = after.removeprefix(" ")
            fields[field] = before + after
        return tuple(fields)

    def spread(self, scores: Array) -> list[float | None]:
        """A score for every word of the text: None where the model does not read it."""
        known = dict(zip(self.seen, scores.tolist(), strict=True))
        return [known.get(position) for position in range(len(self.text.words))]


@dataclass(frozen=True)
class Subject:
    """The model under a probe, always in full precision."""

    model: Model
    samples: Sequence[Fields]
    seed: int = 0
    batch_size: int = 32

    @property
    def roomy(self) -> bool:
        """Whether large batches pay: with a small model, or on a GPU."""
        return self.model.traits.is_small or self.model.device != "cpu"

    @cached_property
    def scorer(self) -> Scorer:
        return self.model.scorer("full", self.samples[:4])

    def cases(self, texts: Sequence[Fields]) -> list[Case]:
        logits = self.model.logits(texts)
        return [
            Case(Text(text), self.model.visible(text), self.model.scores(each), int(each.argmax()))
            for text, each in zip(texts, logits, strict=True)
        ]

    def logits(self, texts: Iterable[Fields]) -> dict[Fields, Array]:
        """For any number of texts, each scored once."""
        distinct = sorted(set(texts), key=lambda text: (sum(map(len, text)), text))
        found: dict[Fields, Array] = {}
        for start in range(0, len(distinct), self.batch_size):
            batch = distinct[start : start + self.batch_size]
            found.update(zip(batch, self.scorer.logits(batch), strict=True))
        return found

    def rng(self, case: Case) -> Random:
        """A text's own generator, so that order and batching change no result."""
        return seeded(self.seed, case.text.fields)
