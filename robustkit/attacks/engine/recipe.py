"""What the engine runs: a search, and the recipe that gives it edits and limits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar

from robustkit.attacks.base import NO_CAP, Cap, Constraint, Part, Space
from robustkit.attacks.engine.referee import AttackInstance, Referee, SearchResult, SearchRules
from robustkit.attacks.identity import identity
from robustkit.attacks.resources import Resources
from robustkit.attacks.steps import Steps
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
class Recipe:
    """An attack. Its goal comes from the run, so every recipe can also be targeted."""

    name: str
    """What records, reports and `--attack` call it."""
    space: Space | None
    """Where candidate edits come from. With None, the search makes its own or needs a threat."""
    search: Search
    """Chooses the edits to try."""
    constraints: Sequence[Constraint] = ()
    """What an edited text must satisfy to count."""
    cap: Cap = NO_CAP
    """How many words may change. By default there is no limit."""
    budget: int | None = None
    """The queries that it may spend on a row, unless `--budget` says otherwise."""

    @property
    def swaps(self) -> frozenset[str]:
        """The kinds of edit that the judge reads."""
        return self.search.swaps if self.space is None else self.space.swaps

    def prepare(self, resources: Resources) -> None:
        """Let each part load what it needs."""
        for part in filter(None, (self.space, *self.constraints, self.search)):
            part.prepare(resources)

    def run(self, instance: AttackInstance, rng: Random) -> Steps[SearchResult]:
        """Attack one row, under a new referee."""
        search = self.search
        rules = SearchRules(
            attack=self.name,
            space=self.space,
            constraints=self.constraints,
            cap=self.cap,
            budget=self.budget,
            swaps=self.swaps,
            own_edits=search.own_edits,
            by_member=search.by_member,
            by_margin=search.by_margin,
        )
        return Referee(instance, rules, rng).run_search(search.run)

    def edit_set(self, cap: Cap = NO_CAP) -> str:
        """Describes the texts that the recipe allows, under a further cap."""
        caps = sorted(map(identity, {self.cap, cap} - {NO_CAP}))
        return ", ".join([*map(identity, [self.space or self.search, *self.constraints]), *caps])

    def identity(self) -> str:
        """Describes the search and the texts that it may try."""
        return f"{identity(self.search)} over {self.edit_set()}"
