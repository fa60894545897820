"""Undoes disguises and misspellings in a text, before a classifier reads it.

    from repair import repair
    repair("Cla1m your fr ee prizeee")

robustkit wrote this file, under the Apache License 2.0. It needs only Python 3.11 or later, and
repair.jsonl.gz beside it. For English, that file holds word frequencies under CC BY-SA 4.0. Their
credits and terms are in it, under the key "notice".
"""

from collections import Counter
from collections.abc import Callable
from collections.abc import Callable, Mapping
from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Iterator
from collections.abc import Iterator, Mapping
from collections.abc import Iterator, Sequence
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import dataclass, field
from functools import cached_property
from functools import lru_cache
from itertools import groupby
from itertools import islice, product
from itertools import pairwise
from itertools import permutations
from pathlib import Path
from string import ascii_lowercase
from typing import Any
from typing import NamedTuple
import gzip
import json
import math
import re
import unicodedata
import zlib


# How unlikely it is that one spelling was typed for another, as a cost in powers of ten.

_VOWELS = frozenset("aeiouy")
_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_PLACES = {
    key: (row, at + row / 2) for row, keys in enumerate(_ROWS) for at, key in enumerate(keys)
}
_NEAR = frozenset(
    a + b
    for a, b in permutations(_PLACES, 2)
    if abs(_PLACES[a][0] - _PLACES[b][0]) <= 1 and abs(_PLACES[a][1] - _PLACES[b][1]) <= 1
)
_SOUNDS = ("aeiouy", "ckq", "csz", "mn", "dt", "bp", "fv", "gj", "ts")
_SAME_SOUND = frozenset(a + b for group in _SOUNDS for a, b in permutations(group, 2))

_DOUBLED, _SWAPPED = 0.8, 1.7
_LOST_VOWEL, _LOST = 1.3, 2.0
_ADDED_NEAR, _ADDED = 2.7, 3.1
_NEAR_KEY, _SOUND, _OTHER = 2.3, 2.4, 3.3  # a letter in another's place
FIRST_LETTER, _LAST = 0.9, 0.3  # on top, for a wrong first or last letter
_STRETCHED, _SINGLE = 0.2, 0.6  # a long run, and on top if the word has the letter only once
CHEAPEST_ERROR = _DOUBLED

_RUN = re.compile(r"(.)\1*")
_REPEAT = re.compile(r"(.)(?=\1)")


def without_repeats(word: str) -> str:
    return _REPEAT.sub("", word)


def is_one_error(typed: str, word: str) -> bool:
    """Whether one letter is added, lost or replaced, or two neighbours are swapped."""
    at = 0
    while at < len(word) and typed[at : at + 1] == word[at]:
        at += 1
    own, wanted = typed[at:], word[at:]
    return wanted in (own[1:], wanted[:1] + own, wanted[:1] + own[1:], own[1::-1] + own[2:])


def repetition_cost(typed: str, word: str) -> float:
    """The cost between two spellings that differ only in how often they repeat letters."""
    runs = zip(_RUN.finditer(typed), _RUN.finditer(word), strict=True)
    lengths = [(len(a[0]), len(b[0])) for a, b in runs if a[0] != b[0]]
    lost = sum(own < wanted for own, wanted in lengths)
    # Whoever stretches one letter readily doubles others.
    first = _STRETCHED if any(own > 2 for own, _ in lengths) else _DOUBLED
    added = len(lengths) - lost
    singles = sum(own > 2 and wanted == 1 for own, wanted in lengths)
    return lost * _DOUBLED + singles * _SINGLE + (first + (added - 1) * _STRETCHED if added else 0)


def typing_cost(typed: str, word: str) -> float:
    """A weighted Damerau-Levenshtein distance, in which the usual slips cost least."""
    start, typed_end, word_end = 0, len(typed), len(word)
    while start < min(typed_end, word_end) and typed[start] == word[start]:
        start += 1
    while min(typed_end, word_end) > start and typed[typed_end - 1] == word[word_end - 1]:
        typed_end, word_end = typed_end - 1, word_end - 1
    losses = [_lost(word, at) for at in range(start, word_end)]
    row = [0.0]
    for loss in losses:
        row.append(row[-1] + loss)
    earlier = row
    for i in range(start, typed_end):
        added, letter = _added(typed, i), typed[i]
        new = [row[0] + added]
        for column, loss in enumerate(losses):
            j = start + column
            cost = min(
                row[column] + _replaced(letter, word[j]), row[column + 1] + added, new[-1] + loss
            )
            if column and i > start and letter == word[j - 1] and typed[i - 1] == word[j]:
                cost = min(cost, earlier[column - 1] + _SWAPPED)
            new.append(cost)
        earlier, row = row, new
    return row[-1] + FIRST_LETTER * (typed[0] != word[0]) + _LAST * (typed[-1] != word[-1])


def _beside(word: str, at: int) -> str:
    return word[max(at - 1, 0) : at] + word[at + 1 : at + 2]


def _lost(word: str, at: int) -> float:
    if word[at] in _beside(word, at):
        return _DOUBLED
    return _LOST_VOWEL if word[at] in _VOWELS else _LOST


def _added(typed: str, at: int) -> float:
    letter, beside = typed[at], _beside(typed, at)
    if letter in beside:
        return _DOUBLED
    is_usual = letter in _VOWELS or any(letter + other in _NEAR for other in beside)
    return _ADDED_NEAR if is_usual else _ADDED


def _replaced(typed: str, wanted: str) -> float:
    if typed == wanted:
        return 0.0
    pair = typed + wanted
    return _NEAR_KEY if pair in _NEAR else _SOUND if pair in _SAME_SOUND else _OTHER


# Which words a lower-case spelling may stand for: a noisy channel (Kernighan et al., 1990).
#
# Scores are on the Zipf scale, the logarithm of a word's count in a billion words. A correction's
# score is its word's, less the cost of the typing errors.

BILLION = 9.0  # a Zipf value less this is the logarithm of a probability
LONGEST_WORD = 30
STRETCH = re.compile(r"(.)\1{2,}")
MARGIN = 1.5
"""How far behind the best correction another may be, and still win by its context."""

_SYMBOLS = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b"}
_SYMBOLS |= {"9": "g", "2": "z", "@": "a", "$": "s", "!": "il", "¡": "i", "|": "il", "€": "e"}
_RAREST = 1.5  # the Zipf value of the rarest word that a typo is taken for
_MOST_READINGS = 16  # of one spelling's symbols
_LETTERS_WITH_STROKES = str.maketrans("ıøłđ", "iold")
_SOUND_WORD = re.compile("[aeou]+[hw]+|h?m+|gee+|zz+|xx+")  # any length is right
_PREFIXES = ("un", "re", "de", "non", "pre", "anti", "over", "under", "sub", "semi", "mis", "co")
_SUFFIXES = ("s", "ly", "ness", "less", "ish", "like", "able", "er", "ers", "ed", "ing", "y")
_SKELETON = str.maketrans("ckqzjv", "sssssf", "aeiouyhw")

