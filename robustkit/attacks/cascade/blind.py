"""The stages that need labels alone."""

from collections.abc import Sequence

import numpy as np

from robustkit.attacks import enumeration
from robustkit.attacks.cascade.pursuit import Pursuit
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.hard_label import random_variants
from robustkit.models.base import Array
from robustkit.text import Edit

_LEAST_DRAWS = 200  # a budget that covers fewer has cut the search short
_EDITS_PER_QUERY = 5000  # a text with more takes the place of several, which bounds a row's time
_SHARE = 0.9  # of the budget that is left; the rest is for shrinking a late flip


def draw(pursuit: Pursuit) -> Steps[None]:
    """Random texts with as many swaps as the cap allows, which are the likeliest to flip."""
    referee = pursuit.referee
    referee.enter("draws")
    count: float
    count = pursuit.size // 4 if pursuit.enumerable else max(_SHARE * referee.left, _LEAST_DRAWS)
    if pursuit.cap > _EDITS_PER_QUERY:
        count *= _EDITS_PER_QUERY / pursuit.cap
        referee.cut_short()
    yield from pursuit.score(random_variants(referee, int(count)))


def has_graded_scores(pursuit: Pursuit, trial_outputs: Sequence[Array]) -> Steps[bool]:
    """Scores that no edit moved show that the edits do nothing, unless they are only a label in
    disguise, with one value for each class. Other texts tell the two apart: those of the trial,
    those with a word hidden, and the row's own said twice."""
    referee, (text, *_) = pursuit.referee, pursuit.referee.text.fields
    twice = referee.start.variant.edit(Edit(0, len(text), len(text), "", f" {text}", "probe"))
    values = [referee.start.value, *pursuit.weights.values(), *(yield from referee.probe([twice]))]
    if trial_outputs:
        values += referee.goal.objective(np.array(trial_outputs)).tolist()
    distinct = {round(value, 4) for value in values}
    is_wanted = referee.goal.reached(np.eye(len(referee.start.outputs)))
    above = sum(value > 0 for value in distinct)
    return bool(above > is_wanted.sum() or len(distinct) - above > (~is_wanted).sum())


def try_all(pursuit: Pursuit) -> Steps[None]:
    referee = pursuit.referee
    referee.enter("enumeration")
    yield from pursuit.score(enumeration.every(referee.text, referee.candidates, pursuit.cap))
