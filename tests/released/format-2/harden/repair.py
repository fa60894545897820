"""Undoes disguises and misspellings in a text, before a classifier reads it.

    from repair import repair
    repair("Cla1m your fr ee prizeee")

robustkit wrote this file, under the Apache License 2.0. It needs only Python 3.11 or later, and
repair.jsonl.gz beside it. The terms of its English word lists are under their key "notice".
"""

import gzip
import json
import math
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice, pairwise, permutations, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple

# The part of the repair that holds in any language: invisible characters, fonts, look-alikes.

_OVERRIDDEN = re.compile("\u202e([^\u202c\u202e]*)")
_LETTER_RUN = re.compile(r"[^\W\d_]+")


class CharacterRepair:
    """Repairs a piece of text that has no white space.

    `script` is the data's own. If `is_word` is given, the data is English, and a letter that only
    resembles a Latin one is replaced too, where that makes a word.
    """

    def __init__(
        self, table: Mapping[str, str], script: str, is_word: Callable[[str], bool] | None
    ) -> None:
        self._invisible = re.compile(f"[{table['invisible']}]")
        # A joiner or a selector belongs to an emoji, or to a word in an Arabic or Indic script.
        joiners = f"[{table['joiners']}]+"
        self._idle_joiners = re.compile(f"(?<![^{table['never_joined']}]){joiners}(?!\u20e3)")
        self._fonts = str.maketrans(table["fonts"], table["plain"])
        self._latin = str.maketrans(
            table["cyrillic"] + table["greek"], table["cyrillic_as"] + table["greek_as"]
        )
        self._others = [
            str.maketrans(table[f"{name}_as"], table[name]) for name in ("cyrillic", "greek")
        ]
        self._blocks = [re.compile("[\u0400-\u052f]+"), re.compile("[\u0370-\u03ff]+")]
        self._resembling = str.maketrans(table["resembling"], table["resembled"])
        self._script, self._is_word = script, is_word

    def __call__(self, piece: str) -> str:
        if piece.isascii() and piece.isprintable():
            return piece
        piece = _OVERRIDDEN.sub(lambda match: match[1][::-1], piece)
        piece = self._invisible.sub("", piece).translate(self._fonts)
        return _LETTER_RUN.sub(self._in_one_script, self._idle_joiners.sub("", piece))

    def _in_one_script(self, match: re.Match[str]) -> str:
        word = match[0]
        if word.isascii():
            return word
        latin, has_ascii = word.translate(self._latin), any(map(str.isascii, word))
        own = [word.translate(table) for table in self._others]
        fitting = [
            each for each, block in zip(own, self._blocks, strict=True) if block.fullmatch(each)
        ]
        if fitting and self._script != "latin":
            return fitting[0] if has_ascii else word
        plain = latin.translate(self._resembling)
        if self._is_word and plain != latin and has_ascii and self._is_word(plain.lower()):
            return plain
        if not any(block.search(latin) for block in self._blocks):
            return latin if has_ascii or self._script == "latin" else word
        return fitting[0] if fitting and has_ascii and self._script != "latin" else word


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
_FIRST, _LAST = 0.9, 0.3  # on top, for a wrong first or last letter
_STRETCHED, _SINGLE = 0.2, 0.6  # a long run, and on top if the word has the letter only once
CHEAPEST_ERROR = _DOUBLED

_RUN = re.compile(r"(.)\1*")
_REPEAT = re.compile(r"(.)(?=\1)")


def without_repeats(word: str) -> str:
    return _REPEAT.sub("", word)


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
    return row[-1] + _FIRST * (typed[0] != word[0]) + _LAST * (typed[-1] != word[-1])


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

LONGEST_WORD = 30
MARGIN = 1.2
"""How far behind the best correction another may be, and still win by its context."""

_SYMBOLS = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b"}
_SYMBOLS |= {"9": "g", "2": "z", "@": "a", "$": "s", "!": "il", "¡": "i", "|": "il", "€": "e"}
_RAREST = 1.5  # the Zipf value of the rarest word that a typo is taken for
_MOST_READINGS = 16  # of one spelling's symbols
_STRETCH = re.compile(r"(.)\1{2,}")
_PREFIXES = ("un", "re", "de", "non", "pre", "anti", "over", "under", "sub", "semi", "mis", "co")
_SUFFIXES = ("s", "ly", "ness", "less", "ish", "like", "able", "er", "ers", "ed", "ing", "y")
_SKELETON = str.maketrans("ckqzjv", "sssssf", "aeiouyhw")

