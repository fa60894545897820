"""The parts that a recipe names. Each is a small class that users may write too."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, ClassVar

from robustkit.attacks.resources import Resources
from robustkit.attacks.steps import Steps, at_once
from robustkit.text import Edit, Text, Variant, Word

if TYPE_CHECKING:
    pass

Candidates = dict[int, list[Edit]]
"""For each position that has any, the edits that may be made there."""


class Part:
    """A run knows a built-in part by its `IDENTITY`, and any other by its `repr`."""

    swaps: frozenset[str] = frozenset()
    """The kinds of its edits that put one word for another. The judge reads those."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def prepare(self, resources: Resources) -> None:
        """Load what the part needs, before the first row."""


class Space(Part, ABC):
    """Where edits come from."""

    @abstractmethod
    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        """Edits for the words at `positions`, from the original alone."""

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        """Those of the positions whose candidates take a pass of a helper model. In a long row,
        only as many are proposed for as the budget could try. By default none."""
        return ()

    def members(self) -> Sequence[Space]:
        """For a union of threats, each one's space, the cheapest first. By default itself alone."""
        return (self,)

    def widened(self) -> Space:
        """A space with at least these edits that costs less, for training. By default itself."""
        return self


class WordSpace(Space):
    """A space that looks at one word at a time."""

    kind: ClassVar[str] = "custom"

    @abstractmethod
    def replacements(self, word: str, rng: Random) -> Iterable[str]:
        """What may stand in the word's place."""

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        def edits(word: Word) -> list[Edit]:
            return [Edit.of(word, new, self.kind) for new in self.replacements(word.text, rng)]

        return at_once({position: edits(text.words[position]) for position in positions})


class Constraint(Part):
    """Keeps words from being edited, or edited texts from counting."""

    flips_only: bool = False
    """Screen only the texts that flip, for a rule that costs more than the queries it saves."""

    def protects(self, word: Word) -> bool:
        return False

    def permits(self, edit: Edit) -> bool:
        """Judge one edit by itself. Those refused are never offered to the search."""
        return True

    def allows(self, variant: Variant) -> bool:
        """Judge all of a variant's edits together, against `variant.text`, the original."""
        return all(map(self.permits, variant.edits))

    def screen(self, variants: Sequence[Variant]) -> Steps[list[Variant]]:
        """The variants that are allowed. A rule that asks a helper model overrides this."""
        return at_once([variant for variant in variants if self.allows(variant)])


def permitted(edits: Iterable[Edit], constraints: Iterable[Constraint]) -> Iterable[Edit]:
    """The edits that every rule permits."""
    for constraint in constraints:
        edits = filter(constraint.permits, edits)
    return edits


@dataclass(frozen=True)
class Cap:
    """How many words may change: a share (rounded down, at least `least`), a count, or both."""

    rate: float | None = None
    words: int | None = None
    least: int = 1

    IDENTITY = "Cap(rate={rate}, words={words}, least={least})"

    def limit(self, total: int) -> float:
        # 0.29 * 100 is 28.999999999999996.
        by_rate = (
            math.inf if self.rate is None else max(self.least, math.floor(self.rate * total + 1e-9))
        )
        return min(by_rate, math.inf if self.words is None else self.words)


NO_CAP = Cap()
