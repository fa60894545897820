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
    repetition_cost,
    typing_cost,
    without_repeats,
)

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
