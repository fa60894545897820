"""How a copy is noised, and how much an edit can change the copies."""

import heapq
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from operator import mul
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from robustkit.models.base import Array
from robustkit.text import Edit, Text, Variant
from robustkit.text.words import copy_case, lookup_form


class _Noise(BaseModel):
    draws: int = Field(ge=1)
    """Copies behind one answer."""

    def apply(self, text: Text, chances: Array) -> Variant:
        """One copy, which follows from a uniform number in [0, 1) for each word."""
        raise NotImplementedError

    def shifts(self, text: Text) -> Iterator[float]:
        """For 1, 2 and so on edited words: the most that any class's share of copies can fall."""
        raise NotImplementedError


class Masking(_Noise):
    """RanMASK (Zeng et al., 2021): all but a random few words are masked."""

    kind: Literal["ranmask"] = "ranmask"
    rate: float = Field(gt=0, lt=1)
    token: str

    def kept(self, words: int) -> int:
        return max(words - round(self.rate * words), min(words, 2))

    def apply(self, text: Text, chances: Array) -> Variant:
        masked = np.sort(chances.argsort()[self.kept(len(chances)) :])
        return Variant(text, tuple(Edit.of(text.words[p], self.token, "noise") for p in masked))

    def shifts(self, text: Text) -> Iterator[float]:
        """The chance that a copy keeps an edited word. The authors scale it by the vote's share,
        which is no bound."""
        words, kept = len(text.words), self.kept(len(text.words))
        every = math.comb(words, kept)
        return (1 - math.comb(words - edits, kept) / every for edits in range(1, words + 1))


class Swapping(_Noise):
    """SAFER (Ye et al., 2020): each word is redrawn from those that chains of synonyms reach."""

    kind: Literal["safer"] = "safer"
    size: int = Field(ge=2)
    source: str
    synonyms: dict[str, dict[str, float]]
    """For each word, its synonyms with their distance."""

    @cached_property
    def _known(self) -> dict[str, tuple[str, ...]]:
        return {}

    def choices(self, word: str) -> tuple[str, ...]:
        """The word's connected component, cut to the `size` nearest along the links."""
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
                drawn = choices[int(chance * len(choices))]
                edits.append(Edit.of(word, copy_case(word.text, drawn), "noise"))
        return Variant(text, tuple(edits))

    def shifts(self, text: Text) -> Iterator[float]:
        overlaps = sorted(self._overlap(lookup_form(word.text)) for word in text.words)
        return (1 - shared for shared in accumulate(overlaps, mul))

    def _overlap(self, word: str) -> float:
        """The least chance that the word and a synonym are redrawn alike. Dividing by the larger
        set keeps the bound where sizes differ."""
        own = set(self.choices(word))
        others = map(self.choices, self.synonyms.get(word, ()))
        return min((len(own.intersection(o)) / max(len(own), len(o)) for o in others), default=1.0)


Noise = Annotated[Masking | Swapping, Field(discriminator="kind")]
