"""The model under attack, as services that the scheduler calls in batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from robustkit.attacks.goals import Goal
from robustkit.attacks.model_requests import Service
from robustkit.core.errors import RobustkitError
from robustkit.models import stochastic
from robustkit.models.base import Ability, Model
from robustkit.models.batching import similar_lengths
from robustkit.models.capacity import batch_scale
from robustkit.models.consistency import agree, answers_alone, disagreement
from robustkit.models.logits import Array
from robustkit.models.outputs import Gradients, Scorer, TokenValues, WordReader
from robustkit.models.traits import Traits
from robustkit.text.words import Fields

if TYPE_CHECKING:
    from torch import Tensor

_GRADIENT_CHARACTERS = 3000
_PRECISE_SLACK = 0.01  # ten times the error that the trial allows a float32 pass
_WIDEST = 2  # times the slack
_RECHECKS = 3
_SERVED_BATCH = 4096  # texts
_RESAMPLES = 32  # enough to tell a stochastic model from a misread one

Scores = Service[Fields, Array]


class StochasticModelDetected(BaseException):
    """The model changed its answer for a text. This ends every row and not just one, so it is not
    an Exception."""


@dataclass(frozen=True)
class Victim:
    """The services through which the engine asks the model. Several may be the same one."""

    search: Scores
    """Fast scores, which may be off by `slack`."""
    precise: Scores
    """Scores in full precision, on which a proof may rest."""
    exact: Scores
    """The ordinary forward pass. A stochastic model gives fresh samples, [sample, class]."""
    gradients: Service[tuple[Fields, Goal], TokenValues]
    slack: float = 0.0
    sampler: stochastic.Sampler | None = None
    """Set for a stochastic model alone."""
    unknown_token: str = Traits.unknown_token
    repeated_answers: Scores | None = None
    """Repeated answers from a black box that seemed deterministic. Its noise may show only near
    the decision boundary."""
    own_answer: Service[tuple[Fields, tuple[float, ...]], Array] | None = None
    """Puts a flip, with the logits that were found for it, to the user's own object."""
    deciding: Scores | None = None
    """The answers of the user's own object, if the search runs on a fast pass."""
    word_reader: Callable[[], WordReader | None] = lambda: None
    single_answer: Scores | None = None
    """One fresh answer of a stochastic model, which is what its users get. A smoothed model gives
    them its vote instead, and has none."""

    @classmethod
    def of(cls, model: Model, scorer: Scorer, full: Callable[[], Scorer] | None = None) -> "Victim":
        """`full` makes a scorer in full precision, when a proof first needs one."""
        ordinary = scorer.ordinary or scorer.logits == model.logits
        order = tuple if scorer.shares_prefixes else None
        size = _batch_size(model)
        search: Scores = Service(scorer.logits, True, order, size, scorer.prefetch)
        exact: Scores = search if ordinary else Service(model.logits)
        precise = search if scorer.exact else exact
        if full and not scorer.exact:
            made = cache(full)
            precise = Service(lambda texts: made().logits(texts), order=order)
        deciding = exact if scorer.confirms_in_batches else Service(partial(map, model.own_answer))
        again = None
        if ordinary and Ability.GRADIENTS not in model.abilities:
            recheck = partial(stochastic.Sampler(model).sample, count=_RECHECKS)
            again = Service(recheck, remember=False, batch_size=size)
        return cls(
            search,
            precise,
            exact,
            Service(partial(_gradients, model, scorer.gradients), remember=False),
            scorer.slack,
            unknown_token=model.traits.unknown_token,
            repeated_answers=again,
            own_answer=Service(partial(_own_answers, model), remember=False),
            deciding=None if ordinary else deciding,
            word_reader=cache(model.word_reader),
        )

    @classmethod
    def stochastic(cls, model: Model) -> "Victim":
        sampler = stochastic.sampler_for(model)
        search = Service(sampler.search, remember=False, batch_size=_batch_size(model))
        exact = Service(partial(sampler.sample, count=sampler.round), remember=False)
        gradients = Service(partial(_gradients, model, None), remember=False)
        once = Service(model.logits, remember=False, batch_size=_batch_size(model))
        return cls(
            search,
            search,
            exact,
            gradients,
            sampler=sampler,
            unknown_token=model.traits.unknown_token,
            single_answer=None if sampler.fixed_noise else once,
        )

    @classmethod
    def for_training(cls, model: Model, scorer: Scorer) -> "Victim":
        """Training keeps no verdict, so one precision serves every purpose."""
        scores: Scores = Service(scorer.logits)
        gradients = Service(partial(_gradients, model, scorer.gradients), remember=False)
        return cls(scores, scores, scores, gradients, unknown_token=model.traits.unknown_token)

    @property
    def widest_error(self) -> float:
        """How far a gap between logits is off in the `search` scores, in all but freak cases."""
        return max(_PRECISE_SLACK, _WIDEST * self.slack)

    def error(self, precise: bool) -> float:
        """How far a gap between logits may be off in the `search` or the `precise` scores."""
        return min(self.slack, _PRECISE_SLACK) if precise else self.slack


def _batch_size(model: Model) -> int | None:
    """A server gets all that is waiting at once, so that no connection stands idle."""
    return _SERVED_BATCH if model.traits.is_served else None


def _own_answers(model: Model, flips: Sequence[tuple[Fields, tuple[float, ...]]]) -> list[Array]:
    """If the user's object answers otherwise than the adapter did, no verdict on the row can be
    trusted, so the row ends in error."""
    answers = answers_alone(model, [text for text, _ in flips])
    for (text, found), theirs in zip(flips, answers, strict=True):
        if not agree(ours := np.array(found), theirs, model.traits.tolerance):
            if stochastic.samples_differ(
                np.stack([theirs, *answers_alone(model, [text] * _RESAMPLES)])
            ):
                raise StochasticModelDetected
            raise RobustkitError(disagreement(model, text, ours, theirs))
    return answers


def _gradients(
    model: Model, packed: Gradients | None, requests: Sequence[tuple[Fields, Goal]]
) -> list[TokenValues]:
    """A backward pass holds much memory, so it takes small groups of similar length."""
    take, texts = packed or model.gradients, [text for text, _ in requests]
    found: dict[int, TokenValues] = {}
    for group in similar_lengths(
        texts, _GRADIENT_CHARACTERS, not packed, batch_scale(model.device)
    ):
        values = _group_gradients(take, [requests[row] for row in group])
        found.update(zip(group, values, strict=True))
    return [found[row] for row in range(len(requests))]


def _group_gradients(take: Gradients, requests: Sequence[tuple[Fields, Goal]]) -> list[TokenValues]:
    def objective(outputs: "Tensor") -> "Tensor":
        """A linear stand-in with each goal's slope, so that goals can be written without torch."""
        now = outputs.detach().cpu().double().numpy()
        slopes = [goal.gradient(row[None])[0] for (_, goal), row in zip(requests, now, strict=True)]
        return (outputs * outputs.new_tensor(np.array(slopes))).sum(dim=1)

    found = take([text for text, _ in requests], objective)
    return [TokenValues(spans, values.nan_to_num(0, 0, 0)) for spans, values in found]
