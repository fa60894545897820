"""The model as the engine sees it, and one row's account with it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from robustkit.attacks.goals import Goal, Predict
from robustkit.attacks.steps import Service, Steps
from robustkit.core.errors import RobustkitError
from robustkit.models import stochastic
from robustkit.models.base import Ability, Gradients, Model, Scorer, TokenValues
from robustkit.models.batching import similar_lengths
from robustkit.models.consistency import agree, disagreement
from robustkit.models.logits import Array
from robustkit.models.wrappers.smoothing.model import count_votes
from robustkit.text import Fields

if TYPE_CHECKING:
    from torch import Tensor

GRADIENT_COST = 3
"""In queries: a forward pass, and a backward one of twice its cost."""

_GRADIENT_CHARACTERS = 3000
_PRECISE_SLACK = 0.01  # ten times the error that the trial allows a float32 pass
_RECHECKS = 3
_REDRAWS = 32  # that tell a random model from a misread one

Scores = Service[Fields, Array]


class StochasticModelDetected(BaseException):
    """The model changed its answer. Not an Exception, as it ends every row and not just one."""


@dataclass(frozen=True)
class Victim:
    """Three ways to score a text, which may be one: `search` may be off by `slack`, `precise` is
    in full precision, and `exact` is the ordinary forward pass.

    A random model has a `sampler`, and its `exact` gives a round of fresh draws, [draw, class].
    `again` does so for a black box that seemed steady, since noise may show only near the boundary.
    `own` puts a flip, with the logits that were found for it, to the user's own object.
    """

    search: Scores
    precise: Scores
    exact: Scores
    gradients: Service[tuple[Fields, Goal], TokenValues]
    slack: float = 0.0
    sampler: stochastic.Sampler | None = None
    unknown_token: str = Model.traits.unknown_token
    again: Scores | None = None
    own: Service[tuple[Fields, tuple[float, ...]], Array] | None = None

    @classmethod
    def of(cls, model: Model, scorer: Scorer, full: Callable[[], Scorer] | None = None) -> "Victim":
        """`full` makes a scorer in full precision, when a proof first needs one."""
        exact: Scores = Service(model.logits)
        search = exact if scorer.logits == model.logits else Service(scorer.logits)
        precise = search if scorer.exact else exact
        if full and not scorer.exact:
            made = cache(full)
            precise = Service(lambda texts: made().logits(texts))
        gradients = Service(partial(_gradients, model, scorer.gradients), remember=False)
        again = None
        if Ability.GRADIENTS not in model.abilities:
            again = Service(
                partial(stochastic.Sampler(model).draws, count=_RECHECKS), remember=False
            )
        own = Service(partial(_own_answers, model), remember=False)
        return cls(
            search,
            precise,
            exact,
            gradients,
            scorer.slack,
            None,
            model.traits.unknown_token,
            again,
            own,
        )

    @classmethod
    def stochastic(cls, model: Model) -> "Victim":
        sampler = stochastic.sampler_for(model)
        search = Service(sampler.search, remember=False)
        exact = Service(partial(sampler.draws, count=sampler.round), remember=False)
        gradients = Service(partial(_gradients, model, None), remember=False)
        return cls(search, search, exact, gradients, 0.0, sampler, model.traits.unknown_token)

    @classmethod
    def for_training(cls, model: Model, scorer: Scorer) -> "Victim":
        """For training, where no verdict is kept and so one arithmetic serves for all."""
        scores: Scores = Service(scorer.logits)
        gradients = Service(partial(_gradients, model, scorer.gradients), remember=False)
        return cls(scores, scores, scores, gradients, unknown_token=model.traits.unknown_token)

    def error(self, precise: bool) -> float:
        return min(self.slack, _PRECISE_SLACK) if precise else self.slack


def _own_answers(model: Model, flips: Sequence[tuple[Fields, tuple[float, ...]]]) -> list[Array]:
    """Where the model's own answer is far from the one that was read, no verdict on the row can
    be trusted, so it ends in error."""
    answers = []
    for text, found in flips:
        answers.append(theirs := model.own_answer(text))
        if not agree(ours := np.array(found), theirs, model.traits.tolerance):
            if stochastic.differ(
                np.stack([theirs, *(model.own_answer(text) for _ in range(_REDRAWS))])
            ):
                raise StochasticModelDetected
            raise RobustkitError(disagreement(model, text, ours, theirs))
    return answers


def _gradients(
    model: Model, packed: Gradients | None, requests: Sequence[tuple[Fields, Goal]]
) -> list[TokenValues]:
    """On a CPU, in groups of like length and bounded size: a backward pass holds much memory."""
    take = packed or model.gradients
    if model.device != "cpu":
        return _group_gradients(take, requests)
    found: dict[int, TokenValues] = {}
    for group in similar_lengths([t for t, _ in requests], _GRADIENT_CHARACTERS, not packed):
        values = _group_gradients(take, [requests[row] for row in group])
        found.update(zip(group, values, strict=True))
    return [found[row] for row in range(len(requests))]


def _group_gradients(take: Gradients, requests: Sequence[tuple[Fields, Goal]]) -> list[TokenValues]:
    def objective(outputs: "Tensor") -> "Tensor":
        """Linear in the outputs, with each goal's slope, so that goals need no torch."""
        now = outputs.detach().cpu().double().numpy()
        slopes = [goal.gradient(row[None])[0] for (_, goal), row in zip(requests, now, strict=True)]
        return (outputs * outputs.new_tensor(np.array(slopes))).sum(dim=1)

    found = take([text for text, _ in requests], objective)
    return [TokenValues(spans, values.nan_to_num(0, 0, 0)) for spans, values in found]


