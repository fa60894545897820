"""The base class of searches."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.parts import Part, Resources
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.spaces.base import of_kinds
from robustkit.core.errors import InputError
from robustkit.models.base import Ability


class Search(Part, ABC):
    """Decides which edited texts to try next. It asks the referee, and never grades itself."""

    own_edits: ClassVar[bool] = False
    """Whether it makes edits that are not among the referee's candidates."""
    by_member: ClassVar[bool] = False
    """Whether it asks the referee for the candidates of a union's members, one at a time. Its
    recipe's budget then holds for each member."""
    by_margin: ClassVar[bool] = False
    """Whether it follows the margin between classes in place of their log-odds."""
    needs_judge: ClassVar[bool] = False
    """Whether its edits are valid only where the judge accepts them."""
    minimal: ClassVar[bool] = False
    """Whether the referee checks at the end that the flip needs each of its edits."""
    merges: ClassVar[bool] = False
    """Whether the referee offers only one of a word's candidates that the model reads alike."""

    @property
    def needs(self) -> frozenset[Ability]:
        """The abilities that the model must offer. The default is scores."""
        return frozenset({Ability.SCORES})

    def on_threat(self, name: str) -> "Search":
        """The same search for a threat's candidates, without the recipe's space and constraints."""
        if self.own_edits:
            raise InputError(
                f"{name} makes its own edits, so it takes no --threat or --synonyms. Give it a run "
                "of its own."
            )
        return self

    @abstractmethod
    def run(self, referee: Referee) -> Steps[None]:
        """Search one row. This is a generator, which calls the referee with `yield from`.

        Args:
            referee: Offers the candidates and scores variants. It ends the search at a confirmed
                flip, or when the budget runs out.
        """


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
            referee.candidates = of_kinds(everything, stage.kinds) if stage.kinds else everything
            if referee.candidates:
                yield from stage.search.run(referee)
