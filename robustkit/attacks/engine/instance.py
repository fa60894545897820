"""What the referee is given for one attack on one row, and what it returns."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from robustkit.attacks.constraints import NO_CAP, Cap, Constraint
from robustkit.attacks.engine.flip_confirmation import ExactAnswers
from robustkit.attacks.engine.scored import Scored
from robustkit.attacks.goals import Goal
from robustkit.attacks.judge import Judge
from robustkit.attacks.spaces.base import Space
from robustkit.runs.attack.records import Attempt
from robustkit.text import Text
from robustkit.text.words import Fields


@dataclass(frozen=True)
class Limits:
    """What the user allows on every row, on top of a recipe's own limits."""

    budget: int | None = None
    cap: Cap = NO_CAP
    field: int | None = None
    """The one field of a pair that may be edited."""


@dataclass(frozen=True)
class AttackInstance:
    """One row under attack. All recipes of a run share it."""

    text: Text
    goal: Goal
    answers: ExactAnswers
    limits: Limits
    visible: tuple[int, ...]
    """How many characters of each field the model reads."""
    judge: Judge | None = None
    provable: bool = True
    visible_of: Callable[[Fields], tuple[int, ...]] | None = None
    """For a truncated row, gives `visible` for any edited text."""

    @cached_property
    def positions(self) -> list[int]:
        """The words of the fields that may be edited. Caps and edit rates refer to these."""
        field = self.limits.field
        return [p for p, word in enumerate(self.text.words) if field in (None, word.field)]


class SearchRules(NamedTuple):
    """What the referee holds a search to. `Recipe` and `Search` describe the fields."""

    attack: str
    space: Space | None
    constraints: Sequence[Constraint]
    cap: Cap
    budget: int | None
    swaps: Collection[str]
    own_edits: bool
    by_member: bool
    by_margin: bool
    minimal: bool
    merges: bool


class SearchResult(NamedTuple):
    """`best` is the confirmed flip, or else the allowed variant that came nearest to one."""

    attempt: Attempt
    best: Scored