# These were tuned on the design halves that `defenses/repair_study.py` names.
_SEEN, _SHORT = 0.5, 0.1  # bonuses of a spelling that real text has, and for each letter under six
_UNSEEN, _LETTERS = 4.6, 0.7  # an unknown word's score, and the weight of its letters' probability
_DERIVED, _CODE = 0.0, 1.5  # the scores of an unknown compound, and of letters mixed with digits
_SYMBOL, _ACCENT, _STRETCH_KEPT = 0.5, 0.3, 2.0  # costs
_COMMON, _SLOPE = 4.5, 0.4
_SETTLED, _SHORT_LETTERS, _LISTED = 3.0, 6, 1.2
_WELL_EXPLAINED = 2.0


Layers = Sequence[Mapping[str, Any]]
"""Tables, of which a later one adds to the earlier ones and overrides them."""


def _values(layers: Layers, name: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for layer in layers:
        for value, entries in layer.get(name, {}).items():
            found.update(dict.fromkeys(entries.split(","), float(value)))
    return found


class Speller:
    """`words` are correct, and are the only corrections. `seen` spellings occur in real text, and
    are names, rare words or common misspellings, so each is weighed against its corrections."""

    def __init__(self, layers: Layers) -> None:
        self.words, self.seen = _values(layers, "words"), _values(layers, "seen")
        self.pairs = _values(layers, "pairs")
        """How much likelier two words are together than apart."""
        self._trigrams = _values(layers, "trigrams")
        self._boldness: float = layers[-1].get("boldness", 0.0)

    def is_settled(self, typed: str) -> bool:
        """Whether a spelling is always kept. A short, rare word may be a typo of a common one."""
        zipf = self.words.get(typed)
        return zipf is not None and (zipf >= _SETTLED or len(typed) > _SHORT_LETTERS)

    def own_score(self, typed: str) -> float:
        """The score of leaving a spelling as it is."""
        if typed in self.words:
            return self.words[typed] + _LISTED - self._boldness
        score = self._unseen_score(typed)
        if typed in self.seen:
            # A short spelling is near many words by chance.
            score = max(score, self.seen[typed] + _SEEN + _SHORT * max(6 - len(typed), 0))
        return score - self._boldness - _STRETCH_KEPT * bool(_STRETCH.search(typed))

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

    def _unseen_score(self, typed: str) -> float:
        """An unknown word is as likely as its letters, or as the word that it is derived from."""
        if not typed.isalpha():
            return _CODE
        padded = f"^^{typed[:LONGEST_WORD]}$"
        letters = sum(
            self._trigrams.get(padded[at : at + 3], -4.0) for at in range(len(padded) - 2)
        )
        derived = _DERIVED if self._is_derived(typed) else -99.0
        return max(_UNSEEN + _LETTERS * letters, derived)

    def _is_derived(self, typed: str) -> bool:
        stems = [typed.removeprefix(each) for each in _PREFIXES]
        stems += [typed.removesuffix(each) for each in _SUFFIXES]
        if any(len(stem) > 3 and stem in self.words for stem in stems):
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
        for letters in islice(
            product(*(_SYMBOLS.get(each, each) for each in bare)), _MOST_READINGS
        ):
            for word, score in self._repeated("".join(letters)):
                found[word] = max(score - cost, found.get(word, -99.0))
        if typed.count("*") == 1:
            for word in (typed.replace("*", letter) for letter in "aeiouyhcrstnl"):
                if word in self.words:
                    found[word] = self.prior(word) - cost - _SYMBOL
        return found

    def _mistyped(self, typed: str, floor: float, look_far: bool) -> dict[str, float]:
        found = {word: score for word, score in self._repeated(typed) if word != typed}
        typed, stretches = _STRETCH.subn(r"\1\1", typed)
        if not (5 if stretches else 3) <= len(typed) <= LONGEST_WORD:
            return found
        shorter = _deletions(typed)
        index = self._by_deletion
        near = {word for key in (typed, *shorter) for word in index.get(key, "").split()}
        self._score(typed, near if stretches else near - {typed}, found, floor, CHEAPEST_ERROR)
        # Two errors are looked for only if one does not explain the spelling well.
        if look_far and len(typed) > 4 and max([floor, *found.values()]) < _WELL_EXPLAINED:
            keys = {key for each in shorter for key in _deletions(each)}
            far = {word for key in keys for word in index.get(key, "").split()}
            far.update(self._by_skeleton.get(_skeleton(typed), "").split())
            far = {word for word in far - near - {typed} if abs(len(word) - len(typed)) < 4}
            self._score(typed, far, found, floor, 2 * CHEAPEST_ERROR)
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
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))


# Reading the words of a piece of text that has no white space, without looking beyond it.