@dataclass
class QueryCounter:
    """The texts scored for one row. Its attacks share them, so none is scored or counted twice."""

    victim: Victim
    undecided: set[Fields] = field(default_factory=set)
    """The texts on which a random model's usual answer was too close to call."""
    _asked: set[Fields] = field(default_factory=set)
    _scores: defaultdict[Scores, dict[Fields, Array]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    _drawn: defaultdict[Fields, list[Array]] = field(default_factory=lambda: defaultdict(list))
    _gradients: dict[tuple[Fields, type[Goal]], TokenValues] = field(default_factory=dict)

    @property
    def queries(self) -> int:
        return len(self._asked) + GRADIENT_COST * len(self._gradients)

    @property
    def flat_gradient(self) -> bool:
        """Whether a gradient was zero, or not finite, at every piece."""
        return any(not values.any() for _, values in self._gradients.values())

    def open(self, original: Fields) -> Steps[Array]:
        """The original's exact outputs, which are the row's first query."""
        outputs, _ = yield from self.confirm(original)
        self._asked.add(original)
        if not (self.victim.sampler and self.victim.sampler.steady):
            for service in (self.victim.search, self.victim.precise):
                self._scores[service][original] = outputs
        return outputs

    def score(self, texts: Sequence[Fields], precise: bool = False) -> Steps[list[Array]]:
        service = self.victim.precise if precise else self.victim.search
        outputs = yield from self._ask(service, texts)
        self._asked.update(texts)
        return outputs

    def gradient(self, text: Fields, goal: Goal) -> Steps[TokenValues]:
        if (key := (text, type(goal))) not in self._gradients:
            (self._gradients[key],) = yield from self.victim.gradients.ask([(text, goal)])
        return self._gradients[key]

    def confirm(self, text: Fields, goal: Goal | None = None) -> Steps[tuple[Array, bool]]:
        """The exact outputs, and whether they meet the goal."""
        if self.victim.sampler:
            return (yield from self._redraw(self.victim.sampler, text, goal))
        (outputs,) = yield from self._ask(self.victim.exact, [text])
        holds = goal is not None and bool(goal.reached(outputs[None])[0])
        if holds and self.victim.again:
            (later,) = yield from self.victim.again.ask([text])
            if stochastic.differ(np.vstack([outputs, later])):
                raise StochasticModelDetected
        if holds and goal and self.victim.own:
            (outputs,) = yield from self.victim.own.ask([(text, tuple(outputs.tolist()))])
            holds = bool(goal.reached(outputs[None])[0])
        return outputs, holds

    def _redraw(
        self, sampler: stochastic.Sampler, text: Fields, goal: Goal | None
    ) -> Steps[tuple[Array, bool]]:
        """Fresh draws, since the search chose this text for its lucky ones. Once a row has an
        undecided text it cannot hold, so later ones get only enough draws to show a clear flip."""
        most = sampler.most // 8 if self.undecided else sampler.most
        rounds = self._drawn[text]
        while True:
            if rounds:
                drawn = np.concatenate(rounds)
                if isinstance(goal, Predict):
                    verdict = sampler.decide(drawn, goal.wanted)
                else:
                    verdict = False if stochastic.has_clear_winner(drawn) else None
                if verdict is not None or len(drawn) >= most:
                    break
            rounds += yield from self.victim.exact.ask([text])
        if verdict is None and goal is not None:
            self.undecided.add(text)
        return count_votes(drawn), bool(verdict)

    def _ask(self, service: Scores, texts: Sequence[Fields]) -> Steps[list[Array]]:
        known = self._scores[service]
        fresh = [text for text in texts if text not in known]
        known.update(zip(fresh, (yield from service.ask(fresh)), strict=True))
        return [known[text] for text in texts]
