"""The base classes of spaces, which propose candidate edits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from random import Random
from typing import ClassVar

from robustkit.attacks.base import Part
from robustkit.attacks.model_requests import Steps, at_once
from robustkit.core.errors import InputError
from robustkit.core.redaction import quoted
from robustkit.text import Edit, Text
from robustkit.text.words import Word

Candidates = dict[int, list[Edit]]
"""For each word position that has any, the edits that may be made there."""


class Space(Part, ABC):
    """Proposes candidate edits. TextAttack calls this a transformation."""

    disguises: bool = False
    """Whether it respells each word in several styles, one for each kind of edit, and lists the
    forms of a kind from the lightest to the heaviest."""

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
            found = self.replacements(word.text, rng)
            if isinstance(found, str) or not isinstance(found, Iterable):
                raise InputError(
                    f"{type(self).__name__}.replacements must return a list of strings, and "
                    f"returned {quoted(found)}."
                )
            return [Edit.of(word, new, self.kind) for new in found]

        return at_once({position: edits(text.words[position]) for position in positions})
