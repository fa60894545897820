"""Spaces that combine several other spaces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from robustkit.attacks.constraints import Constraint, permitted, protected_by, unprotected
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.resources import Resources
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.core.hashing import seeded
from robustkit.text import Text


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
