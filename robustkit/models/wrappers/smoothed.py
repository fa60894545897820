"""Classifiers that answer by a vote over noised copies, and how far an edit can move that vote."""

import heapq
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter

from robustkit.core.errors import InputError, describe
from robustkit.core.hashing import fingerprint
from robustkit.models.base import Ability, Logits, Model, Objective, TokenValues, from_base
from robustkit.models.batching import Deduplicated, in_groups, similar_lengths
from robustkit.models.logits import Array, safe_log, softmax
from robustkit.text import Edit, Text, Variant
from robustkit.text.languages import is_chinese
from robustkit.text.words import Fields, Word, copy_case, lookup_form, words_as_seen


class _Noise(BaseModel):
    draws: int = Field(ge=1)
    """How many noised copies vote on one prediction."""

    def words(self, text: Text) -> Sequence[Word]:
        """Return the words that are noised, which are those that a certified radius counts."""
        return text.words

    def apply(self, text: Text, chances: Array) -> Variant:
        """Make one noised copy.

        `chances` has a uniform number in [0, 1) for each of the `words`.
        """
        raise NotImplementedError

    def gap(self, text: Text) -> str | None:
        """Return the reason why the text cannot be certified, or None if it can be."""
        if any(is_chinese(word.text) for word in text.words):
            return "an edit can change how Chinese is cut into words"
        return None if self.words(text) else "it has no words"

    def shifts(self, text: Text) -> Iterator[float]:
        """Yield the most that a class's share of the vote can fall, for 1, 2, ... edited words."""
        raise NotImplementedError


class Masking(_Noise):
    """RanMASK (Zeng et al., 2021): all but a random few words are masked."""

    kind: Literal["ranmask"] = "ranmask"
    rate: float = Field(gt=0, lt=1)
    token: str

    def kept(self, words: int) -> int:
        """Return how many words of a text of this length stay unmasked."""
        return max(words - round(self.rate * words), min(words, 2))

    def words(self, text: Text) -> Sequence[Word]:
        """Include invisible characters in their word, so that the mask covers them too."""
        return words_as_seen(text)

    def apply(self, text: Text, chances: Array) -> Variant:
        words, masked = self.words(text), np.sort(chances.argsort()[self.kept(len(chances)) :])
        return Variant(text, tuple(Edit.of(words[p], self.token, "noise") for p in masked))

    def shifts(self, text: Text) -> Iterator[float]:
        """Yield the probability that a copy leaves an edited word unmasked.

        The authors multiply it by the share of the vote, but that product is not a valid bound.
        """
        words = len(self.words(text))
        kept = self.kept(words)
        every = math.comb(words, kept)
        return (1 - math.comb(words - edits, kept) / every for edits in range(1, words + 1))


class Swapping(_Noise):
    """SAFER (Ye et al., 2020): each word is resampled from the words that synonym chains reach."""

    kind: Literal["safer"] = "safer"
    size: int = Field(ge=2)
    source: str
    synonyms: dict[str, dict[str, float]]
    """For each word, its synonyms with their distance."""
    uncovered: list[str] = []
    """The words that have a synonym in the source that the noise cannot sample, as `not bad`."""

    @cached_property
    def _known(self) -> dict[str, tuple[str, ...]]:
        return {}

    def choices(self, word: str) -> tuple[str, ...]:
        """Return the `size` words that are nearest to this one along chains of synonyms."""
        if word not in self._known:
            found: set[str] = set()
            frontier = [(0.0, word)]
            while frontier and len(found) < self.size:
                distance, nearest = heapq.heappop(frontier)
                if nearest not in found:
                    found.add(nearest)
                    for other, step in self.synonyms.get(nearest, {}).items():
                        heapq.heappush(frontier, (distance + step, other))
            self._known[word] = tuple(sorted(found))
        return self._known[word]

    def apply(self, text: Text, chances: Array) -> Variant:
        edits = []
        for word, chance in zip(text.words, chances, strict=True):
            if (form := lookup_form(word.text)) in self.synonyms:
                choices = self.choices(form)
                sampled = choices[int(chance * len(choices))]
                edits.append(Edit.of(word, copy_case(word.text, sampled), "noise"))
        return Variant(text, tuple(edits))

    def shifts(self, text: Text) -> Iterator[float]:
        overlaps = sorted(self._overlap(word.text) for word in text.words)
        return (1 - shared for shared in accumulate(overlaps, mul))

    def gap(self, text: Text) -> str | None:
        forms = [lookup_form(word.text) for word in text.words]
        if any(form in self._uncovered for form in forms):
            return "a word has a synonym that is not one plain word, so the noise never draws it"
        if not any(form in self.synonyms for form in forms):
            return "none of its words has a synonym"
        return super().gap(text)

    @cached_property
    def _uncovered(self) -> frozenset[str]:
        return frozenset(self.uncovered)

    def _overlap(self, word: str) -> float:
        """Return the smallest overlap between the noise distributions of a word and a synonym.

        Letter case counts. Dividing by the larger set keeps the bound valid when the sizes differ.
        """
        own = self._noise_counts(word)
        swapped = (copy_case(word, other) for other in self.synonyms.get(lookup_form(word), ()))
        others = map(self._noise_counts, swapped)
        shares = ((own & other).total() / max(own.total(), other.total()) for other in others)
        return min(shares, default=1.0)

    def _noise_counts(self, word: str) -> Counter[str]:
        return Counter(copy_case(word, choice) for choice in self.choices(lookup_form(word)))


