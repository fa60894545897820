"""The parts that say which edits an attack may make: spaces, constraints and caps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar

from robustkit.attacks.resources import Resources
from robustkit.attacks.steps import Steps, at_once
from robustkit.text import Edit, Text, Variant
from robustkit.text.words import Word

Candidates = dict[int, list[Edit]]
"""For each word position that has any, the edits that may be made there."""


class Part:
    """A space, a constraint or a search.

    A run knows a built-in part by its `IDENTITY`, and any other part by its `repr`.
    """

    swaps: frozenset[str] = frozenset()
    """The kinds of its edits that substitute one word for another. The judge checks those."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def prepare(self, resources: Resources) -> None:
        """Load what the part needs. It is called once, before the first row.

        Args:
            resources: The run's model and language, and the helper models that its parts share.
        """


class Space(Part, ABC):
    """Proposes candidate edits. TextAttack calls this a transformation."""

    @abstractmethod
    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        """The edits for the words at `positions`. They depend on the original text alone."""

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        """The positions whose candidates take a pass of a helper model; by default none. In a long
        row, only as many of them get candidates as the budget could try."""
        return ()

    def members(self) -> Sequence["Space"]:
        """For a union of threats, each threat's space, the cheapest first; by default only this."""
        return (self,)

    def widened(self) -> "Space":
        """A cheaper space with at least these edits, for training; by default this one."""
        return self


class WordSpace(Space):
    """Proposes replacements for one word at a time, without looking at its context."""

    kind: ClassVar[str] = "custom"
    """The name of its edits in records and reports."""

    @abstractmethod
    def replacements(self, word: str, rng: Random) -> Iterable[str]:
        """The strings that may stand in the word's place.

        Args:
            word: The word as the text spells it.
            rng: The row's own random generator, for a space that samples.
        """

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        def edits(word: Word) -> list[Edit]:
            return [Edit.of(word, new, self.kind) for new in self.replacements(word.text, rng)]

        return at_once({position: edits(text.words[position]) for position in positions})


class Constraint(Part):
    """Keeps words from being edited, or edited texts from counting. Override any of `protects`,
    `permits` and `allows`. What they refuse costs no query."""

    flips_only: bool = False
    """Screen only the texts that flip. This suits a constraint that costs more than a query."""

    def protects(self, word: Word) -> bool:
        """Whether the word must stay as it is. By default no word must.

        Args:
            word: A word of the original text.
        """
        return False

    def permits(self, edit: Edit) -> bool:
        """Whether one edit is acceptable by itself. A refused edit is never offered to the search.

        Args:
            edit: A candidate, which replaces `edit.old` with `edit.new`.
        """
        return True

    def allows(self, variant: Variant) -> bool:
        """Whether a whole edited text is acceptable. By default it is if each edit is permitted.

        Args:
            variant: The edited text. `variant.text` is the original.
        """
        return all(map(self.permits, variant.edits))

    def screen(self, variants: Sequence[Variant]) -> Steps[list[Variant]]:
        """The variants that are allowed. A constraint that asks a helper model overrides this."""
        return at_once([variant for variant in variants if self.allows(variant)])


def permitted(edits: Iterable[Edit], constraints: Iterable[Constraint]) -> Iterable[Edit]:
    """The edits that every constraint permits."""
    for constraint in constraints:
        edits = filter(constraint.permits, edits)
    return edits


@dataclass(frozen=True)
class Cap:
    """How many words of a text may change. If both limits are given, the lower one holds."""

    rate: float | None = None
    """The share of the words, rounded down."""
    words: int | None = None
    """The number of words."""
    least: int = 1
    """The words that `rate` allows even in a very short text."""

    IDENTITY = "Cap(rate={rate}, words={words}, least={least})"

    def limit(self, total: int) -> float:
        """The most words that may change in a text of `total` words."""
        # 0.29 * 100 is 28.999999999999996.
        by_rate = (
            math.inf if self.rate is None else max(self.least, math.floor(self.rate * total + 1e-9))
        )
        return min(by_rate, math.inf if self.words is None else self.words)


NO_CAP = Cap()
