"""Several spaces as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from robustkit.attacks.base import Candidates, Space
from robustkit.attacks.engine.scheduler import Steps
from robustkit.attacks.resources import Resources
from robustkit.text import Text


@dataclass
class Union(Space):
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
