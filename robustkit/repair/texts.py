"""The repair of a whole text. It joins split words, and settles ambiguous ones by context."""

import gzip
import json
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

from robustkit.repair.characters import CharacterRepair
from robustkit.repair.spelling import LONGEST_WORD, Layers, Speller
from robustkit.repair.words import Option, Reading, Token, WordReading, in_case_of

TABLES_FILE = "repair.jsonl.gz"

_SPACES = re.compile(r"(\s+)")
_SPLITTERS = frozenset(" -.\u00a0\u2009\u200a\u202f\u2010\u2011")
_REMEMBERED, _LONGEST_REMEMBERED = 100_000, 100  # pieces, and their characters
_BILLION = 9.0  # a Zipf value less this is the logarithm of a probability
_MOST_PASSES = 2 * LONGEST_WORD
_SPLIT, _PER_PART = 2.0, 0.3  # the cost of a split that leaves a fragment
_SPLIT_INTO_WORDS, _LOST_LETTER = 4.3, 1.2
_STRAY, _LETTER_WORD = 3.3, 6.4
_FRAGMENT, _SHORT_WORD = 2.5, 5.3  # the Zipf values under which a part, or a short one, is no word
_PREFIX = re.compile("e|re|co|de|un|ex|bi|pre|non|mid|anti|multi|semi")


class _Join(NamedTuple):
    start: int
    end: int
    gain: float
    text: str


class Repair:
    """Undoes disguises and misspellings in a string. It leaves links, names and clean text alone.

    The tables of a language other than English have no words, and only characters are repaired.
    """

    def __init__(self, layers: Layers) -> None:
        tables = layers[-1]
        self.speller = speller = Speller(layers)
        self.words = WordReading(speller)
        is_word = speller.words.__contains__ if speller.words else None
        self._characters = CharacterRepair(tables["characters"], tables["script"], is_word)
        self._remembered = lru_cache(_REMEMBERED)(self._tokens)
        self._respelled = lru_cache(_REMEMBERED)(self._best_correction)

    def __call__(self, text: str) -> str:
        # A pass may leave two words that can now be joined. Each later pass lengthens a word.
        for _ in range(_MOST_PASSES):
            repaired = self.repair_once(self.read(text))
            if repaired == text:
                break
            text = repaired
        return text

    def read(self, text: str) -> tuple[Token, ...]:
        """All that the repair takes from a text. Each piece between spaces is read by itself, so
        two pieces with equal readings are repaired alike in any text."""
        tokens: list[Token] = []
        for piece in _SPACES.split(text):
            read = self._remembered if len(piece) < _LONGEST_REMEMBERED else self._tokens
            tokens += read(piece)
        return tuple(tokens)

    def _tokens(self, piece: str) -> tuple[Token, ...]:
        if piece.isspace():
            return (piece,)
        piece = self._characters(piece)
        return tuple(filter(None, self.words.tokens(piece))) if self.speller.words else (piece,)

    def repair_once(self, tokens: Sequence[Token]) -> str:
        words, gaps = words_and_gaps(tokens)
        texts = [
            word.options[0].text if len(word.options) == 1 else self._chosen(words, gaps, at)
            for at, word in enumerate(words)
        ]
        for start, end, _, text in _best_joins(list(self.joins(words, gaps)), len(words)):
            texts[start:end] = [text] + [""] * (end - start - 1)
            gaps[start + 1 : end] = [""] * (end - start - 1)
        return "".join(gap + text for gap, text in zip(gaps, [*texts, ""], strict=True))

    def _chosen(self, words: Sequence[Reading], gaps: Sequence[str], at: int) -> str:
        """The option that is likeliest between the best options of its two neighbours."""
        left = words[at - 1].options[0].key if at and gaps[at] in _SPLITTERS else ""
        follows = at + 1 < len(words) and gaps[at + 1] in _SPLITTERS
        right, pairs = words[at + 1].options[0].key if follows else "", self.speller.pairs

        def score(option: Option) -> float:
            together = pairs.get(f"{left} {option.key}", 0) + pairs.get(f"{option.key} {right}", 0)
            return together - option.deficit

        return max(words[at].options, key=score).text

    def joins(self, words: Sequence[Reading], gaps: Sequence[str]) -> Iterator[_Join]:
        """Yield each run of words that is likelier as one word that was split."""
        beginnings = self.words.beginnings
        for start in range(len(words) - 1):
            typed, gap = words[start].part, gaps[start + 1]
            for end in range(start + 1, len(words)):
                if gap not in _SPLITTERS or gaps[end] != gap:
                    break
                typed, parts = typed + words[end].part, words[start : end + 1]
                word, score = self._joined(typed.lower(), parts, gap)
                is_prefix = gaps[end + 1] == "-" != gap and _PREFIX.fullmatch(words[end].part)
                if word and not is_prefix and (gain := score - self._apart(parts, gap)) > 0:
                    yield _Join(start, end + 1, gain, in_case_of(typed, word))
                if typed.lower() not in beginnings:
                    break

    def _joined(self, typed: str, parts: Sequence[Reading], gap: str) -> tuple[str, float]:
        """The word that the parts spell, and its score. Between two parts a space may stand for a
        letter, and two fragments may hold a typo as well."""
        known = self.speller.words
        if len(typed) > 2 and typed in known:
            return typed, known[typed]
        first, *rest = (part.part.lower() for part in parts)
        if (
            len(rest) > 1
            or not 2 < len(typed) <= LONGEST_WORD
            or (self._stands_alone(first) and self._stands_alone(rest[0]))
        ):
            return "", 0.0
        if gap == " " and first in self.words.beginnings and rest[0] in self.words.endings:
            filled = (first + letter + rest[0] for letter in ascii_lowercase)
            if word := max(filter(known.__contains__, filled), key=known.__getitem__, default=""):
                return word, known[word] - _LOST_LETTER
        if len(typed) > 5 and any(
            p.score < _FRAGMENT and p.part.islower() and p.part not in known for p in parts
        ):
            return self._respelled(typed)
        return "", 0.0

    def _best_correction(self, typed: str) -> tuple[str, float]:
        found = self.speller.corrections(typed, 0.0)
        return max(sorted(found.items()), key=lambda item: item[1], default=("", 0.0))

    def _apart(self, parts: Sequence[Reading], gap: str) -> float:
        """The score that a joined word must beat: that of its parts, and the cost of the split."""
        keys = [part.part.lower() for part in parts]
        if any(part.part.istitle() and len(part.part) > 1 for part in parts[1:]):
            return math.inf  # a name, or a new sentence
        are_words = all(map(self._stands_alone, keys))
        if gap != " " and len(keys) == 2 and (are_words or _PREFIX.fullmatch(keys[0])):
            return math.inf  # a compound
        together = sum(self.speller.pairs.get(f"{a} {b}", 0) for a, b in pairwise(keys))
        # A frequency list overrates fragments such as `s` and `re`, which come from contractions.
        scores = (
            min(part.score, _STRAY)
            if part.part.islower() and not self._stands_alone(key)
            else part.score
            for part, key in zip(parts, keys, strict=True)
        )
        own = sum(score - _BILLION for score in scores) + _BILLION + together
        if are_words:
            return own + _SPLIT_INTO_WORDS * (len(parts) - 1)
        return own + _SPLIT + _PER_PART * len(parts)

    def _stands_alone(self, key: str) -> bool:
        least = _SHORT_WORD if len(key) < 3 else _FRAGMENT
        if len(key) == 1 and key not in "aiu":
            least = _LETTER_WORD
        return self.speller.words.get(key, 0) >= least


