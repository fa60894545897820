"""The first stage: score only the swaps that the gradient favours."""

import os
from collections import Counter
from collections.abc import Iterator

import numpy as np

from robustkit.attacks.cascade.pursuit import Pursuit
from robustkit.attacks.findings import Scored, best_of
from robustkit.attacks.scheduler import Service, Steps
from robustkit.attacks.searches.rankings import heaviest_first
from robustkit.attacks.victim import GRADIENT_COST
from robustkit.models.base import Array
from robustkit.text import Edit, Variant

_SWAPS = int(os.environ.get("SWAPS", 8))  # scored in a round
_PER_WORD = int(os.environ.get("PER", 3))
_EXTRA_ROUNDS = int(os.environ.get("EXTRA", 2))  # past the cap, to mend early choices
_MIX = float(os.environ.get("MIX", 0))


def follow_gradient(pursuit: Pursuit, embed: Service[tuple[str, ...], Array]) -> Steps[None]:
    """Each round ranks all swaps by their first-order gain at the best text so far, scores the
    first few, and then those that helped, together."""
    referee = pursuit.referee
    if not pursuit.affords(GRADIENT_COST):
        return
    referee.enter("gradient")
    offers = referee.candidates
    tables = yield from embed.ask([(e[0].old, *(edit.new for edit in e)) for e in offers.values()])
    moves = {p: table[1:] - table[0] for p, table in zip(offers, tables, strict=True)}
    current = None
    for _ in range(pursuit.cap + _EXTRA_ROUNDS):
        if current is not pursuit.best:
            if current and not pursuit.affords(GRADIENT_COST):
                return
            current = pursuit.best
            by_word = yield from referee.gradient(current.variant)
            pulls = {p: by_word[p].sum(axis=0) for p in offers}
            if not any(pull.any() for pull in pulls.values()):
                return
            pursuit.weights = pursuit.weights or _scaled(
                {p: float(np.abs(by_word[p]).sum()) for p in offers}
            )
            gains = {
                edit: float(gain)
                for p, edits in offers.items()
                for edit, gain in zip(
                    edits,
                    moves[p] @ pulls[p]
                    + _MIX * np.linalg.norm(moves[p], axis=1) * np.linalg.norm(pulls[p]),
                    strict=True,
                )
            }
        yield from _round(pursuit, current, gains)


def _round(pursuit: Pursuit, current: Scored, gains: dict[Edit, float]) -> Steps[None]:
    chosen = dict(_favoured(pursuit, current.variant, gains))
    results = yield from pursuit.score(chosen)
    helped = [result for result in results if result.beats(current)]
    together = best_of([current, *helped]).variant
    leaps = []
    for index in heaviest_first({index: result.value for index, result in enumerate(helped)}):
        edit = chosen[helped[index].variant]
        if pursuit.places[edit] not in together.positions and together.size < pursuit.cap:
            leaps.append(together := together.edit(edit))
    yield from pursuit.score(leaps)


def _favoured(
    pursuit: Pursuit, current: Variant, gains: dict[Edit, float]
) -> Iterator[tuple[Variant, Edit]]:
    """New texts one swap away. At the cap, a swap elsewhere takes the place of the weakest."""
    made = {pursuit.places[edit]: edit for edit in current.edits}
    weakest = min(current.edits, key=gains.__getitem__) if current.size == pursuit.cap else None
    replaced = {edit: made.get(pursuit.places[edit], weakest) for edit in gains}
    edits = list(gains)
    net = {i: gains[e] - (gains[old] if (old := replaced[e]) else 0) for i, e in enumerate(edits)}
    taken: Counter[int] = Counter()
    for edit in (edits[index] for index in heaviest_first(_scaled(net))):
        if taken.total() == _SWAPS:
            return
        if taken[pursuit.places[edit]] < _PER_WORD:
            variant = (current.without(old) if (old := replaced[edit]) else current).edit(edit)
            if variant.fields not in pursuit.seen and not pursuit.referee.doubts(variant):
                taken[pursuit.places[edit]] += 1
                yield variant, edit


def _scaled(values: dict[int, float]) -> dict[int, float]:
    """To at most 1, so that ties do not depend on the gradient's scale."""
    largest = max(map(abs, values.values())) or 1.0
    return {key: value / largest for key, value in values.items()}
