"""Which words a lower-case spelling may stand for: a noisy channel (Kernighan et al., 1990).

Scores are on the Zipf scale, the logarithm of a word's count in a billion words. A correction's
score is its word's, less the cost of the typing errors.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from typing import Any

from robustkit.repair.typing_errors import (
    CHEAPEST_ERROR,
    is_one_error,
    repetition_cost,
    typing_cost,
    without_repeats,
)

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
