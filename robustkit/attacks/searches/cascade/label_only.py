"""The stages that need only labels: random sampling and exhaustive enumeration."""

from collections.abc import Sequence

import numpy as np

from robustkit.attacks.engine.candidates import all_variants
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.hard_label import random_variants
from robustkit.models.logits import Array

_LEAST_SAMPLES = 200  # a budget that covers fewer samples has cut the search short
_EDITS_PER_QUERY = 5000  # a text with more edits counts as several, which bounds a row's time
_SPOT_CHECK = 100  # texts
_BANDS = 11  # the number of values that scores rounded to tenths can take
_SHARE = 0.9  # of the remaining budget; the rest is kept for minimising a late flip


def sample_at_random(state: CascadeState) -> Steps[None]:
    """Try random texts with as many swaps as the cap allows, which are the likeliest to flip."""
    referee = state.referee
    referee.enter("draws")
    count: float
    count = state.size // 4 if state.enumerable else max(_SHARE * referee.left, _LEAST_SAMPLES)
    if state.cap > _EDITS_PER_QUERY:
        count *= _EDITS_PER_QUERY / state.cap
        referee.cut_short()
    yield from state.score(random_variants(referee, int(count)))


def spot_check(state: CascadeState) -> Steps[None]:
    """Try a few random texts, because a black box's scores may change without leading to a flip."""
    referee = state.referee
    referee.enter("draws")
    if state.cap <= _EDITS_PER_QUERY:
        yield from state.score(random_variants(referee, int(min(_SPOT_CHECK, referee.left / 4))))


def has_graded_scores(state: CascadeState, trial_outputs: Sequence[Array]) -> bool:
    """Whether the model's scores take more than a few distinct values.

    Coarse scores hide the effect of most edits, just as labels do. The values are counted over the
    row's scored texts, its texts with one word masked, and the trial texts.
    """
    values = [*(result.value for result in state.seen.values()), *state.weights.values()]
    if trial_outputs:
        values += state.referee.goal.objective(np.array(trial_outputs)).tolist()
    return len({round(value, 4) for value in values}) > _BANDS


def enumerate_all(state: CascadeState) -> Steps[None]:
    """Try every allowed text."""
    referee = state.referee
    referee.enter("enumeration")
    yield from state.score(all_variants(referee.text, referee.candidates, state.cap))