def words_and_gaps(tokens: Sequence[Token]) -> tuple[list[Reading], list[str]]:
    """A gap is what stands before a word. The last one is what follows all words."""
    words: list[Reading] = []
    gaps: list[str] = []
    pending: list[str] = []
    for token in tokens:
        if isinstance(token, str):
            pending.append(token)
        else:
            words.append(token)
            gaps.append("".join(pending))
            pending = []
    return words, [*gaps, "".join(pending)]


def _best_joins(joins: Sequence[_Join], words: int) -> Iterator[_Join]:
    """Choose the joins that do not overlap and gain most together."""
    if not joins:
        return
    ending: dict[int, list[_Join]] = {}
    for join in joins:
        ending.setdefault(join.end, []).append(join)
    best = [0.0] * (words + 1)
    last: dict[int, _Join] = {}
    for end in range(1, words + 1):
        best[end] = best[end - 1]
        for join in ending.get(end, ()):
            if best[join.start] + join.gain > best[end]:
                best[end], last[end] = best[join.start] + join.gain, join
    while words:
        if words in last:
            yield last[words]
        words = last[words].start if words in last else words - 1


def load_repair(path: Path) -> Repair:
    """Read a repair's tables. Without them nothing would be repaired, so that is an error."""
    try:
        return Repair(
            [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
        )
    except FileNotFoundError:
        raise FileNotFoundError(f"The repair needs its tables, {path}. Copy them there.") from None
    except (OSError, EOFError, ValueError, LookupError, zlib.error) as error:
        raise ValueError(f"The repair's tables in {path} are damaged: {error!r}.") from None
