"""A word's nearest neighbours among word vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from robustkit.attacks.base import Candidates, Space
from robustkit.attacks.engine.scheduler import Steps
from robustkit.attacks.resources import Resources
from robustkit.attacks.spaces.synonyms import swaps
from robustkit.text import Text


@dataclass
class Neighbours(Space):
    """The nearest `count` words, of those with at least this cosine."""

    count: int
    cosine: float = 0.0
    vectors: str | None = field(default=None, init=False)

    swaps = frozenset({"neighbour"})
    IDENTITY = "Neighbours(count={count}, cosine={cosine}, vectors={vectors})"

    def prepare(self, resources: Resources) -> None:
        self.vectors, self._neighbours = resources.neighbourhood()

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        found = yield from self._neighbours.ask([text.words[p].text.lower() for p in positions])
        return {
            position: swaps(
                text.words[position],
                (word for word, cosine in nearest[: self.count] if cosine >= self.cosine),
                "neighbour",
            )
            for position, nearest in zip(positions, found, strict=True)
        }
