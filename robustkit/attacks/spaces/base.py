"""The base classes of spaces, which propose candidate edits, and their unions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import ClassVar

from robustkit.attacks.constraints import Constraint, permitted, protected_by, unprotected
from robustkit.attacks.parts import Part, Resources
from robustkit.attacks.scheduler import Steps, at_once
from robustkit.core.errors import InputError
from robustkit.core.hashing import seeded
from robustkit.core.redaction import quoted
from robustkit.text import Edit, Text
from robustkit.text.kinds import Kind
from robustkit.text.words import Word

Candidates = dict[int, list[Edit]]
"""For each word position that has any, the edits that may be made there."""


def of_kinds(candidates: Candidates, kinds: Collection[str]) -> Candidates:
    kept = {p: [edit for edit in edits if edit.kind in kinds] for p, edits in candidates.items()}
    return {position: edits for position, edits in kept.items() if edits}


class Space(Part, ABC):
    """Proposes candidate edits. TextAttack calls this a transformation."""

    disguises: bool = False
    """Whether it respells each word in several styles, one for each kind of edit, and lists the
    forms of a kind from the lightest to the heaviest."""
    plugin_kinds: Sequence[Kind] = ()
    """The kinds of its edits that plugins add. A run stores them, for its reports."""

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


@dataclass
class Union(Space):
    """Proposes the candidates of all its spaces together."""

    spaces: Sequence[Space]

    IDENTITY = "Union(spaces={spaces})"

    def __post_init__(self) -> None:
        self.swaps = frozenset().union(*(space.swaps for space in self.spaces))

    def prepare(self, resources: Resources) -> None:
        for space in self.spaces:
            space.prepare(resources)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        merged: Candidates = {}
        for space in self.spaces:
            for position, edits in (yield from space.propose(text, positions, rng)).items():
                merged.setdefault(position, []).extend(edits)
        return merged


@dataclass
class UnionMember(Space):
    """One threat inside a union. It proposes exactly the candidates that the threat has alone."""

    space: Space
    constraints: Sequence[Constraint]

    IDENTITY = "Member(space={space}, rules={constraints})"

    def __post_init__(self) -> None:
        self.swaps, self.disguises = self.space.swaps, self.space.disguises

    def prepare(self, resources: Resources) -> None:
        for part in (self.space, *self.constraints):
            part.prepare(resources)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        free = self._free(text, positions)
        proposed = yield from self.space.propose(text, free, seeded(text.fields))
        return {p: list(permitted(edits, self.constraints)) for p, edits in proposed.items()}

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        return self._free(text, self.space.costly(text, positions))

    def _free(self, text: Text, positions: Sequence[int]) -> list[int]:
        spans = protected_by(self.constraints if positions else (), text)
        return unprotected(text, positions, self.constraints, spans)

    def widened(self) -> Space:
        return replace(self, space=self.space.widened())


class ThreatUnion(Union):
    """A union of threats, whose members a search can attack one at a time."""

    IDENTITY = "ThreatUnion(spaces={spaces})"

    def members(self) -> Sequence[Space]:
        """Put disguises first, because they can be invisible. Put word swaps last, because they
        need a masked LM or the judge, and flip fewer rows."""
        return sorted(self.spaces, key=lambda space: (bool(space.swaps), not space.disguises))

    def widened(self) -> Space:
        """Return a plain union, since training spends its few queries on all edits at once."""
        return Union([space.widened() for space in self.spaces])
