"""The third stage: keep several texts, as the best swap is often not the best to add to."""

from itertools import islice

from robustkit.attacks.engine.verification import Scored
from robustkit.attacks.searches.cascade.state import Pursuit
from robustkit.attacks.searches.rankings import heaviest_first
from robustkit.attacks.steps import Steps
from robustkit.text import Edit
from robustkit.text.edits import Key

_WIDTH, _SHORTLIST = 3, 8


def beams(pursuit: Pursuit) -> Steps[None]:
    """A narrow beam, then wider ones for as long as the budget covers them."""
    referee = pursuit.referee
    referee.enter("beam")
    width, shortlist = _WIDTH, _SHORTLIST
    while True:
        yield from _beam(pursuit, width, shortlist)
        yield from _mend(pursuit)
        width, shortlist = width + (width + 1) // 2, min(2 * shortlist, len(pursuit.places))
        cost = width * shortlist * max(pursuit.cap - 1, 1)
        if pursuit.enumerable or cost > min(referee.left, pursuit.size):
            return


def narrow_beam(pursuit: Pursuit) -> Steps[None]:
    pursuit.referee.enter("beam")
    yield from _beam(pursuit, _WIDTH, _SHORTLIST)
    yield from _mend(pursuit)


def _beam(pursuit: Pursuit, width: int, shortlist: int) -> Steps[None]:
    beam = [pursuit.referee.start]
    for _ in range(pursuit.cap):
        found: dict[Key, Scored] = {}
        for member in beam:
            count = shortlist * (width if len(beam) == 1 else 1)
            results = yield from pursuit.swap(member, _promising(pursuit, member, count))
            found |= {result.variant.key: result for result in results}
        beam = _varied(list(found.values()), width)


def _mend(pursuit: Pursuit) -> Steps[None]:
    """Take one swap out of the best text and try all others in its place, until none helps."""
    done = set()
    while edit := next((e for e in pursuit.best.variant.edits if e not in done), None):
        if pursuit.referee.left <= len(pursuit.places):
            return
        before = pursuit.best
        for base in (yield from pursuit.score([before.variant.without(edit)])):
            yield from pursuit.swap(base, _promising(pursuit, base, len(pursuit.places)))
        done |= {edit} | (set(pursuit.best.variant.edits) - set(before.variant.edits))


def _promising(pursuit: Pursuit, base: Scored, count: int) -> list[Edit]:
    """The best swaps of words that are still unedited, by what each gained when it was last tried.
    Untried swaps tie in reading order, so only the first of them need ranking."""
    edited, places, gains = base.variant.positions, pursuit.places, pursuit.gains
    untried = (edit for edit, p in places.items() if p not in edited and edit not in gains)
    free = [edit for edit in gains if edit in places and places[edit] not in edited]
    free += islice(untried, count)
    free.sort(key=lambda edit: (places[edit], pursuit.candidates[places[edit]].index(edit)))
    ranks = heaviest_first({index: gains.get(edit, 0.0) for index, edit in enumerate(free)})
    return [free[index] for index in ranks[:count]]


def _varied(results: list[Scored], width: int) -> list[Scored]:
    """The best, with those first that edit other words than any better one does."""
    ranked = [results[i] for i in heaviest_first(dict(enumerate(r.value for r in results)))]
    leaders = {r.variant.positions: r.variant for r in reversed(ranked)}
    return sorted(ranked, key=lambda r: r.variant is not leaders[r.variant.positions])[:width]
