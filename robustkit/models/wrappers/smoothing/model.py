"""The smoothed classifier."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from robustkit.core.hashing import fingerprint
from robustkit.models.base import Ability, Model
from robustkit.models.batching import similar_lengths
from robustkit.models.logits import Array, safe_log, softmax
from robustkit.models.outputs import TokenValues
from robustkit.models.traits import Traits
from robustkit.models.wrappers.smoothing.noise import Noise
from robustkit.text import Text, Variant
from robustkit.text.words import Fields

if TYPE_CHECKING:
    from torch import Tensor

_FIXED, _FIXED_GRADIENTS = 16, 4  # copies
_PASS_CHARACTERS = 20_000
# Cached copies; a text's variants share many, because the noise hides most edits.
_REMEMBERED = 50_000


class Smoothed(Model):
    """Predicts the class that `base` gives to most noised copies. Scores are shares of the vote."""

    missing_ability_hint = (
        "It is smoothed. For the network beneath, give (model, tokenizer) in Python."
    )

    def __init__(self, base: Model, noise: Noise, seed: int | None = None) -> None:
        self.base, self.noise = base, noise
        self.name, self.classes, self.device = base.name, base.classes, base.device
        self.traits = Traits(base.traits.precision, unknown_token=base.traits.unknown_token)
        self.abilities = base.abilities & {Ability.GRADIENTS} | {Ability.LABELS, Ability.SCORES}
        self._rng = np.random.default_rng(seed)
        self._classify: Callable[[Sequence[Fields]], Array] = base.logits
        self._known: dict[Fields, Array] = {}

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        self._classify = self.base.scorer("full", samples).logits

    def logits(self, texts: Sequence[Fields]) -> Array:
        return count_votes(self.copies(texts, self.noise.draws))

    def copies(
        self, texts: Sequence[Fields], count: int, rng: np.random.Generator | None = None
    ) -> Array:
        """Score `count` freshly noised copies of each text, giving logits [text, copy, class]."""
        chances = (rng or self._rng).random

        def copies_of(text: Text) -> list[Variant]:
            return [
                self.noise.apply(text, c) for c in chances((count, len(self.noise.words(text))))
            ]

        return np.stack([self._score(copies_of(Text(text))) for text in texts])

    def fixed_copies(self, texts: Sequence[Fields]) -> Array:
        """Like `copies`, but with fixed noise that depends only on a word's position."""
        copies = [self._fixed(text, n) for text in map(Text, texts) for n in range(_FIXED)]
        return self._score(copies).reshape(len(texts), _FIXED, -1)

    def gradients(
        self, texts: Sequence[Fields], objective: Callable[[Tensor], Tensor]
    ) -> list[TokenValues]:
        """Average the gradients of a few fixed copies.

        The backward pass treats the noise as the identity: the tokens of a replacement are
        attributed to the word that it replaces.
        """
        import torch

        parts: list[list[TokenValues]] = [[] for _ in texts]
        for number in range(_FIXED_GRADIENTS):
            copies = [self._fixed(Text(text), number) for text in texts]
            found = self.base.gradients([copy.fields for copy in copies], objective)
            for own, copy, (spans, values) in zip(parts, copies, found, strict=True):
                own.append(TokenValues([span and copy.origin(*span) for span in spans], values))
        return [
            TokenValues(
                [span for part in own for span in part.spans],
                torch.cat([part.values for part in own]) / _FIXED_GRADIENTS,
            )
            for own in parts
        ]

    def word_embeddings(self, words: Sequence[str]) -> NDArray[np.float32]:
        return self.base.word_embeddings(words)

    def head(self) -> Array:
        return self.base.head()

    def visible(self, text: Fields) -> tuple[int, ...]:
        return self.base.visible(text)

    def fingerprint(self) -> str | None:
        own = self.base.fingerprint()
        return own and fingerprint(own, self.noise.model_dump(exclude={"uncovered"}))

    def setup_fingerprint(self) -> str | None:
        own = self.base.setup_fingerprint()
        return own and fingerprint(own, self.noise.model_dump(include={"uncovered"}))

    def _fixed(self, text: Text, number: int) -> Variant:
        chances = np.random.default_rng(number).random(len(self.noise.words(text)))
        return self.noise.apply(text, chances)

    def _score(self, copies: Sequence[Variant]) -> Array:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        fresh = [
            text for text in dict.fromkeys(c.fields for c in copies) if text not in self._known
        ]
        for group in similar_lengths(fresh, _PASS_CHARACTERS):
            texts = [fresh[row] for row in group]
            self._known.update(zip(texts, self._classify(texts), strict=True))
        return np.stack([self._known[copy.fields] for copy in copies])


def count_votes(sampled: Array) -> Array:
    """Turn logits [..., copy, class] into log vote counts. The mean probability breaks ties."""
    votes = (sampled.argmax(axis=-1)[..., None] == np.arange(sampled.shape[-1])).sum(axis=-2)
    return safe_log(votes + softmax(sampled).mean(axis=-2) / 2)