# These were tuned on the design halves that `defenses/repair_study.py` names.
_SEEN, _SHORT = 0.5, 0.1  # bonuses of a spelling that real text has, and for each letter under six
_SHORT_LETTERS, _BOLD_IF_SHORT = 6, 2.5
_UNSEEN, _LETTERS = 5.2, 0.85  # an unknown word's score, and the weight of its letters' probability
_DERIVED, _CODE = -0.5, 1.5  # the scores of an unknown compound, and of one with digits or accents
_SYMBOL, _ACCENT, _STRETCH_KEPT, _GLUED = 0.5, 0.3, 2.0, 4.0  # costs
_COMMON, _SLOPE = 4.5, 0.4
_WELL_EXPLAINED, _SECOND_ERROR = 2.0, 1.0
_LONG_WORD, _SHORT_WORD = 2.5, 5.3  # the Zipf values from which such a word stands alone


Layers = Sequence[Mapping[str, Any]]
"""Tables, of which a later one adds to the earlier ones and overrides them."""


def _values(layers: Layers, name: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for layer in layers:
        for value, entries in layer.get(name, {}).items():
            found.update(dict.fromkeys(entries.split(","), float(value)))
    return found


class Speller:
    """`words` are correct, and are the only corrections. `listed` words are correct too, but rare.
    `seen` spellings occur in real text, and are names, slang or common misspellings, so each is
    weighed against its corrections."""

    def __init__(self, layers: Layers) -> None:
        self.words, self.seen = _values(layers, "words"), _values(layers, "seen")
        self.votes = _values(layers, "votes")
        """How much likelier a spelling is in another language than in English."""
        self._listed, self.rude = _values(layers, "listed"), _values(layers, "rude")
        self.pairs = _values(layers, "pairs")
        """How much likelier two words are together than apart."""
        self._trigrams = _values(layers, "trigrams")
        self.boldness: float = layers[-1].get("boldness", 0.0)
        """From 0 to 1, how seldom texts of this kind use a spelling that no dictionary has."""

    def is_correct(self, typed: str) -> bool:
        return typed in self.words or typed in self._listed or bool(_SOUND_WORD.fullmatch(typed))

    def zipf(self, typed: str) -> float:
        """How common a spelling is, whether or not it is correct."""
        known = self.words.get(typed, self.seen.get(typed, self._listed.get(typed)))
        return self._unseen_score(typed) if known is None else known

    def own_score(self, typed: str, is_lower: bool = True) -> float:
        """The score of leaving a spelling as it is. `is_lower` says that it had no capital."""
        score = max(self._unseen_score(typed), self._glued_score(typed)) - self.boldness
        if typed in self.seen:
            # A short spelling is near many words by chance, and a typo is often one by chance.
            shortness = max(_SHORT_LETTERS - len(typed), 0)
            boldness = _BOLD_IF_SHORT * self.boldness if shortness and is_lower else 0
            score = max(score, self.seen[typed] + _SEEN + _SHORT * shortness - boldness)
        return score - _STRETCH_KEPT if STRETCH.search(typed) else score

    def prior(self, word: str) -> float:
        """The commonest words are seldom the ones that people misspell or disguise."""
        zipf = self.words[word]
        return zipf if zipf < _COMMON else _COMMON + _SLOPE * (zipf - _COMMON)

    def corrections(self, typed: str, floor: float, far: bool = True) -> dict[str, float]:
        """The words that score above `floor` and within `MARGIN` of the best, with their scores.

        Without `far`, none is sought more than one error away.
        """
        if not 1 < len(without_repeats(typed)) <= LONGEST_WORD:
            return {}
        plain, cost = _without_accents(typed), 0.0
        if plain != typed:
            cost = _ACCENT
        if not plain.isalpha():
            found = self._decoded(plain)
        elif typed.isascii():
            found = self._mistyped(typed, floor, far)
        else:  # with an accent and a typo, it is more likely a foreign word
            found = dict(self._repeated(plain))
        best = max(found.values(), default=floor)
        least = max(floor + cost, best - MARGIN)
        return {
            word: score - cost for word, score in found.items() if score > least and word != typed
        }

    def _glued_score(self, typed: str) -> float:
        """The score of two words that lack the space between them."""
        cuts = range(1, min(len(typed), LONGEST_WORD))
        halves = ((typed[:at], typed[at:]) for at in cuts)
        scores = (
            self.words[a] + self.words[b] - BILLION + self.pairs.get(f"{a} {b}", 0) - _GLUED
            for a, b in halves
            if self.stands_alone(a) and self.stands_alone(b)
        )
        return max(scores, default=-99.0)

    def stands_alone(self, typed: str) -> bool:
        """Whether a spelling is a word by itself, and no fragment that a frequency list counts."""
        if len(typed) == 1:
            return typed in "aiu"
        return self.words.get(typed, 0) >= (_SHORT_WORD if len(typed) < 3 else _LONG_WORD)

    def letters_score(self, typed: str) -> float:
        """The logarithm of the probability of a spelling's letters, in a name or a rare word."""
        padded = f"^^{typed[:LONGEST_WORD]}$"
        return sum(self._trigrams.get(padded[at : at + 3], -4.0) for at in range(len(padded) - 2))

    def _unseen_score(self, typed: str) -> float:
        """An unknown word is as likely as its letters, or as the word that it is derived from."""
        if not (typed.isalpha() and typed.isascii()):
            return _CODE
        derived = _DERIVED if self._is_derived(typed) else -99.0
        return max(_UNSEEN + _LETTERS * self.letters_score(typed), derived)

    def _is_derived(self, typed: str) -> bool:
        stems = [typed.removeprefix(each) for each in _PREFIXES]
        stems += [typed.removesuffix(each) for each in _SUFFIXES]
        # A short stem is there by chance, unless the affix is long.
        if any(len(stem) > (2 if len(typed) > 6 else 3) and stem in self.words for stem in stems):
            return True
        cuts = range(4, min(len(typed), LONGEST_WORD) - 3)
        return any(typed[:at] in self.words and typed[at:] in self.words for at in cuts)

    def _repeated(self, typed: str) -> Iterator[tuple[str, float]]:
        for word in self._by_letters.get(without_repeats(typed), "").split():
            yield word, self.prior(word) - repetition_cost(typed, word)

    def _decoded(self, typed: str) -> dict[str, float]:
        """Read digits and symbols as letters. A star or an underscore is a gap or any letter."""
        bare = typed.replace("*", "").replace("_", "")
        symbols = sum(letter in _SYMBOLS for letter in without_repeats(bare))
        cost = _SYMBOL * (symbols + (bare != typed))
        found: dict[str, float] = {}
        letters = product(*(_SYMBOLS.get(each, each) for each in bare))
        readings = list(map("".join, islice(letters, _MOST_READINGS)))
        for reading in readings:
            for word, score in self._repeated(reading):
                found[word] = max(score - cost, found.get(word, -99.0))
        found = {w: found[w] for w in readings if self.stands_alone(w) and w in found} or found
        if typed.count("*") == 1:
            filled = {typed.replace("*", letter) for letter in "aeiouyhcrstnl"} & self.words.keys()
            found |= {word: self.prior(word) - cost - _SYMBOL for word in filled}
            # People mask rude words, so `wh*re` must not become `where`. Nor is it surely rude.
            if filled & self.rude.keys() and filled - self.rude.keys():
                return {}
        return found

    def _mistyped(self, typed: str, floor: float, look_far: bool) -> dict[str, float]:
        found = {word: score for word, score in self._repeated(typed) if word != typed}
        short, stretches = STRETCH.subn(r"\1\1", typed)
        # Three of a letter may be one slip beside a double letter, as in `lsss`.
        is_stretched = stretches and len(typed) - len(short) > 1
        typed = short if is_stretched else typed
        if not (5 if is_stretched else 3) <= len(typed) <= LONGEST_WORD:
            return found
        shorter = _deletions(typed)
        index = self._by_deletion
        near = {word for key in (typed, *shorter) for word in index.get(key, "").split()}
        self._score(typed, near if is_stretched else near - {typed}, found, floor, CHEAPEST_ERROR)
        # Two errors are looked for only if one does not explain the spelling well.
        if look_far and len(typed) > 4 and max([floor, *found.values()]) < _WELL_EXPLAINED:
            keys = {key for each in shorter for key in _deletions(each)}
            far = {word for key in keys for word in index.get(key, "").split()}
            far.update(self._by_skeleton.get(_skeleton(typed), "").split())
            far = {word for word in far - near - {typed} if abs(len(word) - len(typed)) < 4}
            self._score(typed, far, found, floor, 2 * CHEAPEST_ERROR)
        # A rare word that is one error away is likelier than its frequency says.
        if not stretches and any(is_one_error(typed, word) for word in near):
            return {w: s if is_one_error(typed, w) else s - _SECOND_ERROR for w, s in found.items()}
        return found

    def _score(
        self, typed: str, words: Iterable[str], found: dict[str, float], floor: float, least: float
    ) -> None:
        """Add the words to `found`, the commonest first, until none can come near the best."""
        bar = max(floor, max(found.values(), default=floor) - MARGIN)
        for zipf, word in sorted(((self.prior(word), word) for word in words), reverse=True):
            if zipf - least <= bar:
                return
            if word not in found:
                found[word] = zipf - typing_cost(typed, word)
                bar = max(bar, found[word] - MARGIN)

    @cached_property
    def _by_deletion(self) -> dict[str, str]:
        """Garbe's symmetric delete index: two spellings one error apart share a key."""
        words = (word for word, zipf in self.words.items() if zipf >= _RAREST and len(word) > 1)
        return _index((key, word) for word in words for key in (word, *_deletions(word)))

    @cached_property
    def _by_letters(self) -> dict[str, str]:
        return _index((without_repeats(word), word) for word in self.words)

    @cached_property
    def _by_skeleton(self) -> dict[str, str]:
        words = (word for word, zipf in self.words.items() if zipf >= _RAREST and len(word) > 4)
        return _index((_skeleton(word), word) for word in words)


def _index(entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A key's words are kept in one string, which takes far less memory than a list."""
    index: dict[str, str] = {}
    for key, word in entries:
        index[key] = f"{index[key]} {word}" if key in index else word
    return index


def _deletions(word: str) -> set[str]:
    return {word[:at] + word[at + 1 :] for at in range(len(word))}


def _skeleton(word: str) -> str:
    """The first letter and the consonants, with those that sound alike made equal."""
    return word[0] + without_repeats(word[1:].translate(_SKELETON))


def _without_accents(word: str) -> str:
    if word.isascii():
        return word
    parts = unicodedata.normalize("NFD", word).translate(_LETTERS_WITH_STROKES)
    return "".join(each for each in parts if not unicodedata.combining(each))


# Finding links and addresses, which reach the model exactly as they were written.
#
# A look-alike host is the evidence that a phishing filter needs, so no stage may make it the real
# one. Whatever may be a host counts as one.

_LABEL = r"[^\W\u2e80-\U0010ffff]{1,63}"
_DOT = r"(?:[.\u3002\uff0e\uff61]|[\[({](?:\.|dot)[\])}])"
_HOST = rf"(?:{_LABEL}(?:-+{_LABEL}){{0,6}}{_DOT}){{1,6}}"
_START = r"(?<![^\W\u2e80-\U0010ffff])"
_USUAL = "com|net|org|edu|gov|biz|info|co|uk|io|tv|us|ly|de|ru|eu|html?|php|pdf|txt|exe|py|js"

MAY_HOLD_LINK = re.compile(f"[:@]|{_DOT}", re.IGNORECASE)
LINK = re.compile(
    rf"""{_START}(?:
      (?:[a-z][a-z\d+]{{1,15}}://|www\.)\S*
    | [\w.+-]{{1,64}}@{_HOST}\w[\w.-]*
    | {_HOST}(?:(?:{_USUAL})\b|[a-z]{{2,24}}(?:[/?]\w|:\d))\S*
    | (?P<bare>{_HOST}[^\W\d_\u2e80-\U0010ffff]{{2,24}}\b)
    )""",
    re.VERBOSE | re.IGNORECASE,
)
"""`bare` is a dotted name with an unusual ending. It may also be a word with a dot in it."""


# The order in which a person sees text that has bidirectional controls, by Unicode's UAX #9.
#
# Only a left-to-right paragraph without right-to-left letters is put in order, since only there is
# the order on the screen also the order of reading. The rules' names are those of the annex.

BIDI_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")

_DEEPEST = 125
_CLASSES = {"L": "L", "EN": "E", "ES": "S", "ET": "T", "CS": "C"}  # any other is neutral
_ISOLATES = ("LRI", "RLI", "FSI")
_MIRRORED = str.maketrans("()[]{}<>«»‹›", ")(][}{><»«›‹")


@dataclass
class _Unit:
    """A character with its combining marks. An isolate's control is a unit without text."""

    text: str
    kind: str
    level: int
    is_overridden: bool
    closes: int | None = None
    """For the end of an isolate, the number of the unit that opened it."""


def displayed(paragraph: str) -> str | None:
    """Return the paragraph as it is seen, without its controls, or None if that is not certain."""
    if (units := _explicit_levels(paragraph)) is None:
        return None
    embedded = [0, *(unit.level for unit in units), 0]
    for sequence in _isolating_sequences(units):
        level = units[sequence[0]].level
        beside = (embedded[sequence[0]], embedded[sequence[-1] + 2])
        start, end = ("LR"[max(level, other) % 2] for other in beside)
        members = [units[at] for at in sequence]
        kinds = _resolved(start + "".join(unit.kind for unit in members) + end, "LR"[level % 2])
        # Rule N0, which pairs brackets, can matter only where some text runs from right to left.
        if ({*kinds} != {"L"} or level % 2) and any(map(_is_free_bracket, members)):
            return None
        for unit, kind in zip(members, kinds, strict=True):  # I1 and I2
            unit.level += (kind != "R") if level % 2 else "LRE".index(kind)
    is_trailing = True
    for unit in reversed(units):  # L1
        is_trailing = unit.text == "\t" or (is_trailing and not unit.text.strip())
        if is_trailing:
            unit.level = 0
    for level in range(max((unit.level for unit in units), default=0), 0, -1):  # L2
        runs = groupby(units, lambda unit: unit.level >= level)  # noqa: B023
        units = [unit for is_turned, run in runs for unit in [*run][:: -1 if is_turned else 1]]
    return "".join(u.text.translate(_MIRRORED) if u.level % 2 else u.text for u in units)


def _explicit_levels(paragraph: str) -> list[_Unit] | None:
    """Rules X1 to X9. Return None for right-to-left letters, and for an isolate left open."""
    units: list[_Unit] = []
    stack: list[tuple[int, str, int | None]] = [(0, "", None)]  # level, override, opening unit
    for character in paragraph:
        name, closes = unicodedata.bidirectional(character), None
        if name in ("R", "AL", "AN") or len(stack) > _DEEPEST // 2:
            return None
        if name == "PDI" and any(opening is not None for *_, opening in stack):
            while closes is None:
                closes = stack.pop()[2]
        level, override, opening = stack[-1]
        if name == "PDF":
            if opening is None and len(stack) > 1:
                stack.pop()
        elif name in ("NSM", "BN") and units and units[-1].text and units[-1].level == level:
            units[-1].text += character
        elif name not in ("LRE", "RLE", "LRO", "RLO", "BN"):
            text = "" if name in (*_ISOLATES, "PDI") else character
            kind = override or _CLASSES.get(name, "N")
            units.append(_Unit(text, kind, level, bool(override), closes))
        if name in ("LRE", "RLE", "LRO", "RLO", *_ISOLATES):
            deeper = (level + 1) | 1 if name[0] == "R" else (level + 2) & ~1
            opens = len(units) - 1 if name in _ISOLATES else None
            stack.append((deeper, name[0] if name[2] == "O" else "", opens))
    return None if any(opening is not None for *_, opening in stack) else units


def _isolating_sequences(units: list[_Unit]) -> list[list[int]]:
    """Rule X10: the runs of one level, each continued behind the isolate that ends it."""
    sequences: list[list[int]] = []
    owners: list[list[int]] = []
    for at, unit in enumerate(units):
        if unit.closes is not None:
            owners.append(owners[unit.closes])
        elif at and units[at - 1].level == unit.level:
            owners.append(owners[-1])
        else:
            sequences.append([])
            owners.append(sequences[-1])
        owners[-1].append(at)
    return sequences


def _resolved(kinds: str, embedding: str) -> str:
    """Rules W4 to W7, N1 and N2. `kinds` starts and ends with the directions at its bounds."""
    kinds = re.sub("(?<=E)[SC](?=E)", "E", kinds)
    kinds = re.sub("[TE]+", lambda run: "E" * len(run[0]) if "E" in run[0] else run[0], kinds)
    kinds = re.sub("L[^LR]*", lambda run: run[0].replace("E", "L"), kinds)

    def neutrals(run: re.Match[str]) -> str:
        sides = {kinds[at].replace("E", "R") for at in (run.start() - 1, run.end())}
        return (sides.pop() if len(sides) == 1 else embedding) * len(run[0])

    return re.sub("[STCN]+", neutrals, kinds)[1:-1]


def _is_free_bracket(unit: _Unit) -> bool:
    return not unit.is_overridden and any(
        unicodedata.category(each) in ("Ps", "Pe") for each in unit.text[:1]
    )


# What becomes of characters that a person cannot see.
#
# Inside a word they are dropped, and between words they are a space. Those that can carry a hidden
# message stay, since they are the evidence that a guard looks for.

_UNKNOWN, _PER_LETTER, _NUMBER = 5.5, 1.0, 3.0  # costs of a word that no list has
_RUN_ON = 7.0  # the cost of each gap within such a word, if its parts look like words
_INNER_CAPITAL = re.compile("[a-z][A-Z][a-z]")
_MOST_PARTS = 30  # of one word
_WORD_LIKE = 3  # letters between two gaps, on average
_CODED = 8  # invisible characters in a row, which can spell a byte
_SPACED_LETTERS = (
    r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff]+"  # of scripts with spaces
)


class Invisibles:
    """`zipf` gives the frequency of a word as it is typed, or None if no list has it."""

    def __init__(self, table: Mapping[str, str], zipf: Callable[[str], float | None]) -> None:
        self._zipf = zipf
        unseen = f"(?:(?!{BIDI_CONTROL.pattern})[{table['invisible']}{table['joiners']}])"
        self.character = re.compile(unseen)
        self._runs = re.compile(f"{unseen}+")
        self._blank = re.compile(f"[{table['blank']}]")
        self._joiners = re.compile(f"[{table['joiners']}]+")
        self._never_joined = re.compile(f"[{table['never_joined']}]")
        self._chains = re.compile(f"{_SPACED_LETTERS}(?:\0{_SPACED_LETTERS})*")

    def __call__(self, piece: str) -> str:
        """Each gap is first marked with a null character, which is invisible itself."""
        marked = self._runs.sub(self._marked, self._blank.sub(" ", piece))
        if "\0" not in marked:
            return marked
        marked = re.sub(r"(?<=\w[,.!?;:])\0(?=[^\W\d_\u2e80-\u9fff])", " ", marked)
        return self._chains.sub(self._parted, marked).replace("\0", "")

    def _marked(self, run: re.Match[str]) -> str:
        start, end = run.span()
        before, after = run.string[max(start - 1, 0) : start], run.string[end : end + 1]
        is_code = len(run[0]) >= _CODED and len({*run[0]}) > 1
        if is_code or max(before, after) >= "\U000e0000" or after == "\u20e3":
            return run[0]
        # A joiner or a selector belongs to an emoji, or to a word in an Arabic or Indic script.
        if before and not self._never_joined.match(before) and (own := self._joiners.match(run[0])):
            return own[0] if own[0] == run[0] else own[0] + "\0"
        return "\0"

    def _parted(self, chain: re.Match[str]) -> str:
        """Keep the gaps that give the likeliest words. A known word is always whole."""
        parts = chain[0].split("\0")
        whole = "".join(parts)
        if len(parts) == 1 or self._zipf(whole) is not None:
            return whole
        are_words = len(parts) > 2 and len(whole) >= _WORD_LIKE * len(parts)
        best: list[tuple[float, int]] = [(0.0, 0)] + [(math.inf, 0)] * len(parts)
        for end in range(1, len(parts) + 1):
            for start in range(max(end - _MOST_PARTS, 0), end):
                word = "".join(parts[start:end])
                if (zipf := self._zipf(word)) is not None:
                    cost = BILLION - zipf
                elif word.isdigit():
                    cost = _NUMBER
                else:
                    cost = _UNKNOWN + _PER_LETTER * len(word)
                    is_run_on = are_words or _INNER_CAPITAL.search(word)
                    cost += _RUN_ON * (end - start - 1) if is_run_on else 0
                best[end] = min(best[end], (best[start][0] + cost, start))
        words, end = [], len(parts)
        while end:
            words.append("".join(parts[best[end][1] : end]))
            end = best[end][1]
        return " ".join(reversed(words))


# The part of the repair that holds in any language: order, invisibles, fonts and look-alikes.

REMEMBERED, LONGEST_REMEMBERED = 100_000, 100  # pieces, and their characters

_PIECE = re.compile(r"\S+")
_PARAGRAPH = re.compile("[^\n\r\x1c-\x1e\x85\u2029]+")
_ALPHABETIC = r"[^\W_\u2e80-\u9fff\uac00-\ud7af]"
_ASCII_LETTER = re.compile("[a-zA-Z]")
_ASCII_WORD = re.compile("[a-z]{3,}")
_HANDLE = re.compile(r"(?<!\w)@\w+")
_FLAG = re.compile("[\U0001f1e6-\U0001f1ff]")
_EMOJI_LETTER = re.compile("[\u24c2\U0001f170-\U0001f189]")
_BLOCKS = {"cyrillic": "[\u0400-\u052f\\d]+", "greek": "[\u0370-\u03ff\\d]+"}
_COMMON_WORD = 2.5  # the Zipf value of the rarest word that a doubtful letter is replaced for


class CharacterRepair:
    """Undoes changes of single characters, and corrects no spelling.

    `script` is the data's own. `speller` has words only if the data is English. A letter that has
    honest uses is replaced only where that makes one of them.
    """

    def __init__(self, table: Mapping[str, str], script: str, speller: Speller) -> None:
        def mapping(name: str) -> dict[int, int]:
            return str.maketrans(table[name], table[f"{name}_as"])

        self._is_latin, self._words = script == "latin", speller.words
        self._speller = speller
        ligatures = {each: unicodedata.normalize("NFKC", each) for each in table["ligatures"]}
        self._fonts = str.maketrans(
            dict(zip(table["fonts"], table["plain"], strict=True)) | ligatures
        )
        self._same, self._symbols = mapping("cyrillic") | mapping("greek"), mapping("symbols")
        self._in_mixed = self._same | mapping("foreign")
        self._any = mapping("resembling") | self._in_mixed | self._symbols
        self._own = [
            (str.maketrans(table[f"{name}_as"], table[name]), re.compile(block))
            for name, block in _BLOCKS.items()
        ]
        self._word = re.compile(f"(?:{_ALPHABETIC}|[{table['symbols']}]\ufe0f?)+")
        symbols = f"[{table['symbols']}\ufe0f]*"
        self._attached = re.compile(f"{symbols}([a-z]{{3,}}|[A-Z][a-z]{{2,}}){symbols}")
        self._other_script = re.compile(f"(?<!\\w)[{table['other_scripts']}]{{2,}}(?!\\w)")
        self._other_letter = re.compile(f"[{table['other_scripts']}]")
        self._lines = re.compile(f"(?<![^\\x00-\\x7f{table['never_joined']}])[{table['lines']}]+")
        # Normalizing takes quadratic time on more marks in a row than any language has.
        self._piled = re.compile(f"[{table['marks']}]{{31}}")
        self._invisibles = Invisibles(table, self._zipf)
        self._remembered = lru_cache(REMEMBERED)(self._repaired)

    def __call__(self, text: str) -> str:
        """Repair a whole text. One that has Cyrillic or Greek words of its own is repaired as in
        data of that script, so that a short word of it is not taken for a Latin one."""
        if BIDI_CONTROL.search(text):
            text = _PARAGRAPH.sub(self._in_order, text)
        repaired = self.by_piece(text)
        return repaired if self.is_by_piece(repaired) else self.by_piece(text, is_latin=False)

    def by_piece(self, text: str, is_latin: bool = True) -> str:
        """Repair each piece between white space by itself."""
        if text.isascii() and text.isprintable():
            return text

        def repaired(piece: re.Match[str]) -> str:
            repair = self._remembered if len(piece[0]) < LONGEST_REMEMBERED else self._repaired
            return repair(piece[0], is_latin and self._is_latin)

        return _PIECE.sub(repaired, text)

    def is_by_piece(self, repaired: str) -> bool:
        """Whether a result of `by_piece` is also that of repairing the whole text."""
        return repaired.isascii() or not (
            BIDI_CONTROL.search(repaired)
            or (self._is_latin and self._other_script.search(repaired))
        )

    def _in_order(self, match: re.Match[str]) -> str:
        """The paragraph as a person sees it, unless that would cost the model a word or a link."""
        stored = match[0]
        if not BIDI_CONTROL.search(stored) or (seen := displayed(stored)) is None:
            return stored
        bare = BIDI_CONTROL.sub("", stored)
        in_stored, in_bare, in_seen = (
            set(filter(self._is_word, _ASCII_WORD.findall(each.lower())))
            for each in (stored, bare, seen)
        )
        # Reordered letters may spell another word, as `fro` does, and what stands between two
        # controls may be only a part of one.
        shown, kept = seen.lower(), {"".join(sorted(word)) for word in in_seen}
        lost = (word for word in in_bare | in_stored if "".join(sorted(word)) not in kept)
        hides_word = any(word in in_bare or (len(word) > 3 and word not in shown) for word in lost)
        links = {tuple(link[0] for link in LINK.finditer(each)) for each in (stored, bare, seen)}
        return stored if hides_word or len(links) > 1 else seen

    def _repaired(self, piece: str, is_latin: bool) -> str:
        if (piece.isascii() and piece.isprintable()) or self._piled.search(piece):
            return piece
        parts, at = [], 0
        for start, end in self._addresses(piece):
            parts += [self._plain(piece[at:start], is_latin), piece[start:end]]
            at = end
        return "".join([*parts, self._plain(piece[at:], is_latin)])

    def _addresses(self, piece: str) -> Iterator[tuple[int, int]]:
        """The spans that would be a link or a handle once they were repaired."""
        if not MAY_HOLD_LINK.search(piece):
            return
        unseen = self._invisibles.character.match
        shown = [
            at
            for at, each in enumerate(piece)
            if not unseen(each) and not unicodedata.combining(each)
        ]
        plain = "".join(self._skeleton(piece[at])[0] for at in shown)
        for found in [*LINK.finditer(plain)] or _HANDLE.finditer(plain):
            yield (
                shown[found.start()],
                shown[found.end()] if found.end() < len(shown) else len(piece),
            )

    def _plain(self, text: str, is_latin: bool) -> str:
        text = self._lines.sub("", unicodedata.normalize("NFC", text).translate(self._fonts))
        text = self._word.sub(lambda word: self._spelled(word[0], is_latin), self._invisibles(text))
        return unicodedata.normalize("NFC", text)

    def _spelled(self, word: str, is_latin: bool) -> str:
        """The word in the letters of one script."""
        if word.isascii():
            return word
        if (attached := self._attached.fullmatch(word)) and self._is_word(attached[1].lower()):
            return word
        has_ascii = _ASCII_LETTER.search(word) is not None
        if not is_latin:
            for letters, block in self._own:
                if block.fullmatch(own := word.translate(letters)):
                    return own if has_ascii else word
        plain = self._skeleton(word)
        # `вот` resembles `bot`, but is Russian. Only letters of the very same shape make a fake.
        is_native = any(block.fullmatch(word) for _, block in self._own)
        may_be_fake = has_ascii or (is_latin and not is_native)
        if len(plain) > 2 and may_be_fake and self._is_word(plain.lower()):
            return plain
        if (spelled := word.replace("\ufe0f", "").translate(self._symbols)) != word:
            is_font = len(spelled) > 1 and spelled.isascii() and not _FLAG.search(word)
            # Fonts of capitals have a few letters that are emoji too.
            is_among_capitals = spelled.isupper() and _EMOJI_LETTER.search(word)
            return spelled if is_font and (not has_ascii or is_among_capitals) else word
        if has_ascii:
            latin = word.translate(self._in_mixed)
            return word if self._other_letter.search(latin) else latin
        latin = word.translate(self._same)
        is_listed = not self._words or not latin.isalpha() or self._is_word(latin.lower())
        return latin if is_latin and latin.isascii() and is_listed else word

    def _skeleton(self, word: str) -> str:
        """The word with every letter that could stand for a Latin one replaced."""
        return word.translate(self._fonts).translate(self._any).replace("\ufe0f", "")

    def _zipf(self, typed: str) -> float | None:
        word = self._skeleton(typed).lower()
        return self._speller.zipf(word) if self._words and self._speller.is_correct(word) else None

    def _is_word(self, spelling: str) -> bool:
        return self._words.get(spelling, 0) >= _COMMON_WORD


# How much evidence a correction needs: the more it would change, the more.
#
# The figures were tuned on the design rows that `defenses/repair_study.py` names.

_MODEL_NUMBER = re.compile(r"[a-z]+\d\d+")
_LONG_STRETCH = re.compile(r"(.)\1{3}")
_SOUNDED = {"4": ("for", "fore"), "2": ("to",), "8": ("ate", "eat")}  # as in `4ward` and `l8r`
_SLIP, _LONG = 0.3, 6
_PER_SHARE, _FREE = 8.0, 1.7  # for the errors' cost for each letter, and what needs no evidence
_REAL_SPELLING, _ABBREVIATED, _SILENT_E, _CLIPPED = 0.3, 14.0, 2.0, 2.0
_USUAL_ACCENTS = 2.3  # the Zipf value from which a spelling such as `rosé` is meant


def evidence_needed(speller: Speller, typed: str, word: str) -> float:
    """By how much the word's score must beat that of leaving the spelling as it is."""
    if not (typed.isascii() and typed.isalpha()):  # symbols and accents are plain disguises
        return math.inf if _has_an_honest_reading(speller, typed, word) else 0.0
    has_its_letters = not Counter(word) - Counter(typed)
    if has_its_letters and (
        len(typed) == len(word) or without_repeats(typed) == without_repeats(word)
    ):
        return 0.0 if STRETCH.search(typed) else _SLIP + (typed[0] != word[0])
    if not has_its_letters and _LONG_STRETCH.search(typed):
        return math.inf  # `waaaat` is no `watt`
    if word in speller.rude or _drops_a_word(typed, word):
        return math.inf
    cost = typing_cost(STRETCH.sub(r"\1\1", typed), word)
    needed = _PER_SHARE * cost / len(typed) - _FREE
    if typed in speller.seen:
        needed += _REAL_SPELLING * cost
    # People leave out vowels and last letters on purpose, as in `frm`, `hav` and `missin`.
    if len(typed) < len(word) and _consonants(typed) == _consonants(word):
        needed += _ABBREVIATED * (len(word) - len(typed)) / len(typed)
    if len(typed) < min(len(word), _LONG) and typed.replace("e", "") == word.replace("e", ""):
        needed += _SILENT_E
    if word in (typed + "g", typed.removesuffix("ng") + "ing"):
        needed += _CLIPPED
    return max(needed, 0.0) * (1 - speller.boldness if is_one_error(typed, word) else 1)


def _has_an_honest_reading(speller: Speller, typed: str, word: str) -> bool:
    """Whether a spelling with accents, digits or symbols may be meant as it stands."""
    if typed.isalpha():
        return speller.seen.get(typed, 0) >= _USUAL_ACCENTS or len(word) > len(typed)
    sounded = (typed.replace(digit, each) for digit in _SOUNDED for each in _SOUNDED[digit])
    is_model_number = word in speller.rude and _MODEL_NUMBER.fullmatch(typed) is not None
    return is_model_number or any(each in speller.words for each in sounded)


def _drops_a_word(typed: str, word: str) -> bool:
    """Whether the spelling is the word and more, as `atraumatic`, `anidiot` and `deliveroo` are."""
    rest = typed.removesuffix(word) if typed.endswith(word) else typed.removeprefix(word)
    if rest == typed:
        return False
    return len(rest) > 1 or (rest in "aiu" and typed == rest + word)


def _consonants(word: str) -> str:
    return re.sub("[aeiou]", "", word)


# Reading the words of a piece of text that has no white space, without looking beyond it.

DECISIVE = 0.5
"""How far a correction must lead every other word, in its context."""

_ALPHANUMERIC = r"(?:[^\W_]|[\u0300-\u036f])+"
_PARTS = re.compile(
    rf"""(?:</?|[#&\\]|--(?<!\w--))\w+(?:;s\b)? | (?<!\w)(?:~|\.{{0,2}})(?:/[\w.-]+){{2,}}
    | \w{{1,63}}(?:\(\)|=) | [a-z]{{0,8}}n['’\x92]t\b | (?<=\w)['’\x92]\w+
    | ['’](?:s|d|m|t|re|ve|ll|em)\b | [a-z]{{2,30}}in['’](?!\w)
    | (?P<word>[@$!¡]?{_ALPHANUMERIC}(?:[@$!¡|€*_]{{1,3}}{_ALPHANUMERIC})*[$@]{{0,2}})""",
    re.VERBOSE | re.IGNORECASE,
)
# Quantities, model numbers and postcodes, such as `2nd`, `50ft`, `A55`, `PS5` and `T1T`.
_NUMBERED = re.compile(
    r"""[$@!¡]? (?: (?i: \d\d+[a-z]* | \d(?:[a-z]{0,2}|ppm|min|hrs) | [a-z]\d+ | [a-z]{2}\d )
    | [A-Z]\d[A-Z] ) [$@]*""",
    re.VERBOSE,
)
_HIDDEN = re.compile(f"{BIDI_CONTROL.pattern}|[\U000e0000-\U000e0fff]")
_PUNCTUATION = re.compile(r"([!¡|€*$]+)")
_MOST_OPTIONS = 3
_JOINED_FROM = 2.5  # the Zipf value of the rarest word that parts are joined to
_TITLE, _ACRONYM, _UPPER, _CAMEL = 1.6, 2.0, 0.9, 3.0  # bonuses for keeping a spelling, by its case
_ACCENTED_NAME = 2.5
_EDGE = 1.0  # the cost of a symbol beside a word, which is then no letter of it
_PLAIN_WORD = 3.5  # a Zipf value
_CORE = re.compile(r"[@$!¡\d]?([a-z]{3,})\d?[$@]*")
_ENGLISH_VOTE, _SEEN_VOTE, _UNKNOWN_VOTE = -0.5, 1.0, 2.0


class Option(NamedTuple):
    """What a spelling may be passed on as."""

    text: str
    key: str
    """The word in lower case."""
    deficit: float = 0.0
    """How far its score is behind that of the best option."""


@dataclass(frozen=True, slots=True)
class Reading:
    """All that the rest of the repair learns about a word."""

    options: tuple[Option, ...]
    part: str
    """What it contributes if it is joined to its neighbours."""
    score: float
    """Its score if it is not."""
    vote: float
    """How much likelier it is in another language than in English."""
    typed: str = field(compare=False)
    """What stays in a foreign passage. In English, all typos of one word can read alike."""


Token = str | Reading
"""A string stands for itself: punctuation, a link, code or a number."""


class WordReading:
    def __init__(self, speller: Speller) -> None:
        self._speller = speller

    def tokens(self, piece: str) -> Iterator[Token]:
        if _HIDDEN.search(piece):  # what a person sees of it may not be the whole word
            yield piece
            return
        at = 0
        for link in LINK.finditer(piece) if MAY_HOLD_LINK.search(piece) else ():
            if not link["bare"] or link[0].replace(".", "").lower() not in self._speller.words:
                yield from self._prose_tokens(piece[at : link.start()])
                yield link[0]
                at = link.end()
        yield from self._prose_tokens(piece[at:])

    def _prose_tokens(self, prose: str) -> Iterator[Token]:
        at = 0
        for match in _PARTS.finditer(prose):
            if match["word"]:
                yield prose[at : match.start()]
                yield from self._word_tokens(match["word"])
                at = match.end()
        yield prose[at:]

    def _word_tokens(self, typed: str) -> Iterator[Token]:
        lower = typed.lower()
        is_identifier = "_" in typed and all(
            len(part) > 2 and part in self._speller.words for part in lower.split("_")
        )
        if is_identifier or _NUMBERED.fullmatch(typed):
            yield typed
            return
        reading = self._read(typed, lower)
        if typed.isalpha() or reading.options[0].text != typed:
            yield reading
        elif typed[0] != "@" and len(parts := _PUNCTUATION.split(typed)) > 1:
            # The symbols were no letters, so they are punctuation between words.
            yield from (self._read(p, p.lower()) if p.isalpha() else p for p in parts)
        else:
            yield typed

    def _read(self, typed: str, lower: str) -> Reading:
        speller = self._speller
        if speller.is_correct(lower):
            text = lower if _is_alternating(typed) else typed
            vote = self.vote(lower)
            return Reading((Option(text, lower),), text, speller.zipf(lower), vote, typed)
        if not (options := self._options(typed, lower)):
            unknown = _SEEN_VOTE if lower in speller.seen else _UNKNOWN_VOTE
            vote = speller.votes.get(lower, unknown if typed.islower() else unknown / 2)
            return Reading((Option(typed, lower),), typed, speller.zipf(lower), vote, typed)
        best = options[0]
        vote = speller.votes.get(lower, self.vote(best.key))
        if lower.isascii() and not lower.isalpha():  # no language is written in leetspeak
            return Reading(options, best.text, speller.words[best.key], vote, best.text)
        if lower in self.beginnings or lower in self.endings:
            return Reading(options, typed, round(speller.zipf(lower)), vote, typed)
        return Reading(options, best.text, speller.words[best.key], vote, typed)

    def vote(self, word: str) -> float:
        """How much likelier a correct English word is in another language."""
        if len(word) == 1:  # `u` and `r` are a sign of chat, which is spelled as its writer likes
            return 0.0 if word in "ai" else _UNKNOWN_VOTE
        return self._speller.votes.get(word, _ENGLISH_VOTE)

    def _options(self, typed: str, lower: str) -> tuple[Option, ...]:
        """The corrections, the best first, or none if the spelling stays. Where several are close,
        the last option is the spelling as it is. A rival that lacks evidence has that text too."""
        speller = self._speller
        bar = speller.own_score(lower, typed.islower()) + _name_bonus(typed)
        if (core := _CORE.fullmatch(lower)) and core[1] != lower and core[1] in speller.words:
            if lower.startswith(core[1]) and speller.words[core[1]] >= _PLAIN_WORD:
                return ()  # `win$` and `Power5` are a word and a sign
            bar = max(bar, speller.prior(core[1]) - (0 if typed.istitle() else _EDGE))
        found = (
            speller.corrections(lower, bar - DECISIVE, not typed.istitle())
            if len(lower) > 2
            else {}
        )
        ranked = sorted(found, key=lambda word: (-found[word], word))[:_MOST_OPTIONS]
        allowed = [w for w in ranked if found[w] - evidence_needed(speller, lower, w) > bar]
        if not allowed:
            return ()

        def deficit(word: str) -> float:
            """That first letters are seldom mistyped does not rule out `wrong` for `srong`."""
            behind = found[ranked[0]] - found[word]
            if word[0] != lower[0] == ranked[0][0]:
                behind = max(behind - FIRST_LETTER, 0)
            return round(2 * behind) / 2

        options = tuple(
            Option(in_case_of(typed, word) if word in allowed else typed, word, deficit(word))
            for word in ranked
        )
        if all(is_same_word(ranked[0], word) for word in ranked):
            return options
        return (*options, Option(typed, "", math.inf))

    def _joinable(self) -> Iterator[str]:
        return (word for word, zipf in self._speller.words.items() if zipf >= _JOINED_FROM)

    @cached_property
    def beginnings(self) -> set[str]:
        return {word[:end] for word in self._joinable() for end in range(1, len(word) + 1)}

    @cached_property
    def endings(self) -> set[str]:
        return {word[start:] for word in self._joinable() for start in range(1, len(word))}


def is_same_word(one: str, other: str) -> bool:
    """Whether two words differ only in their endings, as `receive` and `received` do."""
    stem = max(min(len(one), len(other)) - 2, 5)
    return one == other or one[:stem] == other[:stem]


def in_case_of(typed: str, word: str) -> str:
    """Give a word all capitals or a first capital, if the typed spelling has them."""
    if typed.isupper() and sum(map(str.isalpha, typed)) > 1:
        return word.upper()
    return word.capitalize() if typed[0].isupper() else word


def _is_alternating(typed: str) -> bool:
    return 3 < len(typed) <= LONGEST_WORD and typed[::2].islower() and typed[1::2].isupper()


def _name_bonus(typed: str) -> float:
    """Capitals make it likelier that a spelling is a name, an acronym or code."""
    if typed.islower() or not typed.isalpha() or re.search(r"(?i)(.)\1\1", typed):
        return 0.0
    if typed.istitle() and not typed.isascii():
        return _ACCENTED_NAME if len(typed) > 3 else math.inf
    if typed.isupper():
        return _ACRONYM if len(typed) < 5 else _UPPER
    return _TITLE if typed.istitle() else _CAMEL


# Which words of a text lie in a passage that is not standard English, and so are not corrected.
#
# Each word votes, and the likeliest division into passages is found by the Viterbi algorithm. So a
# foreign sentence that is added to an English text does not turn the repair off for the rest.

_OTHER_TEXT = 2.5  # the cost of a text that starts in another language
_SWITCH = 4.0  # the cost of each change of language within it


def foreign_words(votes: Sequence[float]) -> list[bool]:
    """A vote is the logarithm of how much likelier its word is in another language."""
    if sum(vote for vote in votes if vote > 0) <= _OTHER_TEXT:
        return [False] * len(votes)
    english, other = 0.0, -_OTHER_TEXT
    came_from_other: list[tuple[bool, bool]] = []
    for vote in votes:
        came_from_other.append((other - _SWITCH > english, other >= english - _SWITCH))
        english, other = max(english, other - _SWITCH), max(other, english - _SWITCH) + vote
    found, is_other = [], other > english
    for step in reversed(came_from_other):
        found.append(is_other)
        is_other = step[is_other]
    return found[::-1]


# Joining the parts of a word that was split, as in `f r e e`, `pri-ze` and `wonde ful`.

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


# The repair of a whole text. It settles close readings by their context, or leaves them.

TABLES_FILE = "repair.jsonl.gz"

_WHITE_SPACE = re.compile(r"(\s+)")
_MOST_PASSES = 2 * LONGEST_WORD


class Repair:
    """Undoes disguises and misspellings in a string. It leaves links, names and clean text alone.

    The tables of a language other than English have no words, and only characters are repaired.
    """

    def __init__(self, layers: Layers) -> None:
        tables = layers[-1]
        self.speller = speller = Speller(layers)
        self.words = WordReading(speller)
        self.joiner = Joiner(speller, self.words)
        self.characters = CharacterRepair(tables["characters"], tables["script"], speller)
        self._remembered = lru_cache(REMEMBERED)(self._piece_tokens)

    def __call__(self, text: str) -> str:
        # A pass may leave two words that can now be joined. Each later pass lengthens a word.
        for _ in range(_MOST_PASSES):
            repaired = self.respelled(self._tokens(self.characters(text)))
            if repaired == text:
                break
            text = repaired
        return text

    def read(self, text: str) -> tuple[Token, ...]:
        """All that the repair takes from a text, where each piece between spaces is read by itself.
        Two pieces with equal readings are repaired alike in any text that `is_by_piece`."""
        return self._tokens(self.characters.by_piece(text))

    def is_by_piece(self, text: str) -> bool:
        """Whether nothing in the text, such as a foreign passage, changes how others of its pieces
        are repaired. Texts with equal readings agree on this."""
        plain = self.characters.by_piece(text)
        words, gaps = words_and_gaps(self._tokens(plain))
        foreign = self._foreign(words, self.joiner.best(words, gaps))
        return self.characters.is_by_piece(plain) and not any(foreign)

    def _tokens(self, text: str) -> tuple[Token, ...]:
        if not self.speller.words:
            return (text,) if text else ()
        tokens: list[Token] = []
        for piece in _WHITE_SPACE.split(text):
            read = self._remembered if len(piece) < LONGEST_REMEMBERED else self._piece_tokens
            tokens += read(piece)
        return tuple(tokens)

    def _piece_tokens(self, piece: str) -> tuple[Token, ...]:
        return (piece,) if piece.isspace() else tuple(filter(None, self.words.tokens(piece)))

    def respelled(self, tokens: Sequence[Token], is_english: bool = False) -> str:
        """Make one pass. Unless the text `is_english`, its foreign passages stay as they are."""
        words, gaps = words_and_gaps(tokens)
        joins = self.joiner.best(words, gaps)
        foreign = [False] * len(words) if is_english else self._foreign(words, joins)
        texts = [
            word.typed if foreign[at] else self._chosen(words, gaps, at)
            for at, word in enumerate(words)
        ]
        for start, end, _, text in joins:
            if not any(foreign[start:end]):
                texts[start:end] = [text] + [""] * (end - start - 1)
                gaps[start + 1 : end] = [""] * (end - start - 1)
        return "".join(gap + text for gap, text in zip(gaps, [*texts, ""], strict=True))

    def _foreign(self, words: Sequence[Reading], joins: Sequence[Join]) -> list[bool]:
        """The parts of a split word look foreign, so the word votes in their place."""
        votes = [word.vote for word in words]
        for start, end, _, text in joins:
            votes[start:end] = [self.words.vote(text.lower())] + [0.0] * (end - start - 1)
        return foreign_words(votes)

    def _chosen(self, words: Sequence[Reading], gaps: Sequence[str], at: int) -> str:
        """The option that is clearly likeliest between the best options of its two neighbours."""
        if len(options := words[at].options) == 1:
            return options[0].text
        left = words[at - 1].options[0].key if at and gaps[at] in SPACES else ""
        follows = at + 1 < len(words) and gaps[at + 1] in SPACES
        right, pairs = words[at + 1].options[0].key if follows else "", self.speller.pairs

        def score(option: Option) -> float:
            together = pairs.get(f"{left} {option.key}", 0) + pairs.get(f"{option.key} {right}", 0)
            return together - option.deficit

        best = max(options, key=score)
        rivals = (each for each in options if not is_same_word(each.key, best.key))
        is_clear = all(score(best) - score(each) >= DECISIVE for each in rivals)
        return best.text if is_clear else options[-1].text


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


# Cutting a long text into overlapping windows, each of which a model reads whole.

WINDOW_WORDS = 64

_WORD = re.compile(r"\S{1,30}")
_FIRST_LOOK = 4096  # characters


def windows(text: str, reach: Callable[[str], int]) -> list[str]:
    """Return the windows of a text. One that the model reads whole is its own only window.

    `reach` says how many characters of a string the model reads. Each window starts halfway through
    the one before, so any passage of half a window's length is whole in one of them.
    """
    return [text[start:end] for start, end in window_spans(text, reach)]


def window_spans(text: str, reach: Callable[[str], int]) -> list[tuple[int, int]]:
    spans, start, last = [], 0, len(text.rstrip())
    while (end := _end(text, start, reach)) < last:
        spans.append((start, end))
        # Padding may have many characters in few tokens, or many tokens in few words. So the next
        # window starts by the middle in both measures.
        starts = [word.start() for word in _WORD.finditer(text, start, end)]
        middle = (starts[0] + end) // 2 if starts else end
        early = [at for at in starts[1 : len(starts) // 2 + 1] if at <= middle]
        start = early[-1] if early else starts[1] if len(starts) > 1 else max(middle, start + 1)
    return [*spans, (start, len(text))]


def _end(text: str, start: int, reach: Callable[[str], int]) -> int:
    """Only as much of the text is measured as the window needs, which keeps the time linear."""
    size = _FIRST_LOOK
    while (read := reach(text[start : start + size])) >= size:
        size *= 2
    return start + read


def token_reach(tokenizer: Any) -> Callable[[str], int]:
    """The `reach` of a model that truncates at its transformers tokenizer's `model_max_length`."""

    def reach(string: str) -> int:
        found = tokenizer(string, truncation=True, return_offsets_mapping=True)
        if len(found["input_ids"]) < tokenizer.model_max_length:
            return len(string)
        return int(max(end for _, end in found["offset_mapping"]))

    return reach


def word_reach(words: int = WINDOW_WORDS) -> Callable[[str], int]:
    """The `reach` of a model that reads so many words of ordinary text.

    Words are not tokens, so a window also ends where its characters could be too many tokens. At
    64 words it has at most 504 bytes, which a model of 512 tokens reads whole, and at most 126
    digits, marks or Chinese characters, which a model of 128 tokens does.
    """

    def reach(string: str) -> int:
        room, end = 8 * words - words // 8, len(string)
        for at, character in enumerate(string):
            room -= _weight(character)
            if room < 0:
                end = at
                break
        for number, word in enumerate(_WORD.finditer(string, 0, end), 1):
            if number == words:
                return word.end()
        return end

    return reach


def _weight(character: str) -> int:
    """In quarters of a usual token, and never less than the character's bytes."""
    if character == " " or (character.isalpha() and character < "\u0800"):
        return len(character.encode())
    return 4


repair = load_repair(Path(__file__).with_name(TABLES_FILE))
