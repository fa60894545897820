"""The model as the engine sees it, and one row's account with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from robustkit.attacks.goals import Goal
from robustkit.attacks.scheduler import Service, Steps
from robustkit.models.base import Array, Model, PieceValues, Scorer
from robustkit.models.tokens import similar_lengths
from robustkit.text import Fields

if TYPE_CHECKING:
    from torch import Tensor

GRADIENT_COST = 3
"""In queries: a forward pass, and a backward one of twice its cost."""

_GRADIENT_CHARACTERS = 3000


@dataclass(frozen=True)
class Victim:
    """`search` may be off by `slack`; `exact` is the ordinary forward pass. They may be one."""

    search: Service[Fields, Array]
    exact: Service[Fields, Array]
    gradients: Service[tuple[Fields, Goal], PieceValues]
    slack: float = 0.0
    unknown_token: str = Model.unknown_token

    @classmethod
    def of(cls, model: Model, scorer: Scorer) -> "Victim":
        exact: Service[Fields, Array] = Service(model.logits)
        search = exact if scorer.logits == model.logits else Service(scorer.logits)
        gradients = Service(partial(_gradients, model), remember=False)
        return cls(search, exact, gradients, scorer.slack, model.unknown_token)


def _gradients(model: Model, requests: Sequence[tuple[Fields, Goal]]) -> list[PieceValues]:
    """On a CPU, in groups of like length and bounded size: a backward pass holds much memory."""
    if model.device != "cpu":
        return _group_gradients(model, requests)
    found: dict[int, PieceValues] = {}
    for group in similar_lengths([text for text, _ in requests], _GRADIENT_CHARACTERS):
        values = _group_gradients(model, [requests[row] for row in group])
        found.update(zip(group, values, strict=True))
    return [found[row] for row in range(len(requests))]


def _group_gradients(model: Model, requests: Sequence[tuple[Fields, Goal]]) -> list[PieceValues]:
    def objective(outputs: "Tensor") -> "Tensor":
        """Linear in the outputs, with each goal's slope, so that goals need no torch."""
        now = outputs.detach().cpu().double().numpy()
        slopes = [goal.gradient(row[None])[0] for (_, goal), row in zip(requests, now, strict=True)]
        return (outputs * outputs.new_tensor(np.array(slopes))).sum(dim=1)

    return model.gradients([text for text, _ in requests], objective)


@dataclass
class Account:
    """The texts scored for one row. Its attacks share them, so none is scored or counted twice."""

    victim: Victim
    _searched: dict[Fields, Array] = field(default_factory=dict)
    _confirmed: dict[Fields, Array] = field(default_factory=dict)
    _gradients: dict[Fields, PieceValues] = field(default_factory=dict)

    @property
    def queries(self) -> int:
        return len(self._searched) + GRADIENT_COST * len(self._gradients)

    def open(self, original: Fields) -> Steps[Array]:
        """The original's exact outputs, which are the row's first query."""
        self._searched[original] = yield from self.confirm(original)
        return self._searched[original]

    def score(self, texts: Sequence[Fields]) -> Steps[list[Array]]:
        fresh = [text for text in texts if text not in self._searched]
        self._searched.update(zip(fresh, (yield from self.victim.search.ask(fresh)), strict=True))
        return [self._searched[text] for text in texts]

    def gradient(self, text: Fields, goal: Goal) -> Steps[PieceValues]:
        if text not in self._gradients:
            (self._gradients[text],) = yield from self.victim.gradients.ask([(text, goal)])
        return self._gradients[text]

    def confirm(self, text: Fields) -> Steps[Array]:
        if self.victim.search is self.victim.exact and text in self._searched:
            return self._searched[text]
        if text not in self._confirmed:
            (self._confirmed[text],) = yield from self.victim.exact.ask([text])
        return self._confirmed[text]
