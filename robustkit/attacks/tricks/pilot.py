"""Learning, on a few rows, which tricks work on a model.

The rows follow from their texts alone, and nothing more is learned afterwards. So no row's outcome
depends on the order of the rows.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice

from robustkit.attacks.engine import Referee, Search, Steps
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.tricks.base import Trick
from robustkit.attacks.tricks.search import Tricks
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import Row
from robustkit.runs.attack.records import AttackRow, Pilot
from robustkit.text.words import Fields

PILOT_ROWS = 8
_FIRST_ROWS, _KEPT = 2, 0.2
_LOOKED_AT = 2000  # rows, for those that the model gets right
_SHORT = 2000  # characters; longer rows come last, since they cost more
_SIMPLEST = 4  # tricks that every row gets, beside the best of each kind
_SURE, _HOPELESS = 3.0, 30.0  # log-odds; a flip or a miss by more than this counts no more


@dataclass
class _Trial(Search):
    """Scores as many of the tricks as the budget covers, and confirms none."""

    search: Tricks
    tricks: list[Trick] = field(repr=False)
    values: dict[Fields, dict[Trick, float]] = field(default_factory=dict, repr=False)

    IDENTITY = "Trial(search={search})"

    def run(self, referee: Referee) -> Steps[None]:
        tricks = self.tricks[: int(min(referee.left, len(self.tricks)))]
        variants = dict(zip(tricks, self.search.variants(referee, tricks), strict=True))
        allowed = yield from referee.allowed(variants.values())
        values = yield from referee.probe(allowed)
        found = dict(zip((variant.key for variant in allowed), values, strict=True))
        own = {trick: found[v.key] for trick, v in variants.items() if v.key in found}
        self.values[referee.text.fields] = own

    def flips(self, trick: Trick) -> int:
        return sum(row.get(trick, 0) > 0 for row in self.values.values())

    def ranked(self) -> list[Trick]:
        """The best first. Rounding keeps the noise of a batch's arithmetic from choosing."""

        def margin(trick: Trick) -> float:
            values = (row.get(trick, -_HOPELESS) for row in self.values.values())
            return round(math.fsum(min(max(value, -_HOPELESS), _SURE) for value in values), 2)

        return sorted(self.tricks, key=lambda t: (-self.flips(t), -margin(t), t.effort))

    def simplest(self) -> list[Trick]:
        """Of the tricks that flip most rows, a few of different kinds that take least effort."""
        counted, first = filter(self.search.is_counted, self.ranked()), dict[str, Trick]()
        for trick in sorted(counted, key=lambda t: (-self.flips(t), t.effort)):
            first.setdefault(trick.kind, trick)
        return list(first.values())[:_SIMPLEST]

    def best(self, share: float) -> list[Trick]:
        """The simplest tricks that work, and the best share of each kind, but at least one."""
        ranked, kept = self.ranked(), set(self.simplest())
        for kind in {trick.kind for trick in ranked}:
            own = [trick for trick in ranked if trick.kind == kind]
            kept.update(own[: 1 + int(share * len(own))])
        return [trick for trick in ranked if trick in kept]


_Attack = Callable[[Recipe, Sequence[Row]], Iterator[AttackRow]]
"""Runs a recipe on some rows, as the run itself will."""


def has_pilot(recipes: Iterable[Recipe]) -> list[str]:
    """The names of the attacks that begin with a pilot."""
    return [recipe.name for recipe in recipes if isinstance(recipe.search, Tricks)]


def piloted(
    recipe: Recipe, saved: dict[str, Pilot], rows: Iterable[Row], attack: _Attack
) -> Recipe:
    """A recipe that has a pilot, ready to run. If `saved` lacks that, it is run and added."""
    search = copy(recipe.search)
    assert isinstance(search, Tricks)
    if recipe.name not in saved:
        saved[recipe.name] = _run(recipe, search, rows, attack)
    search.pilot = saved[recipe.name]
    return replace(recipe, search=search)


def _run(recipe: Recipe, search: Tricks, rows: Iterable[Row], attack: _Attack) -> Pilot:
    """The first rows get every trick, and the others only the better ones."""
    distinct = {row.fields: row for row in rows}
    first = heapq.nsmallest(
        _LOOKED_AT, distinct, key=lambda text: (sum(map(len, text)) > _SHORT, fingerprint(text))
    )
    trial = _Trial(search, list(search.tricks.values()))
    waiting, queries = map(distinct.__getitem__, first), 0
    for wanted, share in ((_FIRST_ROWS, _KEPT), (PILOT_ROWS, 0)):
        while taken := list(islice(waiting, wanted - len(trial.values))):
            queries += sum(row.queries for row in attack(replace(recipe, search=trial), taken))
        trial.tricks = trial.best(share)
    in_order = sorted(trial.tricks, key=lambda trick: (not search.is_counted(trick), trick.effort))
    return Pilot(
        rows=tuple(distinct[text].index for text in first if text in trial.values),
        queries=queries,
        kinds=tuple(dict.fromkeys(trick.kind for trick in trial.tricks)),
        tricks=tuple(trick.name for trick in in_order),
    )
