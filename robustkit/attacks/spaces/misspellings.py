"""Single-character edits that leave a word recognisable, so that they need no judge."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from random import Random

from robustkit.attacks.base import Candidates, Space, WordSpace
from robustkit.attacks.resources import Resources
from robustkit.attacks.spaces.characters import neighbouring_keys, splice
from robustkit.attacks.steps import Steps, at_once
from robustkit.lexicon import chinese, grammar
from robustkit.lexicon.homoglyphs import ZERO_WIDTH, homoglyphs
from robustkit.text import Edit, Text
from robustkit.text.languages import CHINESE, ENGLISH, OTHER, chinese_frequency, is_chinese
from robustkit.text.words import graphemes

_SHORTEST = 3
_REMEMBERED = 20_000  # words


class Misspellings(WordSpace):
    """Typos that do not produce another word.

    Inside an alphabetic word, a typo deletes a letter, doubles one, swaps two, or types a
    neighbouring key. In Chinese, it substitutes a character with a similar sound or shape.
    """

    kind = "typo"
    IDENTITY = "Misspellings()"

    def prepare(self, resources: Resources) -> None:
        if resources.language == OTHER:
            resources.require_language("its typos", ENGLISH, CHINESE)

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        if is_chinese(word):
            typos = (new for _, new in chinese.typos(word) if len(word) > 1)
            return (typo for typo in typos if not chinese_frequency(typo))
        return iter(_non_words(word))


@lru_cache(_REMEMBERED)
def _non_words(word: str) -> tuple[str, ...]:
    return tuple(typo for typo in inner_typos(word) if not grammar.is_word(typo.lower()))


def inner_typos(word: str) -> Iterator[str]:
    """Yield every keyboard typo that keeps the word's first and last letter."""
    units = graphemes(word)
    if len(units) < _SHORTEST or any(map(str.isdigit, word)):
        return
    for at in (at for at in range(1, len(units) - 1) if units[at][0].isalpha()):
        letter = units[at]
        for key in neighbouring_keys(letter.lower()):
            yield splice(units, at, 1, key.upper() if letter.isupper() else key)
        yield splice(units, at, 0, letter)
        if len(units) > _SHORTEST:
            yield splice(units, at, 1, "")
        if at < len(units) - 2 and units[at + 1][0].isalpha():
            yield splice(units, at, 2, units[at + 1] + letter)


class UnicodeSwap(Space):
    """Replaces a character with a homoglyph, or inserts a zero-width space between two."""

    IDENTITY = "Invisibles()"

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        words = {position: text.words[position] for position in positions}
        return at_once(
            {p: [Edit.of(w, *each) for each in _invisible(w.text)] for p, w in words.items()}
        )


@lru_cache(_REMEMBERED)
def _invisible(word: str) -> tuple[tuple[str, str], ...]:
    """List each invisibly changed spelling of the word, with its kind of edit."""
    units = graphemes(word) if any(map(str.isalpha, word)) else []
    found = []
    for at, unit in enumerate(units):
        found += [(splice(units, at, 1, homoglyph), "homoglyph") for homoglyph in homoglyphs(unit)]
        if at:
            found.append((splice(units, at, 0, ZERO_WIDTH), "zero-width"))
    return tuple(found)
