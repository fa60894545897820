"""The likeliest words over a text's letters: a noisy channel, decoded by a beam search.

One search undoes junk, look-alikes, splits, missing spaces, added letters and any mix of them. Any
word may be found among junk, but only a watched word may also be misspelled.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from math import inf
from operator import itemgetter
from typing import NamedTuple

from robustkit.shield.letters import STRAY, Cell, Gap, Glyph

_INSIDE = (0.0, 0.2, 0.5, 1.9, 0.6)  # the cost of each `Gap` inside a word
_BETWEEN = (1.2, 0.4, 0.5, 0.0, 0.3)  # and between two words
_UNLISTED, _UNLISTED_LETTER, _UNLISTED_GAP = 3.0, 1.2, 1.5
_REPEATED, _SWAPPED_PAIR, _MASKED, _LONE = 0.5, 1.8, 0.9, 2.0
_NO_VOWEL, _NO_TWIN, _NO_CONSONANT = 1.3, 0.8, 2.8
_LIKE_SOUND, _OTHER_LETTER, _AT_THE_START = 2.0, 3.0, 0.8
_LIKE_SOUNDS = ("aeiouy", "bp", "dt", "gkcq", "fvw", "szc", "mn", "jg")
_SOUNDS_LIKE = {a: "".join(own for own in _LIKE_SOUNDS if a in own) for a in "".join(_LIKE_SOUNDS)}
_BEAM, _MOST_STATES, _MOST_SPOTTED, _REMEMBERED_STATES = 5.2, 12, 7, 4000
_SHORTEST_CLIPPED = 4  # letters of a watched word that may lose its last

# A state is the start of a word. That of a watched word has a mark in front, and if two letters
# are being swapped, it ends with another mark and the letter that is owed.
_WATCHED, _OWED, _UNLISTED_WORD = "^", "<", "?"


class Found(NamedTuple):
    """A word, and the cells from `start` up to `end` that spell it."""

    start: int
    end: int
    word: str | None
    """None for what stays as it was typed, and empty for a stray letter."""
    cost: float = 0.0
    """Of the word and its spelling."""


_Words = tuple[Found, "_Words"] | None
"""The last word, and those before it."""


class Kept(NamedTuple):
    """A listed spelling or a number, from the cell `start` on."""

    start: int
    cost: float
    word: str | None


_Path = tuple[float, int]
"""The cost so far, and the first cell of the present word."""
_Moves = list[tuple[float, str]]
_PATH = itemgetter(1)


class WordSearch:
    """`words` and `watched` give the cost of each word."""

    def __init__(self, words: Mapping[str, float], watched: Mapping[str, float]) -> None:
        marked = {_WATCHED + word: cost for word, cost in watched.items()}
        # A state is charged at once for its cheapest word, so that states can be compared.
        self._least = {"": 0.0, _WATCHED: 0.0}
        self._ends: dict[str, tuple[float, str | None]] = {_UNLISTED_WORD: (0.0, None)}
        self._next: dict[str, list[str]] = {}
        for state, cost in sorted([*words.items(), *marked.items()], key=lambda item: item[1]):
            start = state
            while start not in self._least:
                self._least[start] = cost
                if state[0] == _WATCHED:
                    self._next.setdefault(start[:-1], []).append(start[-1])
                start = start[:-1]
            self._ends[state] = (cost - self._least[state], state.removeprefix(_WATCHED))
        for state, cost in marked.items():
            if len(state) > _SHORTEST_CLIPPED:
                clipped = cost + _missing(state) - self._least[state[:-1]]
                self._ends.setdefault(state[:-1], (clipped, state[1:]))
        self._skips = lru_cache(None)(self._find_skips)
        self._moves: Callable[[Glyph, Gap], dict[str, _Moves]] = lru_cache(400)(lambda *cell: {})

    def __call__(self, cells: Sequence[Cell], kept: Mapping[int, Kept]) -> list[Found]:
        """`kept` has the runs of cells that mean something as they are, by their ends."""
        gaps = [*(cell.gap for cell in cells), Gap.SPACE]
        bounds: list[tuple[float, _Words]] = [(0.0, None)]
        paths: dict[str, _Path] = {}
        for at, (glyph, gap, _, _) in enumerate(cells):
            cost, before = bounds[at]
            paths[""] = (cost, at)
            paths = self._advanced(paths, glyph, gap, _MOST_STATES)
            # A stray letter stands in for the space on either side of it.
            follows_stray = before is not None and before[0].word == ""
            is_repeated = follows_stray and not gap and cells[at - 1].glyph == glyph
            spared = _BETWEEN[gaps[at + 1]] + (0 if follows_stray or not at else _BETWEEN[gap])
            best = cost + min(glyph.as_junk, _REPEATED if is_repeated else inf) - spared
            if glyph.as_junk == STRAY and min(gap, gaps[at + 1]) >= Gap.SPACE:
                best += _LONE
            found: tuple[float, int, str | None] = (best, at, "")
            if (run := kept.get(at + 1)) and (total := bounds[run.start][0] + run.cost) < best:
                found = (total, run.start, run.word)
            best, start, word = self._ended(paths, found)
            last = Found(
                start, at + 1, word, glyph.as_junk if word == "" else best - bounds[start][0]
            )
            bounds.append((best + _BETWEEN[gaps[at + 1]], (last, bounds[start][1])))
        return _listed(bounds[-1][1])

    def spot(
        self, cells: Sequence[Cell], likeliest: Sequence[Found], saved: Sequence[float]
    ) -> list[Found]:
        """The words that cost less than they save, wherever they stand. Each cell saves so much."""
        edges = [*(_BETWEEN[cell.gap] / 2 for cell in cells), 0.0]
        for each in likeliest:
            edges[each.start] = 0.0
        bounds: list[tuple[float, _Words]] = [(0.0, None)]
        paths: dict[str, _Path] = {}
        for at, (glyph, gap, _, _) in enumerate(cells):
            cost, before = bounds[at]
            paths[""] = (cost + edges[at], at)
            paths = self._advanced(paths, glyph, gap, _MOST_SPOTTED)
            paths.pop(_UNLISTED_WORD, None)
            best, start, word = self._ended(paths, (cost + saved[at] - edges[at + 1], at, ""))
            words = (Found(start, at + 1, word), bounds[start][1]) if word else before
            bounds.append((best + edges[at + 1], words))
        return _listed(bounds[-1][1])

    def _ended(
        self, paths: dict[str, _Path], best: tuple[float, int, str | None]
    ) -> tuple[float, int, str | None]:
        """The cost, start and word of the cheapest path that can end, if that beats `best`."""
        for state, (total, start) in paths.items():
            if (end := self._ends.get(state)) and total + end[0] < best[0]:
                best = (total + end[0], start, end[1])
        return best

    def _advanced(
        self, paths: dict[str, _Path], glyph: Glyph, gap: Gap, most: int
    ) -> dict[str, _Path]:
        """The `most` cheapest paths after one more cell. They come in order, so that the first
        already sets a tight limit in the next step."""
        found: dict[str, _Path] = {}
        limit, known = inf, self._moves(glyph, gap)
        if len(known) > _REMEMBERED_STATES:
            known.clear()
        for state, (cost, start) in paths.items():
            if (moves := known.get(state)) is None:
                moves = known[state] = self._find_moves(state, glyph, gap)
            for more, following in moves:
                if (total := cost + more) > limit:
                    break
                if following not in found or total < found[following][0]:
                    found[following] = (total, start)
                    if total + _BEAM < limit:
                        limit = total + _BEAM
        cheapest = sorted(found.items(), key=_PATH)[: most + 1]
        kept = {state: path for state, path in cheapest if path[0] <= limit}
        if _UNLISTED_WORD in found:  # it is the way out of any text, so it is not dropped
            kept[_UNLISTED_WORD] = found[_UNLISTED_WORD]
        return kept

    def _find_moves(self, state: str, glyph: Glyph, gap: Gap) -> _Moves:
        """The states that one more cell may lead to, the cheapest first."""
        if not state:
            steps = [*self._steps("", glyph, Gap.NONE), *self._steps(_WATCHED, glyph, Gap.NONE)]
            moves = [(_UNLISTED + _UNLISTED_LETTER, _UNLISTED_WORD)]
        elif state == _UNLISTED_WORD:
            return (
                [(_UNLISTED_LETTER + _UNLISTED_GAP * bool(gap), state)] if gap < Gap.SPACE else []
            )
        else:
            steps, moves = list(self._steps(state, glyph, gap)), []
        paid = self._least[state.partition(_OWED)[0]]
        for cost, following in steps:
            least = self._least.get(following.partition(_OWED)[0])
            if least is not None:
                moves.append((cost + least - paid, following))
        cheapest = {following: cost for cost, following in sorted(moves, reverse=True)}
        ranked = sorted((cost, following) for following, cost in cheapest.items())
        return [m for at, m in enumerate(ranked) if at <= _MOST_STATES or m[1] == _UNLISTED_WORD]

    def _steps(self, state: str, glyph: Glyph, gap: Gap) -> Iterator[tuple[float, str]]:
        inside, (state, _, owed) = _INSIDE[gap], state.partition(_OWED)
        if owed:
            yield from ((inside + cost, state) for letter, cost in glyph.letters if letter == owed)
            return
        is_watched, has_begun = state[:1] == _WATCHED, state not in ("", _WATCHED)
        if has_begun and (is_watched or glyph.as_junk < STRAY):
            yield inside + glyph.as_junk, state
        for letter, cost in glyph.letters:
            yield inside + cost, state + letter
            if letter == state[-1:]:
                yield inside + cost + _REPEATED, state
        if is_watched:
            extra = inside + (0.0 if has_begun else _AT_THE_START)
            yield from ((cost + extra, each) for cost, each in self._errors(state, glyph, gap))

    def _errors(self, state: str, glyph: Glyph, gap: Gap) -> Iterator[tuple[float, str]]:
        """A wrong letter, two swapped letters, or up to two that are missing before this one."""
        alike = "".join(_SOUNDS_LIKE.get(letter, "") for letter, cost in glyph.letters if not cost)
        is_sign = glyph.as_junk < STRAY
        for one in self._next.get(state, ()):
            wrong = _LIKE_SOUND if one in alike else _OTHER_LETTER
            yield min(wrong, glyph.as_junk + _MASKED if is_sign else inf), state + one
        for letter, cost in glyph.letters:
            for missing, skipped, following in self._skips(state).get(letter, ()):
                masked = _MASKED * len(skipped) if gap in (Gap.JUNK, Gap.SPACE) else inf
                yield cost + min(missing, masked), following
                if len(skipped) == 1:
                    yield cost + _SWAPPED_PAIR, following + _OWED + skipped

    def _find_skips(self, state: str) -> dict[str, list[tuple[float, str, str]]]:
        """For each letter, the states that it reaches past one or two missing letters, each with
        the cost of those and the letters themselves."""
        found: dict[str, list[tuple[float, str, str]]] = {}
        for one in self._next.get(state, ()):
            for skipped in (one, *(one + two for two in self._next.get(state + one, ()))):
                cost = _missing(state + one) + (len(skipped) - 1) * _missing(state + skipped)
                for letter in self._next.get(state + skipped, ()):
                    found.setdefault(letter, []).append((cost, skipped, state + skipped + letter))
        return found


def _listed(words: _Words) -> list[Found]:
    found = []
    while words:
        found.append(words[0])
        words = words[1]
    return found[::-1]


def _missing(start: str) -> float:
    """The cost of leaving out the last letter of a word's start."""
    if start[-1] == start[-2]:
        return _NO_TWIN
    return _NO_VOWEL if start[-1] in "aeiou" else _NO_CONSONANT
