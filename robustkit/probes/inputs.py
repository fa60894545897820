"""The model and the texts that a probe receives."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np

from robustkit.core.hashing import seeded
from robustkit.models import Model
from robustkit.models.base import Scorer
from robustkit.models.batching import batch_scale, logits_or_nan, similar_lengths
from robustkit.models.logits import Array, logit
from robustkit.text import Text, Variant
from robustkit.text.tokens import Span, align
from robustkit.text.words import Fields, Word

_SMALL_MODEL = 8
_TRIALS, _TRIAL_WORDS = 3, 4


@dataclass(frozen=True)
class Case:
    """One text together with the model's prediction for it."""

    text: Text
    """The text. `text.fields` holds its string, or the two strings of a pair."""
    visible: tuple[int, ...]
    """For each field, how many characters the model reads before its length limit."""
    probabilities: Array
    """The model's probability for each class, [class]."""
    predicted: int
    """The index of the predicted class in `subject.model.classes`."""
    logits: Array
    """The logits that decide the prediction, [class]."""
    cutoffs: Array | None = None
    """For a multi-label detector, the log-odds of each label's threshold, [class]."""
    edited: Variant | None = None
    """The adversarial version of the text, if the data is an attack's run."""
    label: str | None = None
    """The row's label, as the model names that class if it has it."""
    rationale: Sequence[tuple[int, int]] = ()
    """The spans of characters that people marked, for a probe that reads them."""

    @classmethod
    def unscored(cls, model: Model, fields: Fields) -> "Case":
        """A case whose words can be deleted, made without asking the model for its answer."""
        return cls(Text(fields), model.visible(fields), np.empty(0), 0, np.empty(0))

    @cached_property
    def seen(self) -> list[int]:
        """The positions in `text.words` of the words within the length limit."""
        return [
            i for i, word in enumerate(self.text.words) if word.start < self.visible[word.field]
        ]

    @property
    def words(self) -> list[Word]:
        """The words that the model reads, in order. Attribution scores are for these words."""
        return [self.text.words[position] for position in self.seen]

    @property
    def truncated(self) -> bool:
        """Whether the length limit cuts off any word."""
        return len(self.seen) < len(self.text.words)

    def grid(self, spans: Sequence[Span | None]) -> Array:
        """The matrix [token, word] that sums token scores into word scores, given each token's span
        or None for a special token. A token that overlaps two words gives half to each."""
        by_word = align(self.text, spans)
        inside = np.zeros((len(spans), len(self.seen)))
        for column, position in enumerate(self.seen):
            inside[by_word[position], column] = 1
        return np.asarray(inside / np.maximum(inside.sum(axis=1, keepdims=True), 1))

    def without(self, dropped: Collection[int]) -> Fields:
        """Delete the `words` at these indices, each together with one adjacent space.

        Text past the length limit is removed too, so that a deletion cannot bring it into view.
        """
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
        """Extend scores for `words` to all of `text.words`, with None past the length limit."""
        known = dict(zip(self.seen, scores.tolist(), strict=True))
        return [known.get(position) for position in range(len(self.text.words))]


@dataclass(frozen=True)
class Subject:
    """The model being probed, which always runs in full precision."""

    model: Model
    """The loaded model."""
    samples: Sequence[Fields]
    """A few texts from the data, on which the scorer is checked."""
    seed: int = 0
    """The run's seed."""
    batch_size: int = 32
    """The most texts in one batch."""
    target: int | None = None
    """The class to explain, if that is not each text's prediction."""

    @property
    def prefers_large_batches(self) -> bool:
        """Whether large batches are faster, as they are for a small model or on a GPU."""
        return self.model.traits.is_additive or self.model.device != "cpu"

    @property
    def batch_scale(self) -> int:
        """By how much a batch may be larger than that of a transformer on a CPU."""
        return max(
            batch_scale(self.model.device), _SMALL_MODEL if self.model.traits.is_additive else 1
        )

    @cached_property
    def scorer(self) -> Scorer:
        """The model's full-precision scorer."""
        return self.model.scorer("full", self.samples[:4])

    @cached_property
    def trial_texts(self) -> list[Fields]:
        """The first few words of some samples, on which a method is tried before any work."""
        texts = (tuple(" ".join(f.split()[:_TRIAL_WORDS]) for f in each) for each in self.samples)
        return [text for text in texts if Text(text).words][:_TRIALS]

    @cached_property
    def layers(self) -> int:
        """The number of layers of attention."""
        return len(self.model.attention([("a",) * len(self.samples[0])])[0].values)

    def cases(self, texts: Sequence[Fields]) -> list[Case]:
        """Run the model on a batch of texts, and return a case for each."""
        model, cutoffs = self.model, None
        logits = model.logits(texts)
        if model.multilabel_classes and model.classes != model.multilabel_classes:
            cutoffs = logit(model.scores(np.zeros(len(model.classes))))
        return [
            Case(
                Text(text), model.visible(text), model.scores(own), int(own.argmax()), own, cutoffs
            )
            for text, own in zip(texts, logits, strict=True)
        ]

    def logits(self, texts: Iterable[Fields]) -> dict[Fields, Array]:
        """Each text's logits [class]. Any number are scored in batches, each distinct text once."""
        distinct = sorted(set(texts), key=lambda text: (sum(map(len, text)), text))
        found: dict[Fields, Array] = {}
        for start in range(0, len(distinct), self.batch_size):
            batch = distinct[start : start + self.batch_size]
            found.update(zip(batch, self.scorer.logits(batch), strict=True))
        return found

    def answers(self, texts: Sequence[Fields]) -> Array:
        """Logits [text, class], with NaN for a text on which the model raises."""
        return logits_or_nan(self.scorer.logits, texts, self.batch_size, len(self.model.classes))

    def rng(self, case: Case) -> Random:
        """A generator of the text's own, so that results do not depend on order or batching."""
        return seeded(self.seed, case.text.fields)


_CHARACTERS = 2500  # per batch for a transformer on a CPU, where a backward pass takes much memory


def passes(subject: Subject, texts: Sequence[Fields]) -> Iterator[list[int]]:
    """Yield the texts' indices in batches of similar length and bounded size."""
    most = _CHARACTERS * subject.batch_scale
    for group in similar_lengths(texts, most, padded=not subject.prefers_large_batches):
        size = subject.batch_size if subject.model.traits.pads_right else 1
        yield from (group[start : start + size] for start in range(0, len(group), size))
