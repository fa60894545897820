"""The stages of the cascade. `__init__.py` lists them in order, and says when each applies."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from robustkit.attacks.engine import Referee, Scored, best_of
from robustkit.attacks.engine.candidates import all_variants
from robustkit.attacks.engine.victim import GRADIENT_COST
from robustkit.attacks.scheduler import Service, Steps
from robustkit.attacks.searches.cascade.state import CascadeState, by_kind, one_of_each_kind
from robustkit.attacks.searches.cascade.windows import best_on_window
from robustkit.attacks.searches.steps import (
    ByUnknown,
    best_first,
    random_variants,
    rank_by_weight,
    scaled,
)
from robustkit.models.logits import Array
from robustkit.text import Edit, Variant
from robustkit.text.edits import Key

_LEAST_SAMPLES = 200  # a budget that covers fewer samples has cut the search short
_EDITS_PER_QUERY = 5000  # a text with more edits counts as several, which bounds a row's time
_SPOT_CHECK = 100  # texts
_SAMPLING_SHARE = 0.9  # of the remaining budget; the rest is kept for minimising a late flip


def sample_at_random(state: CascadeState) -> Steps[None]:
    """Try random texts with as many swaps as the cap allows, which are the likeliest to flip."""
    referee = state.referee
    referee.enter("draws")
    affordable = max(_SAMPLING_SHARE * referee.left, _LEAST_SAMPLES)
    count = state.size // 4 if state.enumerable else affordable
    if state.cap > _EDITS_PER_QUERY:
        count *= _EDITS_PER_QUERY / state.cap
        referee.cut_short()
    yield from state.score(random_variants(referee, int(count)))
    if not state.enumerable and state.lacks_signal:
        referee.cut_short()


def spot_check(state: CascadeState) -> Steps[None]:
    """Try a few random texts, because a black box's scores may change without leading to a flip."""
    referee = state.referee
    referee.enter("draws")
    if state.cap <= _EDITS_PER_QUERY:
        yield from state.score(random_variants(referee, int(min(_SPOT_CHECK, referee.left / 4))))


def enumerate_all(state: CascadeState) -> Steps[None]:
    """Try every allowed text."""
    referee = state.referee
    referee.enter("enumeration")
    yield from state.score(all_variants(referee.text, referee.candidates, state.cap))


_SWAPS, _PER_WORD = 6, 2  # scored in a round
_FIRST = 2  # of those are scored before the others, since they often flip
_EXTRA_ROUNDS = 4  # rounds beyond the edit cap, to revise early choices
_PATIENCE = 3  # rounds without a gain
# A bonus for a large change to a sensitive word, whose effect a first-order estimate misses.
_REACH = 0.1


def follow_gradient(state: CascadeState, patience: int = _PATIENCE) -> Steps[None]:
    assert state.guidance.embed is not None
    yield from _descend(state, state.guidance.embed, patience)
    yield from state.check_best()


def _descend(
    state: CascadeState, embed: Service[tuple[str, ...], Array], patience: int
) -> Steps[None]:
    """Rank all swaps by their first-order gain at the best text so far, and score the top few."""
    referee, candidates = state.referee, state.referee.candidates
    tables = yield from embed.ask(
        [(e[0].old, *(edit.new for edit in e)) for e in candidates.values()]
    )
    moves = {p: table[1:] - table[0] for p, table in zip(candidates, tables, strict=True)}
    useless: set[Edit] = set()
    for _ in range(state.cap + _EXTRA_ROUNDS):
        if not state.reserve_queries(GRADIENT_COST):
            return
        referee.enter("gradient")
        current = state.best
        by_word = yield from referee.gradient(current.variant)
        weights = {position: float(np.abs(by_word[position]).sum()) for position in candidates}
        if not any(weights.values()):
            return
        state.weights = state.weights or scaled(weights)
        gains = {
            edit: gain
            for position, edits in candidates.items()
            for edit, gain in zip(
                edits, estimated_gains(moves[position], by_word[position]), strict=True
            )
        }
        for _ in range(patience):
            useless |= yield from try_favoured(state, current, gains, useless, _SWAPS)
            if state.best is not current:
                break
        else:
            return


