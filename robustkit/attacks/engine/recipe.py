"""What the engine runs: a search, and the recipe that gives it edits and limits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from robustkit.attacks.identity import identity
from robustkit.attacks.resources import Resources
from robustkit.attacks.steps import Steps
from robustkit.core.errors import InputError
from robustkit.models.base import Ability

if TYPE_CHECKING:
    from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.base import NO_CAP, Cap, Constraint, Part, Space


class Search(Part, ABC):
    """Decides what to try next. It never touches a model and never grades itself."""

    own_edits: ClassVar[bool] = False
    """Whether it makes edits that are not among the referee's candidates."""
    by_member: ClassVar[bool] = False
    """Whether it asks the referee for the candidates of a union's members, one at a time. Its
    recipe's budget then holds for each member."""
    by_margin: ClassVar[bool] = False
    """Whether it follows the margin between classes in place of their log-odds."""

    @property
    def needs(self) -> frozenset[Ability]:
        """What the model must offer."""
        return frozenset({Ability.SCORES})

    def on_threat(self, name: str) -> Search:
        """The same search on a threat's candidates, without the recipe's space and rules."""
        if self.own_edits:
            raise InputError(
                f"{name} brings its own edits, so it takes no --threat or --synonyms. Run it apart."
            )
        return self

    @abstractmethod
    def run(self, referee: Referee) -> Steps[None]:
        """Try variants through the referee, which ends the search at a flip or at the budget."""


@dataclass(frozen=True)
class Recipe:
    """An attack. Its goal comes from the run, so every recipe can be targeted.

    `space` is None for a search that brings its own edits. `--budget` replaces `budget`.
    """

    name: str
    space: Space | None
    search: Search
    constraints: Sequence[Constraint] = ()
    cap: Cap = NO_CAP
    budget: int | None = None

    @property
    def swaps(self) -> frozenset[str]:
        """The kinds of edit that the judge reads."""
        return self.search.swaps if self.space is None else self.space.swaps

    def prepare(self, resources: Resources) -> None:
        for part in filter(None, (self.space, *self.constraints, self.search)):
            part.prepare(resources)

    def edit_set(self, cap: Cap = NO_CAP) -> str:
        """Describes the texts that the recipe allows, under a further cap."""
        caps = sorted(map(identity, {self.cap, cap} - {NO_CAP}))
        return ", ".join([*map(identity, [self.space or self.search, *self.constraints]), *caps])

    def identity(self) -> str:
        """Describes the search and the texts that it may try."""
        return f"{identity(self.search)} over {self.edit_set()}"
