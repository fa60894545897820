"""SemAttack's search (Wang et al., 2022): descend in embedding space, project onto candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from robustkit.attacks.engine import Referee, Resources, Scored, Search, Steps
from robustkit.attacks.searches.steps import minimize_flip, rank_by_weight
from robustkit.models.base import Ability
from robustkit.models.logits import Array
from robustkit.text import Edit, Variant

Anchor = Literal["projected", "original"]

_CLIP = 0.5  # the largest gradient norm
# The typical size of a coordinate in BERT's word embeddings, for which the paper's learning rate
# was set.
_BERT_SCALE = 0.04
Choice = tuple[int, ...]
"""For each word, a row of its table: 0 for the original word, or else one of its candidates."""


class CandidateEmbeddings:
    """A table [1 + candidate, width] for each word: its own embedding, then its candidates'."""

    def __init__(
        self, start: Variant, candidates: Sequence[list[Edit]], tables: list[Array]
    ) -> None:
        self._start, self._candidates, self._tables = start, candidates, tables
        self._lengths = [(table**2).sum(axis=1) for table in tables]

    def embeddings(self, choice: Choice) -> Array:
        return np.stack([table[row] for table, row in zip(self._tables, choice, strict=True)])

    def variant(self, choice: Choice) -> Variant:
        chosen = zip(self._candidates, choice, strict=True)
        return self._start.edit(*(edits[row - 1] for edits, row in chosen if row))

    def project(self, points: Array) -> Choice:
        """Project each word's point onto the nearest row of its own table, by L2 distance."""
        return tuple(int(self._distances(word, p).argmin()) for word, p in enumerate(points))

    def within(self, cap: float, choice: Choice, ascent: Array) -> Choice:
        """Enforce the edit cap by keeping only the swaps that gain most along `ascent`."""
        moves = self.embeddings(choice) - self.embeddings((0,) * len(choice))
        gains = (moves * ascent).sum(axis=1)
        gains /= np.abs(gains).max() or 1.0
        order = rank_by_weight({word: gains[word] for word, row in enumerate(choice) if row})
        kept = set(order[: int(min(cap, len(order)))])
        return tuple(row if word in kept else 0 for word, row in enumerate(choice))

    def runners_up(self, choice: Choice, points: Array) -> Iterator[tuple[int, Choice]]:
        """Yield each swapped word, with the choice that uses its next nearest candidate instead."""
        for word in np.flatnonzero(choice).tolist():
            distances = self._distances(word, points[word])
            distances[[0, choice[word]]] = np.inf
            if np.isfinite(distances.min()):
                yield word, (*choice[:word], int(distances.argmin()), *choice[word + 1 :])

    def exclude(self, word: int, row: int) -> None:
        """Exclude a candidate from later projections."""
        self._lengths[word][row] = np.inf

    def _distances(self, word: int, point: Array) -> Array:
        """Return squared distances minus the point's squared norm, which is equal for all rows."""
        return np.asarray(self._lengths[word] - 2 * self._tables[word] @ point)


class Adam:
    """Kingma and Ba (2015), with the usual constants."""

    def __init__(self, shape: tuple[int, ...], rate: float) -> None:
        self.mean, self._square = np.zeros(shape), np.zeros(shape)
        self._rate, self._steps = rate, 0

    def step(self, gradient: Array) -> Array:
        """Return the update that descends the gradient."""
        self._steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self._square += 0.001 * (gradient**2 - self._square)
        spread = np.sqrt(self._square / (1 - 0.999**self._steps)) + 1e-8
        return np.asarray(-self._rate * self.mean / (1 - 0.9**self._steps) / spread)


@dataclass
class EmbeddingDescent(Search):
    """Minimises |ê - e|² + weight · max(-objective, 0) over a shift δ of the word embeddings e.

    Each step projects `anchor` + δ onto the candidates, which gives ê and a text. The gradient at
    that text is applied to δ, straight through the projection. The search gives up after `steps`
    steps, or after `texts` distinct texts, because each new text costs a gradient.
    """

    steps: int = 100
    texts: int = 10
    rate: float = 0.1
    weight: float = 1e4
    anchor: Anchor = "projected"
    early_stop: bool = True

    IDENTITY = (
        "EmbeddingDescent(steps={steps}, texts={texts}, rate={rate}, weight={weight}, "
        "anchor={anchor}, early_stop={early_stop})"
    )
    needs = frozenset({Ability.SCORES, Ability.GRADIENTS})

    def prepare(self, resources: Resources) -> None:
        self._embed = resources.word_embeddings()

    def run(self, referee: Referee) -> Steps[None]:
        candidates = list(referee.candidates.values())
        words = [(edits[0].old, *(edit.new for edit in edits)) for edits in candidates]
        tables = CandidateEmbeddings(
            referee.start.variant, candidates, (yield from self._embed.ask(words))
        )
        if flips := (yield from self._descend(referee, tables)):
            smallest = yield from minimize_flip(referee, min(flips, key=lambda flip: flip.size))
            yield from referee.score([smallest])

    def _descend(self, referee: Referee, tables: CandidateEmbeddings) -> Steps[list[Variant]]:
        choice: Choice = (0,) * len(referee.candidates)
        original = tables.embeddings(choice)
        scale = float(np.sqrt((original**2).mean()))
        adam = Adam(original.shape, self.rate * scale / _BERT_SCALE)
        shift = np.zeros_like(original)
        # A text that a constraint refuses has no result, so only the distance term moves δ there.
        seen: dict[Choice, Scored | None] = {choice: referee.start}
        flips = []
        for _ in range(self.steps):
            projected = tables.embeddings(choice)
            ascent = yield from _gradient(referee, seen[choice])
            gradient = 2 * (projected - original) - self.weight * ascent
            shift += adam.step(gradient * min(1, _CLIP / (np.linalg.norm(gradient) + 1e-12)))

            points = (projected if self.anchor == "projected" else original) + shift
            choice = tables.within(referee.max_edits, tables.project(points), -adam.mean)
            if choice in seen:
                results = yield from _try_runners_up(referee, tables, choice, seen[choice], points)
            else:
                results = yield from referee.score([tables.variant(choice)], stop=False)
                seen[choice] = results[0] if results else None
            flips += [result.variant for result in results if result.flipped]
            if (flips and self.early_stop) or len(seen) > self.texts:
                break
        return flips


def _gradient(referee: Referee, at: Scored | None) -> Steps[Array | float]:
    """Return the objective's gradient at each word, or 0 where the hinge loss is inactive.

    A word's embedding is the mean of its tokens' embeddings, so their gradients are summed.
    """
    if at is None or at.flipped:
        return 0.0
    by_word = yield from referee.gradient(at.variant)
    return np.stack([by_word[position].sum(axis=0) for position in referee.candidates])


def _try_runners_up(
    referee: Referee,
    tables: CandidateEmbeddings,
    choice: Choice,
    current: Scored | None,
    points: Array,
) -> Steps[list[Scored]]:
    """Compare each swap with its runner-up in the text, and exclude the worse of the two.

    This runs when the descent returns to a text that it has seen. It has then stalled, because the
    gradient cannot distinguish candidates that are close together.
    """
    if current is None or current.flipped:
        return []
    rivals = [(w, c[w], tables.variant(c)) for w, c in tables.runners_up(choice, points)]
    results = yield from referee.score((variant for _, _, variant in rivals), stop=False)
    better = {result.variant.key for result in results if result.beats(current)}
    for word, row, variant in rivals:
        tables.exclude(word, choice[word] if variant.key in better else row)
    return results