_ENDINGS = "com|net|org|edu|gov|biz|info|co|uk|io|tv|us|ly|de|ru|eu|html?|php|pdf|txt|exe|py|js"
_ALPHANUMERIC = r"(?:[^\W_]|[\u0300-\u036f])+"
_PARTS = re.compile(
    rf"""(?:[a-z][a-z\d+]{{1,15}}://|www\.)\S*
    | [\w.+-]{{1,64}}@[\w-]{{1,63}}\.\w[\w.-]*
    | (?:[\w-]{{1,63}}\.){{1,6}}(?:{_ENDINGS})\b\S*
    | [\w-]{{1,63}}\.[a-z]{{2,6}}/\S*
    | (?:</?|[#&\\]|--(?<!\w--))\w+(?:;s\b)? | (?<!\w)(?:~|\.{{0,2}})(?:/[\w.-]+){{2,}}
    | \w{{1,63}}(?:\(\)|=) | [a-z]{{0,8}}n['’]t\b | (?<=\w)['’]\w+
    | ['’](?:s|d|m|t|re|ve|ll|em)\b
    | (?P<word>[@$!¡]?{_ALPHANUMERIC}(?:[@$!¡|€*_]{{1,3}}{_ALPHANUMERIC})*[$@]{{0,2}})""",
    re.VERBOSE | re.IGNORECASE,
)
_QUANTITY = re.compile(r"[$@!¡]?\d+(?:st|nd|rd|th|[ap]m|[a-z]|ppm|[kmg]b|min|hrs?)?[$@]*")
_PUNCTUATION = re.compile(r"([!¡|€*$]+)")
_MOST_OPTIONS = 3
_JOINED_FROM = 2.5  # the Zipf value of the rarest word that parts are joined to
_TITLE, _ACRONYM, _UPPER, _CAMEL = 1.6, 2.0, 0.9, 3.0  # bonuses for keeping a spelling, by its case
_EDGE = 1.0  # the cost of a symbol beside a word, which is then no letter of it
_CORE = re.compile(r"[@$!¡]?([a-z]{3,})\d?[$@]*")


class Option(NamedTuple):
    """A word that a spelling may stand for."""

    text: str
    key: str
    """The word in lower case."""
    deficit: float = 0.0
    """How far its score is behind that of the best option."""


class Reading(NamedTuple):
    """All that the rest of the repair learns about a word."""

    options: tuple[Option, ...]
    part: str
    """What it contributes if it is joined to its neighbours."""
    score: float
    """Its score if it is not."""


Token = str | Reading
"""A string stands for itself: punctuation, a link, code or a number."""


class WordReading:
    def __init__(self, speller: Speller) -> None:
        self._speller = speller

    def tokens(self, piece: str) -> Iterator[Token]:
        at = 0
        for match in _PARTS.finditer(piece):
            if match["word"]:
                yield piece[at : match.start()]
                yield from self._word_tokens(match["word"])
                at = match.end()
        yield piece[at:]

    def _word_tokens(self, typed: str) -> Iterator[Token]:
        lower = typed.lower()
        is_identifier = "_" in typed and all(
            len(part) > 2 and part in self._speller.words for part in lower.split("_")
        )
        if is_identifier or _QUANTITY.fullmatch(lower):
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
        if speller.is_settled(lower):
            text = lower if _is_alternating(typed) else typed
            return Reading((Option(text, lower),), text, speller.words[lower])
        own = speller.own_score(lower)
        bar = own + _name_bonus(typed)
        if (core := _CORE.fullmatch(lower)) and core[1] != lower and core[1] in speller.words:
            bar = max(bar, speller.prior(core[1]) - _EDGE)
        if len(lower) < 3 or not (found := speller.corrections(lower, bar, not typed.istitle())):
            return Reading(
                (Option(typed, lower),),
                typed,
                speller.words.get(lower, speller.seen.get(lower, own)),
            )
        ranked = sorted(found, key=lambda word: (-found[word], word))[:_MOST_OPTIONS]
        best = found[ranked[0]]
        options = tuple(
            Option(in_case_of(typed, word), word, round(2 * (best - found[word])) / 2)
            for word in ranked
        )
        if lower in self.beginnings or lower in self.endings:
            return Reading(options, typed, round(best))
        # Nothing is kept of the typo, so all typos of a word read alike unless one is ambiguous.
        return Reading(options, options[0].text, speller.words[ranked[0]])

    def _joinable(self) -> Iterator[str]:
        return (word for word, zipf in self._speller.words.items() if zipf >= _JOINED_FROM)

    @cached_property
    def beginnings(self) -> set[str]:
        return {word[:end] for word in self._joinable() for end in range(1, len(word) + 1)}

    @cached_property
    def endings(self) -> set[str]:
        return {word[start:] for word in self._joinable() for start in range(1, len(word))}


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
    if typed.isupper():
        return _ACRONYM if len(typed) < 5 else _UPPER
    return _TITLE if typed.istitle() else _CAMEL


# The repair of a whole text. It joins split words, and settles ambiguous ones by context.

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
    """The `reach` of a model that reads so many words. 30 characters count as a word at most."""

    def reach(string: str) -> int:
        for number, word in enumerate(_WORD.finditer(string), 1):
            if number == words:
                return word.end()
        return len(string)

    return reach


repair = load_repair(Path(__file__).with_name(TABLES_FILE))
