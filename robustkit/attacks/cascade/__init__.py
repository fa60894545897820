"""The search of `standard`: stages of rising cost, each on the rows that are still standing."""

from robustkit.attacks.cascade.beam import beams
from robustkit.attacks.cascade.blind import draw, try_all
from robustkit.attacks.cascade.gradient import follow_gradient
from robustkit.attacks.cascade.greedy import greedy
from robustkit.attacks.cascade.pursuit import Pursuit
from robustkit.attacks.parts import Search
from robustkit.attacks.referee import Referee
from robustkit.attacks.resources import Resources
from robustkit.attacks.scheduler import Steps
from robustkit.models.base import Ability

_FEW = 16  # texts: a set so small costs less to try than to rank


class Cascade(Search):
    """It uses whatever the model offers, down to labels alone."""

    def __init__(self, prove: bool = True) -> None:
        self._prove = prove

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS})

    def prepare(self, resources: Resources) -> None:
        abilities = resources.model.abilities
        self._scores = Ability.SCORES in abilities
        self._embed = resources.word_embeddings() if Ability.GRADIENTS in abilities else None

    def run(self, referee: Referee) -> Steps[None]:
        pursuit = Pursuit(referee)
        if pursuit.enumerable and self._prove:
            referee.aim_for_proof()
        if pursuit.size > _FEW or not pursuit.enumerable:
            if self._embed:
                yield from follow_gradient(pursuit, self._embed)
            if self._scores:
                yield from greedy(pursuit)
            if pursuit.has_slope:
                yield from beams(pursuit)
            else:
                yield from draw(pursuit)
        if pursuit.enumerable:
            yield from try_all(pursuit)
