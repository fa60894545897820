"""Searches made of other searches."""

from dataclasses import dataclass

from robustkit.attacks.parts import Search
from robustkit.attacks.referee import Referee
from robustkit.attacks.resources import Resources
from robustkit.attacks.scheduler import Steps
from robustkit.models.base import Ability


@dataclass(frozen=True)
class HoldingBack(Search):
    """Run `first` without the edits of one kind and, if the row still stands, `then` with all."""

    kind: str
    first: Search
    then: Search

    @property
    def needs(self) -> frozenset[Ability]:
        return self.first.needs | self.then.needs

    def prepare(self, resources: Resources) -> None:
        self.first.prepare(resources)
        self.then.prepare(resources)

    def run(self, referee: Referee) -> Steps[None]:
        everything = referee.candidates
        referee.candidates = {
            position: kept
            for position, edits in everything.items()
            if (kept := [edit for edit in edits if edit.kind != self.kind])
        }
        yield from self.first.run(referee)
        referee.candidates = everything
        yield from self.then.run(referee)
