"""The third stage, a beam search: the best single swap is often not the best one to build on."""

from itertools import islice

from robustkit.attacks.engine.scored import Scored
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.rankings import rank_by_weight
from robustkit.text import Edit
from robustkit.text.edits import Key

_WIDTH, _SHORTLIST = 3, 8
# The share of the way to a flip within which a wider beam always follows the first, and the others.
_CLOSE, _ALMOST = 1 / 3, 0.1
_ROUNDS = 4  # further rounds like the last, within which a flip must be in sight


def beams(state: CascadeState, thorough: bool) -> Steps[None]:
    """Run a narrow beam, then wider ones for as long as the budget covers them.

    Unless it is `thorough`, it also ends when a round's gain is small beside the way left to go.
    """
    referee = state.referee
    referee.enter("beam")
    width, shortlist, within = _WIDTH, _SHORTLIST, _CLOSE
    while True:
        before = state.progress
        yield from _beam(state, width, shortlist)
        yield from _refine(state)
        width, shortlist = width + (width + 1) // 2, min(2 * shortlist, len(state.places))
        cost = width * shortlist * max(state.cap - 1, 1)
        if state.enumerable or cost > min(referee.left, state.size):
            return
        if not thorough and 1 - state.progress > max(within, _ROUNDS * (state.progress - before)):
            return
        within = _ALMOST


def narrow_beam(state: CascadeState, refine: bool = True) -> Steps[None]:
    """Run only the narrowest beam, then refine its best text if asked."""
    state.referee.enter("beam")
    yield from _beam(state, _WIDTH, _SHORTLIST)
    if refine:
        yield from _refine(state)


def _beam(state: CascadeState, width: int, shortlist: int) -> Steps[None]:
    beam = [state.referee.start]
    for _ in range(state.cap):
        found: dict[Key, Scored] = {}
        for member in beam:
            count = shortlist * (width if len(beam) == 1 else 1)
            results = yield from state.swap(member, _promising(state, member, count))
            found |= {result.variant.key: result for result in results}
        beam = _varied(list(found.values()), width)


def _refine(state: CascadeState) -> Steps[None]:
    """Remove one swap from the best text and try all others in its place, until none helps."""
    done = set()
    while edit := next((e for e in state.best.variant.edits if e not in done), None):
        if state.referee.left <= len(state.places):
            return
        before = state.best
        for base in (yield from state.score([before.variant.without(edit)])):
            yield from state.swap(base, _promising(state, base, len(state.places)))
        done |= {edit} | (set(state.best.variant.edits) - set(before.variant.edits))


def _promising(state: CascadeState, base: Scored, count: int) -> list[Edit]:
    """Return the best swaps of unedited words, ranked by their gain when they were last tried.

    Untried swaps tie and are taken in reading order, so only the first `count` of them need
    ranking.
    """
    edited, places, gains = base.variant.positions, state.places, state.gains
    untried = (edit for edit, p in places.items() if p not in edited and edit not in gains)
    free = [edit for edit in gains if edit in places and places[edit] not in edited]
    free += islice(untried, count)
    free.sort(key=lambda edit: (places[edit], state.candidates[places[edit]].index(edit)))
    ranks = rank_by_weight({index: gains.get(edit, 0.0) for index, edit in enumerate(free)})
    return [free[index] for index in ranks[:count]]


def _varied(results: list[Scored], width: int) -> list[Scored]:
    """Keep the best `width` results, preferring the best one for each set of edited words."""
    ranked = [results[i] for i in rank_by_weight(dict(enumerate(r.value for r in results)))]
    leaders = {r.variant.positions: r.variant for r in reversed(ranked)}
    return sorted(ranked, key=lambda r: r.variant is not leaders[r.variant.positions])[:width]