Noise = Annotated[Masking | Swapping, Field(discriminator="kind")]


_FIXED, _FIXED_GRADIENTS = 16, 4  # copies
_PASS_CHARACTERS = 20_000


class Smoothed(Model):
    """Predicts the class that `base` gives to most noised copies. Scores are shares of the vote."""

    missing_ability_hint = (
        "It is smoothed. For the network beneath, give (model, tokenizer) in Python."
    )

    word_embeddings = from_base("word_embeddings")
    head = from_base("head")
    visible = from_base("visible")

    def __init__(self, base: Model, noise: Noise, seed: int | None = None) -> None:
        self.base, self.noise = base, noise
        self.name, self.classes, self.device = base.name, base.classes, base.device
        self.traits = base.traits.for_adapter()
        self.abilities = base.abilities & {Ability.GRADIENTS} | {Ability.LABELS, Ability.SCORES}
        self._rng = np.random.default_rng(seed)
        self._classify: Logits = base.logits
        # A text's variants share many copies, because the noise hides most edits.
        self._once = Deduplicated(list, self._in_groups)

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

    def gradients(self, texts: Sequence[Fields], objective: Objective) -> list[TokenValues]:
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
        return self._once([copy.fields for copy in copies])

    def _in_groups(self, texts: Sequence[Fields]) -> Array:
        return in_groups(self._classify, texts, similar_lengths(texts, _PASS_CHARACTERS))


def count_votes(sampled: Array) -> Array:
    """Turn logits [..., copy, class] into log vote counts. The mean probability breaks ties."""
    votes = (sampled.argmax(axis=-1)[..., None] == np.arange(sampled.shape[-1])).sum(axis=-2)
    return safe_log(votes + softmax(sampled).mean(axis=-2) / 2)


FILE = "smoothing.json"
VARIANT = "smoothed"
_MARK = "robustkit_smoothed"
"""The config key that names the variant.

Format 1 has `true` there, and keeps its weights under the usual file name.
"""


def save_noise(noise: Noise | None, config: Any, folder: Path) -> None:
    """Save the noise and mark the config. Call this before the config is saved.

    The network must never be loaded without its noise by accident. So its weights are saved as a
    `variant`, in `model.smoothed.safetensors`, which plain transformers does not find unless it is
    told to.
    """
    vars(config).pop(_MARK, None)
    if noise:
        setattr(config, _MARK, VARIANT)
        (folder / FILE).write_text(noise.model_dump_json(), encoding="utf-8")


def weights_variant(folder: Path) -> str | None:
    """Return the `variant` under which `from_pretrained` finds the checkpoint's weights."""
    config = json.loads((folder / "config.json").read_bytes())
    return VARIANT if config.get(_MARK) == VARIANT else None


def load_noise(config: Any, name: str, folder: Path) -> Noise | None:
    """Load the noise of a smoothed checkpoint, or return None if the checkpoint is not smoothed."""
    if not getattr(config, _MARK, False):
        return None
    try:
        saved = (folder / FILE).read_bytes()
        noise: Noise = TypeAdapter(Noise).validate_json(saved)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} is a smoothed model, and its {FILE} is missing or damaged "
            f"({describe(error):.200}). Copy it from the folder that harden wrote."
        ) from None
    return noise
