"""Greedy search with word ranking."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from robustkit.attacks.constraints import Cap, SentenceSimilarity
from robustkit.attacks.engine import Resources, Scored, Search, Steps, best_of
from robustkit.attacks.engine.referee import Referee, in_chunks
from robustkit.attacks.goals import Predict
from robustkit.attacks.searches.steps import ByGradient, Ranking, best_first, rank_by_weight
from robustkit.attacks.spaces.base import of_kinds
from robustkit.attacks.spaces.typos import EveryTypo, Site, splice
from robustkit.models.base import Ability
from robustkit.models.logits import Array
from robustkit.text import Edit, Variant
from robustkit.text.words import Word, graphemes

_NEEDS = frozenset({Ability.SCORES, Ability.GRADIENTS})


def deepfool(logits: Array, head: Array, rivals: NDArray[np.bool_]) -> Array:
    """Return the direction of DeepFool's step to the nearest rival class, as logit weights.

    The sentence vector v is the input of the last linear layer, `head` [class, width]. On a linear
    layer DeepFool ends after one step, along n = (W_k - W_a) / |W_k - W_a|. So a candidate's
    projection (v' - v) . n equals (z' - z) . weights, which needs only its logits z'.
    """
    own = int(np.where(rivals, -np.inf, logits).argmax())
    norms = np.maximum(np.linalg.norm(head - head[own], axis=1), 1e-12)
    rival = int(np.where(rivals, (logits[own] - logits) / norms, np.inf).argmin())
    weights = np.zeros(len(logits))
    weights[rival], weights[own] = 1 / norms[rival], -1 / norms[rival]
    return weights


@dataclass
class Geometry(Search):
    """Visits words by gradient norm, and keeps the swap that best nears the closest boundary."""

    visits: Cap

    IDENTITY = "Geometry(visits={visits})"
    needs = _NEEDS

    def prepare(self, resources: Resources) -> None:
        self._head = resources.model.head()

    def run(self, referee: Referee) -> Steps[None]:
        assert isinstance(referee.goal, Predict)
        current = referee.start
        order = rank_by_weight((yield from ByGradient().weigh(referee)))
        for position in order[: int(self.visits.limit(len(referee.text.words)))]:
            direction = deepfool(current.outputs, self._head, referee.goal.wanted)
            current = yield from _furthest(
                referee, current, referee.candidates[position], direction
            )


@dataclass(frozen=True)
class LabelFreeGeometry(Search):
    """The Geometry Attack for an objective without a decision boundary.

    Each round recomputes the gradient. If a word has more than `candidates` candidates, that many
    are sampled.
    """

    rounds: int
    candidates: int

    IDENTITY = "LabelFreeGeometry(rounds={rounds}, candidates={candidates})"
    needs = _NEEDS

    def run(self, referee: Referee) -> Steps[None]:
        current, left = referee.start, set(referee.candidates)
        for _ in range(self.rounds):
            if not left or current.variant.size >= referee.max_edits:
                return
            weights = yield from ByGradient().weigh(referee, current.variant)
            position = rank_by_weight({position: weights[position] for position in left})[0]
            left.remove(position)
            (direction,) = referee.goal.gradient(current.outputs[None])
            edits = referee.candidates[position]
            edits = referee.rng.sample(edits, min(len(edits), self.candidates))
            current = yield from _furthest(referee, current, edits, direction)


def _furthest(
    referee: Referee, current: Scored, edits: list[Edit], direction: Array
) -> Steps[Scored]:
    """Return the swap with the largest positive projection on `direction`, or else `current`."""
    results = yield from referee.score(map(current.variant.edit, edits))
    direction = direction / max(float(np.linalg.norm(direction)), 1e-300)
    options = [current, *results]  # `current` projects to 0, and wins a tie
    projections = (float((option.outputs - current.outputs) @ direction) for option in options)
    return options[best_first(projections)[0]]


@dataclass(frozen=True)
class Charmer(Search):
    """A greedy search over character edits.

    Each round tests characters and gaps by putting a space there, tries every typo at the `sites`
    where the objective rises most, and keeps the best typo. Only the `words` most important words
    are tested. If they gain nothing, the next ones are. A word may get several typos.

    If `typos` is None, as under `--threat`, all candidates of those words are tried instead.
    """

    typos: EveryTypo | None
    words: int
    sites: int
    rounds: int

    IDENTITY = "Charmer(typos={typos}, words={words}, sites={sites}, rounds={rounds})"

    def on_threat(self, name: str) -> Search:
        return replace(self, typos=None)

    def run(self, referee: Referee) -> Steps[None]:
        current = referee.start
        for _ in range(self.rounds):
            words = yield from _by_importance(referee, current.variant)
            for first in range(0, len(words), self.words):
                results = yield from self._try(
                    referee, current.variant, words[first : first + self.words]
                )
                if results and best_of(results).beats(current):
                    current = best_of(results)
                    break
            else:
                return

    def _try(self, referee: Referee, current: Variant, words: list[Word]) -> Steps[list[Scored]]:
        if (typos := self.typos) is None:
            offered = (edit for edits in referee.candidates.values() for edit in edits)
            return (yield from referee.score(current.edit(e) for e in offered if e[:4] in words))
        now = {edit.span: edit.new for edit in current.edits}
        spelled = {word: now.get(word[:3], word.text) for word in words}

        def typed(word: Word, new: str) -> Variant:
            return current.edit(Edit.of(word, new, typos.kind))

        sites: list[tuple[Word, Site]] = []
        values: list[float] = []
        for word in words:
            units = graphemes(spelled[word])
            # A space at the edge of a word changes no token, so it would reveal nothing.
            inner = [s for s in typos.sites(spelled[word]) if s.removed or 0 < s.at < len(units)]
            probes = [typed(word, splice(units, *site, " ")) for site in inner]
            values += yield from referee.probe(probes)
            sites += [(word, site) for site in inner]
            if " " in typos.alphabet:  # then the probes are valid typos, and cost no new queries
                yield from referee.score(probes)
        results = []
        for index in best_first(values)[: self.sites]:
            word, site = sites[index]
            results += yield from referee.score(
                typed(word, new) for new in typos.at(spelled[word], site)
            )
        return results


def _by_importance(referee: Referee, current: Variant) -> Steps[list[Word]]:
    """Rank the words that the cap still allows editing, by masking each with the unknown token."""
    full = current.size >= referee.max_edits
    words = [
        referee.text.words[p] for p in referee.candidates if not full or p in current.positions
    ]
    masked = [current.edit(Edit.of(word, referee.unknown_token, "probe")) for word in words]
    values = yield from referee.probe(masked)
    return [words[index] for index in best_first(values)]


@dataclass(frozen=True)
class Greedy(Search):
    """Ranks the words once, then keeps each word's best candidate in turn if it helps.

    `passes` has one entry for each pass over the words, and a word may change again in a later
    pass. An entry of None tries all of a word's candidates. A number tries only that many: those
    that score best as single edits.

    `closest` is one of the recipe's similarity constraints. If it is set, candidates are tried a
    few at a time, in the space's order. Among the first ones that flip, the most similar is kept.
    """

    ranking: Ranking
    passes: tuple[int | None, ...] = (None,)
    closest: SentenceSimilarity | None = None

    IDENTITY = "Greedy(ranking={ranking}, passes={passes}, closest={closest})"

    @property
    def needs(self) -> frozenset[Ability]:
        return self.ranking.needs

    def on_threat(self, name: str) -> Search:
        return replace(self, closest=None)

    def run(self, referee: Referee) -> Steps[None]:
        current = referee.start
        order = rank_by_weight((yield from self.ranking.weigh(referee)))
        for shortlist in self.passes:
            for position in order:
                edits = yield from _best_alone(referee, referee.candidates[position], shortlist)
                results = yield from self._try(referee, list(map(current.variant.edit, edits)))
                if results and (best := best_of(results)).beats(current):
                    current = best

    def _try(self, referee: Referee, variants: list[Variant]) -> Steps[list[Scored]]:
        if self.closest is None:
            return (yield from referee.score(variants))
        results = []
        for part in in_chunks(variants):
            scored = yield from referee.score(part, stop=False)
            flips = [result.variant for result in scored if result.flipped]
            for index in best_first((yield from self.closest.measure(flips))):
                yield from referee.score([flips[index]])
            results += yield from referee.score(result.variant for result in scored)
        return results


def _best_alone(referee: Referee, edits: list[Edit], count: int | None) -> Steps[list[Edit]]:
    if count is None:
        return edits
    results = yield from referee.score(map(referee.start.variant.edit, edits))
    ranks = best_first(result.value for result in results)
    return [results[index].variant.edits[0] for index in ranks[:count]]


@dataclass(frozen=True)
class Stage:
    """A search that is limited to the edits of some `kinds`, or uses all edits if that is None."""

    search: Search
    kinds: tuple[str, ...] | None = None

    IDENTITY = "Stage(search={search}, kinds={kinds})"


@dataclass(frozen=True)
class Sequential(Search):
    """Runs its stages in order. A stage runs only if the earlier ones did not flip the row."""

    stages: Sequence[Stage]

    IDENTITY = "InTurn(stages={stages})"

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset().union(*(stage.search.needs for stage in self.stages))

    def prepare(self, resources: Resources) -> None:
        for stage in self.stages:
            stage.search.prepare(resources)

    def run(self, referee: Referee) -> Steps[None]:
        everything = referee.candidates
        for stage in self.stages:
            referee.candidates = of_kinds(everything, stage.kinds) if stage.kinds else everything
            if referee.candidates:
                yield from stage.search.run(referee)
