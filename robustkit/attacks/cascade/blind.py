"""The stages that need labels alone."""

from robustkit.attacks import enumeration
from robustkit.attacks.cascade.pursuit import Pursuit
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.hard_label import random_variant

_LEAST_DRAWS = 200  # a budget that covers fewer has cut the search short
_SHARE = 0.9  # of the budget that is left; the rest is for shrinking a late flip


def draw(pursuit: Pursuit) -> Steps[None]:
    """Random texts with as many swaps as the cap allows, which are the likeliest to flip."""
    referee = pursuit.referee
    referee.enter("draws")
    count = pursuit.size // 4 if pursuit.enumerable else max(_SHARE * referee.left, _LEAST_DRAWS)
    yield from pursuit.score(random_variant(referee) for _ in range(int(count)))


def try_all(pursuit: Pursuit) -> Steps[None]:
    referee = pursuit.referee
    referee.enter("enumeration")
    yield from pursuit.score(enumeration.every(referee.text, referee.candidates, pursuit.cap))