def estimated_gains(moves: Array, token_gradients: Array) -> list[float]:
    """Estimate each swap's gain.

    A word's embedding is the mean of its tokens' embeddings, so their gradients are summed.
    """
    word_gradient = token_gradients.sum(axis=0)
    return list(
        moves @ word_gradient
        + _REACH * np.linalg.norm(moves, axis=1) * np.linalg.norm(word_gradient)
    )


def _favoured(
    state: CascadeState, current: Variant, gains: dict[Edit, float], useless: set[Edit]
) -> Iterator[tuple[Variant, Edit]]:
    """Yield untried texts that are one swap away, best estimated gain first.

    At the edit cap, a swap of another word replaces the weakest existing swap.
    """
    made = {state.places[edit]: edit for edit in current.edits}
    weakest = min(current.edits, key=gains.__getitem__) if current.size == state.cap else None
    options = [(e, made.get(state.places[e], weakest)) for e in gains if e not in useless]
    net = (gains[edit] - (gains[old] if old else 0) for edit, old in options)
    taken: Counter[int] = Counter()
    for edit, old in (options[index] for index in rank_by_weight(scaled(dict(enumerate(net))))):
        if taken[state.places[edit]] < _PER_WORD:
            variant = (current.without(old) if old else current).edit(edit)
            if variant.key not in state.seen and not state.referee.doubts(variant):
                taken[state.places[edit]] += 1
                yield variant, edit


def try_favoured(
    state: CascadeState, current: Scored, gains: dict[Edit, float], useless: set[Edit], count: int
) -> Steps[set[Edit]]:
    """Score the best swaps by estimate, then combine those that helped. Return the others."""
    chosen = dict(islice(_favoured(state, current.variant, gains, useless), count))
    results = yield from state.score(list(chosen)[:_FIRST])
    results += yield from state.score(list(chosen)[_FIRST:])
    helped = [result for result in results if result.beats(current)]
    together, combined = best_of([current, *helped]).variant, []
    for index in best_first(result.value for result in helped):
        edit = chosen[helped[index].variant]
        if state.places[edit] not in together.positions and together.size < state.cap:
            combined.append(together := together.edit(edit))
    yield from state.score(combined)
    return set(chosen.values()) - {chosen[result.variant] for result in helped}


# With more words, one query each would leave none of the default budget for swaps.
_MANY_WORDS = 900
_RANKING_SHARE = 0.9  # the share of the remaining budget that ranking may take
_PASSAGES, _KEPT = 40, 8
_RANKED = 100  # words
_IN_FULL = 3  # words whose disguises are all tried, to learn which styles get through


def first_greedy(state: CascadeState) -> Steps[None]:
    yield from greedy(state, from_original=state.disguises and not state.is_long)
    yield from state.check_best()


def greedy(state: CascadeState, from_original: bool = False) -> Steps[None]:
    """Try each word's swaps, most important word first, and keep the best swap if it helps.

    It builds on the best text so far, or else `from_original`. At the edit cap, the swap that
    gained least is removed to make room.
    """
    referee = state.referee
    start = referee.start if from_original else state.best
    referee.enter("greedy")
    words = len(referee.candidates)
    # Measuring a word's importance is worth a query only if it saves trying several candidates.
    if not state.weights and len(state.places) > 2 * words and state.reserve_queries(words):
        too_many = words >= max(_RANKING_SHARE * referee.left, _MANY_WORDS)
        state.weights = yield from (_by_passage if too_many else ByUnknown().weigh)(referee)
    order = rank_by_weight(state.weights or dict.fromkeys(referee.candidates, 0.0))
    if state.disguises:
        yield from _visit(state, start, _by_style(state, order))
        yield from _visit(state, start, _while_affordable(state, order))
    else:
        yield from _visit(state, start, (referee.candidates[position] for position in order))


