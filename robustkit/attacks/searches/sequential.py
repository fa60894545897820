"""Searches made of other searches."""

from collections.abc import Sequence
from dataclasses import dataclass

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.resources import Resources
from robustkit.attacks.searches.base import Search
from robustkit.models.base import Ability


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
            search, kinds = stage.search, stage.kinds
            referee.candidates = {
                position: kept
                for position, edits in everything.items()
                if (kept := [edit for edit in edits if kinds is None or edit.kind in kinds])
            }
            if referee.candidates:
                yield from search.run(referee)
