"""The noise of smoothed models, and bounds on how much an edit can change the vote."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from operator import mul
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from robustkit.models.logits import Array
from robustkit.text import Edit, Text, Variant
from robustkit.text.languages import is_chinese
from robustkit.text.words import Word, copy_case, lookup_form, words_as_seen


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