def _visit(state: CascadeState, current: Scored, words: Iterable[list[Edit]]) -> Steps[None]:
    """Improve a text, given the swaps to try for one word after another."""
    kept: dict[Edit, float] = {}
    for swaps in filter(None, words):
        base, variant = current, current.variant
        own = [edit for edit in variant.edits if state.places[edit] == state.places[swaps[0]]]
        if own or variant.size == state.cap:
            for edit in own or variant.edits:
                if edit not in kept:
                    kept[edit] = current.value - (yield from _without(state, current, edit)).value
            base = yield from _without(
                state, current, min(own or variant.edits, key=kept.__getitem__)
            )
        if state.is_long:
            swaps = yield from best_on_window(state, base.variant, swaps)
        results = yield from state.swap(base, swaps)
        if (best := best_of([base, *results])).beats(current):
            kept |= dict.fromkeys(
                {*best.variant.edits} - {*base.variant.edits}, best.value - base.value
            )
            current = best


def _without(state: CascadeState, current: Scored, edit: Edit) -> Steps[Scored]:
    return best_of((yield from state.score([current.variant.without(edit)])) or [current])


def _by_style(state: CascadeState, order: list[int]) -> Iterator[list[Edit]]:
    """All disguises of the first words, then for each kind the style that did best on those."""
    first = [state.candidates[position] for position in order[:_IN_FULL]]
    yield from first
    examples = {}
    for kind, edits in by_kind(chain.from_iterable(first)).items():
        examples[kind] = state.by_gain(edits[::-1])[0]
    for position in order[_IN_FULL:]:
        yield one_of_each_kind(state.candidates[position], examples)


def _while_affordable(state: CascadeState, order: list[int]) -> Iterator[list[Edit]]:
    """All disguises of each word, for as many words as half of the remaining budget covers."""
    spare = min(state.referee.left, state.size) / 2
    for position in order:
        if state.referee.left - len(state.candidates[position]) < spare:
            return
        yield state.candidates[position]


def _by_passage(referee: Referee) -> Steps[dict[int, float]]:
    """Find the most important words of a long row, and return their weights.

    This masks one passage at a time, keeps the passages that matter most, and splits those again.
    The other words are never tried, so the search counts as cut short.
    """
    referee.cut_short()
    positions = list(referee.candidates)
    while True:
        size = 1 if len(positions) <= _RANKED else -(-len(positions) // _PASSAGES)
        passages = [positions[at : at + size] for at in range(0, len(positions), size)]
        values = yield from referee.probe([_masked(referee, each) for each in passages])
        if size == 1:
            return dict(zip(positions, values, strict=True))
        kept = best_first(values)[:_KEPT]
        positions = [position for index in sorted(kept) for position in passages[index]]


def _masked(referee: Referee, positions: list[int]) -> Variant:
    words = (referee.text.words[position] for position in positions)
    return referee.start.variant.edit(*(Edit.of(w, referee.unknown_token, "probe") for w in words))


_WIDTH, _SHORTLIST = 3, 8
# The share of the way to a flip within which a wider beam always follows the first, and the others.
_CLOSE, _ALMOST = 1 / 3, 0.1
_ROUNDS = 4  # further rounds like the last, within which a flip must be in sight


def beams(state: CascadeState) -> Steps[None]:
    """Run a narrow beam, then wider ones for as long as the budget covers them. The best single
    swap is often not the best one to build on.

    Unless it is thorough, it also ends when a round's gain is small beside the way left to go.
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
        in_sight = max(within, _ROUNDS * (state.progress - before))
        if not state.is_thorough and 1 - state.progress > in_sight:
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
        beam = varied(list(found.values()), width)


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
    free.sort(key=state.reading_order.__getitem__)
    return state.by_gain(free)[:count]


def varied(results: list[Scored], width: int) -> list[Scored]:
    """Keep the best `width` results, preferring the best one for each set of edited words."""
    ranked = [results[i] for i in best_first(r.value for r in results)]
    leaders = {r.variant.positions: r.variant for r in reversed(ranked)}
    return sorted(ranked, key=lambda r: r.variant is not leaders[r.variant.positions])[:width]
