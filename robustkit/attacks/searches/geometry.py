"""The Geometry Attack's search (Meng and Wattenhofer, 2020; Meng et al., 2022)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robustkit.attacks.constraints import Cap
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scored import Scored
from robustkit.attacks.goals import Predict
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.resources import Resources
from robustkit.attacks.searches.base import Search
from robustkit.attacks.searches.rankings import ByGradient, rank_by_weight
from robustkit.models.base import Ability
from robustkit.models.logits import Array
from robustkit.text import Edit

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

    @property
    def needs(self) -> frozenset[Ability]:
        return _NEEDS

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

    @property
    def needs(self) -> frozenset[Ability]:
        return _NEEDS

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
    return options[rank_by_weight(dict(enumerate(projections)))[0]]
