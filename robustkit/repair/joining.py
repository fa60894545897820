"""Joining the parts of a word that was split, as in `f r e e`, `pri-ze` and `wonde ful`."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from string import ascii_lowercase
from typing import NamedTuple

from robustkit.repair.spelling import BILLION, Speller
from robustkit.repair.words import Reading, WordReading, in_case_of

SPACES = frozenset(" \u00a0\u2009\u200a\u202f")

_HYPHENS = frozenset("-\u2010\u2011")
_USUAL_SPLITTERS = SPACES | _HYPHENS | {"."}
_SPLITTERS = _USUAL_SPLITTERS | frozenset("/~+·•,:^")
_SPLIT, _PER_PART, _LOST_LETTER = 2.0, 0.3, 1.2  # costs
_STRAY = 3.3  # the most that a fragment scores, since a frequency list overrates `s` and `re`
_WRITTEN_ALONE = 4.3  # the Zipf value from which a fragment is an abbreviation, such as `ur`
_COMMONEST, _BESIDE_ANY = 6.0, 1.0  # Zipf values
_PREFIX = re.compile("e|re|co|de|un|ex|bi|pre|non|mid|anti|multi|semi")


class Join(NamedTuple):
    start: int
    end: int
    gain: float
    text: str


class Joiner:
    def __init__(self, speller: Speller, words: WordReading) -> None:
        self._speller, self._words = speller, words

    def best(self, words: Sequence[Reading], gaps: Sequence[str]) -> list[Join]:
        return list(_best_joins(list(self.joins(words, gaps)), len(words)))

    def joins(self, words: Sequence[Reading], gaps: Sequence[str]) -> Iterator[Join]:
        """Yield each run of words that is likelier as one word that was split."""
        beginnings = self._words.beginnings
        for start in range(len(words) - 1):
            typed, gap = words[start].part, gaps[start + 1]
            for end in range(start + 1, len(words)):
                if gap not in _SPLITTERS or gaps[end] != gap:
                    break
                typed, parts = typed + words[end].part, words[start : end + 1]
                is_prefix = gaps[end + 1] == "-" != gap and _PREFIX.fullmatch(words[end].part)
                if not is_prefix and self._may_be_split([part.part for part in parts], gap):
                    word, score = self._joined(typed.lower(), parts, gap)
                    if word and (gain := score - self._apart(parts)) > 0:
                        yield Join(start, end + 1, gain, in_case_of(typed, word))
                if typed.lower() not in beginnings:
                    break

    def _may_be_split(self, parts: Sequence[str], gap: str) -> bool:
        """Whether no reader would take the parts for words, names or letters of their own."""
        if all(len(part) == 1 for part in parts):
            return len(parts) > (3 if "".join(parts).lower() in self._speller.rude else 2)
        if any(part[0].isupper() for part in parts[1:]) and not "".join(parts).isupper():
            return False  # a name, a variable or a new sentence
        keys = [part.lower() for part in parts]
        words = [key for key in keys if self._speller.stands_alone(key)]
        if gap not in _USUAL_SPLITTERS:
            return len("".join(keys)) > 4 and len(words) < len(keys)
        if gap in _HYPHENS and len(keys) == 2 and _PREFIX.fullmatch(keys[0]):
            return False  # a compound
        if not words:
            return True
        # A word is taken for a part only beside a fragment that nobody writes by itself.
        # The commonest words stand beside any name, so they need a fragment that is rarer still.
        zipf = self._speller.zipf
        rarest = _BESIDE_ANY if max(map(zipf, words)) > _COMMONEST else _WRITTEN_ALONE
        return len(keys) == 2 and any(
            key not in words and len(key) > 1 and zipf(key) < rarest for key in keys
        )

    def _joined(self, typed: str, parts: Sequence[Reading], gap: str) -> tuple[str, float]:
        """The word that the parts spell, and its score. Between two parts, a space may stand for a
        letter."""
        speller, known = self._speller, self._speller.words
        if len(typed) > 2 and typed in known:
            is_rarer = len(parts) == 2 and all(known[typed] < part.score for part in parts)
            return ("", 0.0) if is_rarer else (typed, known[typed])
        first, last = parts[0].part.lower(), parts[-1].part.lower()
        may_lack_a_letter = (
            len(parts) == 2
            and gap in SPACES
            and min(len(first), len(last)) > 1
            and len(typed) > 5
            and first in self._words.beginnings
            and last in self._words.endings
            and any(p.score < _STRAY and not speller.is_correct(p.part.lower()) for p in parts)
        )
        filled = (first + letter + last for letter in ascii_lowercase) if may_lack_a_letter else ()
        fitting = [word for word in filled if word in known]
        if len(fitting) != 1 or fitting[0] in speller.rude:
            return "", 0.0
        return fitting[0], known[fitting[0]] - _LOST_LETTER

    def _apart(self, parts: Sequence[Reading]) -> float:
        """The score that a joined word must beat: that of its parts, and the cost of the split."""
        keys = [part.part.lower() for part in parts]
        together = sum(self._speller.pairs.get(f"{a} {b}", 0) for a, b in pairwise(keys))
        scores = (
            min(part.score, _STRAY)
            if part.part.islower() and not self._speller.stands_alone(key)
            else part.score
            for part, key in zip(parts, keys, strict=True)
        )
        own = sum(score - BILLION for score in scores) + BILLION + together
        return own + _SPLIT + _PER_PART * len(parts)


def _best_joins(joins: Sequence[Join], words: int) -> Iterator[Join]:
    """Choose the joins that do not overlap and gain most together."""
    if not joins:
        return
    ending: dict[int, list[Join]] = {}
    for join in joins:
        ending.setdefault(join.end, []).append(join)
    best = [0.0] * (words + 1)
    last: dict[int, Join] = {}
    for end in range(1, words + 1):
        best[end] = best[end - 1]
        for join in ending.get(end, ()):
            if best[join.start] + join.gain > best[end]:
                best[end], last[end] = best[join.start] + join.gain, join
    while words:
        if words in last:
            yield last[words]
        words = last[words].start if words in last else words - 1
