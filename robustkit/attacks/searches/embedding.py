"""SemAttack's search (Wang et al., 2022): descend in embedding space, project onto candidates."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from robustkit.attacks.parts import Search
from robustkit.attacks.referee import Referee, Scored
from robustkit.attacks.resources import Resources
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.rankings import heaviest_first
from robustkit.attacks.searches.shrinking import restore
from robustkit.models.base import Ability, Array

Anchor = Literal["projected", "original"]

_CLIP = 0.5  # of the gradient's norm
_BERT_SCALE = 0.04  # a coordinate of BERT's word embeddings, to which the paper's rate belongs


def project(tables: list[Array], points: Array) -> list[int]:
    """For each point, the nearest row of its own table, in L2."""
    return [
        int(((table - p) ** 2).sum(axis=1).argmin())
        for table, p in zip(tables, points, strict=True)
    ]


class Adam:
    """Kingma and Ba (2015), with the usual constants."""

    def __init__(self, shape: tuple[int, ...], rate: float) -> None:
        self.mean, self._square = np.zeros(shape), np.zeros(shape)
        self._rate, self._steps = rate, 0

    def step(self, gradient: Array) -> Array:
        """The change that descends the gradient."""
        self._steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self._square += 0.001 * (gradient**2 - self._square)
        spread = np.sqrt(self._square / (1 - 0.999**self._steps)) + 1e-8
        return np.asarray(-self._rate * self.mean / (1 - 0.9**self._steps) / spread)


@dataclass
class EmbeddingDescent(Search):
    """Minimise |ê - e|² + weight · max(-objective, 0) over a shift δ of the words' embeddings e.

    Each step projects `anchor` + δ onto the candidates, which gives ê and a text. The gradient at
    that text is applied to δ, straight through the projection. A step that lands on a text seen
    before costs nothing, and the search gives up after `texts` new ones.
    """

    steps: int = 100
    texts: int = 20
    rate: float = 0.1
    weight: float = 1e4
    anchor: Anchor = "projected"
    early_stop: bool = True

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.SCORES, Ability.GRADIENTS})

    def prepare(self, resources: Resources) -> None:
        self._embed = resources.word_embeddings()

    def run(self, referee: Referee) -> Steps[None]:
        flips = yield from self._descend(referee)
        if flips:
            smallest = yield from restore(referee, min(flips, key=lambda f: f.variant.size).variant)
            yield from referee.score([smallest])

    def _descend(self, referee: Referee) -> Steps[list[Scored]]:
        offers = list(referee.candidates.values())
        tables = yield from self._tables(referee)
        original = np.stack([table[0] for table in tables])
        scale = float(np.sqrt((original**2).mean()))
        adam = Adam(original.shape, self.rate * scale / _BERT_SCALE)
        shift, projected = np.zeros_like(original), original
        variant, seen, flips = referee.start.variant, set(), []
        result: Scored | None = referee.start
        for _ in range(self.steps):
            gradient = 2 * (projected - original)
            if result is not None and not result.flipped:
                by_word = yield from referee.gradient(variant)
                gradient -= self.weight * np.stack(
                    [by_word[p].sum(axis=0) for p in referee.candidates]
                )
            shift += adam.step(gradient * min(1, _CLIP / (np.linalg.norm(gradient) + 1e-12)))

            anchor = projected if self.anchor == "projected" else original
            rows = _within_cap(
                project(tables, anchor + shift), tables, -adam.mean, referee.max_edits
            )
            projected = np.stack([table[row] for table, row in zip(tables, rows, strict=True)])
            edits = (offer[row - 1] for offer, row in zip(offers, rows, strict=True) if row)
            variant = referee.start.variant.edit(*edits)
            if not variant.edits:
                result = referee.start
                continue
            # A text that a rule refuses has no result, so the distance alone pulls it back.
            result = next(iter((yield from referee.score([variant], stop=False))), None)
            seen.add(variant.fields)
            if result is not None and result.flipped:
                flips.append(result)
            if (flips and self.early_stop) or len(seen) >= self.texts:
                break
        return flips

    def _tables(self, referee: Referee) -> Steps[list[Array]]:
        """For each word, [1 + candidate, width]: its own embedding, then its candidates'."""
        spellings = [
            [referee.text.words[position].text, *(edit.new for edit in edits)]
            for position, edits in referee.candidates.items()
        ]
        rows = iter((yield from self._embed.ask([tuple(each) for each in spellings])))
        return [next(rows) for _ in spellings]


def _within_cap(rows: list[int], tables: list[Array], ascent: Array, cap: float) -> list[int]:
    """Past the cap, only the swaps that gain most along the running gradient stay."""
    gains = {
        i: float((tables[i][row] - tables[i][0]) @ ascent[i]) for i, row in enumerate(rows) if row
    }
    if len(gains) <= cap:
        return rows
    largest = max(map(abs, gains.values())) or 1.0
    kept = heaviest_first({i: gain / largest for i, gain in gains.items()})[: int(cap)]
    return [row if i in kept else 0 for i, row in enumerate(rows)]
