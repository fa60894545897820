"""Typos of one character, for the `typo` threat and for the papers' attacks.

They work on graphemes, so none cuts a character in two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from robustkit.attacks.parts import Resources
from robustkit.attacks.scheduler import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space, WordSpace
from robustkit.lexicon import chinese, grammar
from robustkit.text import Edit, Text
from robustkit.text.languages import CHINESE, ENGLISH, OTHER, chinese_frequency, is_chinese
from robustkit.text.words import Word, graphemes

# Cyrillic, Greek, Armenian and other letters that look like Latin ones, and the digit 1 for l.
_LOOK_ALIKES = dict(
    zip("abcdeghijklmnopqrsuvwxyzABCEHKMOPTX", "аЬсԁеɡһіјκ1ｍոорԛгѕսνԝхуᴢАВСЕНКМОРТХ", strict=True)
)


_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_DIGITS = {"i": "1", "l": "1", "z": "2", "e": "3", "a": "4", "s": "5", "g": "69", "b": "8"}
_DIGITS |= {"q": "9", "o": "0"}
_SAMPLES = 3
_SHORTEST = 3
_REMEMBERED = 20_000  # words


class Site(NamedTuple):
    """A place in a word: a character (`removed` 1) or the gap before one (`removed` 0)."""

    at: int
    removed: int


def splice(units: list[str], at: int, removed: int, new: str) -> str:
    """Replace `removed` graphemes at index `at` with `new`, and join the result."""
    return "".join([*units[:at], new, *units[at + removed :]])


def _letters(word: str, least: int) -> list[str]:
    """Return a word's graphemes, or none if it is too short or has no letter, like a number."""
    units = graphemes(word)
    return units if len(units) >= least and any(map(str.isalpha, word)) else []


def neighbouring_keys(letter: str) -> str:
    """Return the adjacent keys on QWERTY, where each row is half a key right of the one above.
    They have the letter's case."""
    if letter != letter.lower():
        return neighbouring_keys(letter.lower()).upper()
    for row, keys in enumerate(_KEYBOARD):
        if (at := keys.find(letter)) >= 0:
            above = _KEYBOARD[row - 1][at : at + 2] if row else ""
            below = "".join(keys[max(at - 1, 0) : at + 1] for keys in _KEYBOARD[row + 1 : row + 2])
            return above + keys[max(at - 1, 0) : at] + keys[at + 1 : at + 2] + below
    return ""


def typos(word: str, rng: Random) -> Iterator[str]:
    """Sample SemAttack's typos, three of each kind.

    The kinds are deleting an inner letter, swapping two inner letters, and typing a neighbouring
    key or a digit that looks like the letter.
    """
    units = _letters(word, 3)
    inner = range(1, len(units) - 1)
    for _ in range(_SAMPLES if units else 0):
        yield splice(units, rng.choice(inner), 1, "")
        if len(units) >= 5:
            a, b = sorted(rng.sample(inner, 2))
            yield splice(units, a, b - a + 1, "".join([units[b], *units[a + 1 : b], units[a]]))
        at = rng.randrange(len(units))
        if keys := neighbouring_keys(units[at]) + _DIGITS.get(units[at].lower(), ""):
            yield splice(units, at, 1, rng.choice(keys))


class LetterSpace(WordSpace):
    """Edits for words that are spelled in Latin letters."""

    kind = "typo"

    def prepare(self, resources: Resources) -> None:
        if resources.language in (CHINESE, OTHER):
            resources.require_language("its typos", ENGLISH)


class RandomTypos(LetterSpace):
    """One random typo of each kind: an adjacent swap, a substitution, a deletion, an insertion."""

    IDENTITY = "RandomTypos()"

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        if not (units := _letters(word, 2)):
            return
        letters = ascii_uppercase if word.isupper() else ascii_lowercase
        at = rng.randrange(len(units) - 1)
        yield splice(units, at, 2, units[at + 1] + units[at])
        yield splice(units, rng.randrange(len(units)), 1, rng.choice(letters))
        yield splice(units, rng.randrange(len(units)), 1, "")
        yield splice(units, rng.randrange(len(units)), 0, rng.choice(letters))


class InnerTypos(LetterSpace):
    """One random typo of each kind inside the word: inserting a space, deleting, swapping."""

    IDENTITY = "InnerTypos()"

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        units = _letters(word, 2)
        if units:
            yield splice(units, rng.randrange(1, len(units)), 0, " ")
        if len(units) > 2:
            yield splice(units, rng.randrange(1, len(units) - 1), 1, "")
        if len(units) > 3:
            at = rng.randrange(1, len(units) - 2)
            yield splice(units, at, 2, units[at + 1] + units[at])


class HomoglyphSwap(LetterSpace):
    """Replaces each letter in turn with a character that looks like it."""

    kind = "homoglyph"
    IDENTITY = "LookAlikes()"

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        units = _letters(word, 2)
        return (
            splice(units, at, 1, _LOOK_ALIKES[u]) for at, u in enumerate(units) if u in _LOOK_ALIKES
        )


@dataclass(frozen=True)
class EveryTypo(LetterSpace):
    """Every deletion of a character, and every insertion or substitution from an alphabet."""

    alphabet: str

    IDENTITY = "EveryTypo(alphabet={alphabet})"

    def sites(self, word: str) -> list[Site]:
        """List every gap and every character of a word at which a typo can be made."""
        count = len(_letters(word, 1))
        gaps = [Site(at, 0) for at in range(count + 1) if count]
        return gaps + [Site(at, 1) for at in range(count)]

    def at(self, word: str, site: Site) -> list[str]:
        """List the spellings that result from each typo at one site."""
        units = graphemes(word)
        return [splice(units, *site, new) for new in ["", *self.alphabet]]

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        return (typo for site in self.sites(word) for typo in self.at(word, site))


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
        yield from (splice(units, at, 1, key) for key in neighbouring_keys(letter))
        yield splice(units, at, 0, letter)
        if len(units) > _SHORTEST:
            yield splice(units, at, 1, "")
        if at < len(units) - 2 and units[at + 1][0].isalpha():
            yield splice(units, at, 2, units[at + 1] + letter)


class Typos(Space):
    """SemAttack's: keyboard typos in alphabetic words, and in Chinese characters that sound or
    look alike."""

    IDENTITY = "Typos()"

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its typo space", ENGLISH, CHINESE)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        return at_once({p: list(_typo_edits(text.words[p], rng)) for p in positions})


def _typo_edits(word: Word, rng: Random) -> Iterator[Edit]:
    if is_chinese(word.text):
        return (Edit.of(word, new, kind) for kind, new in chinese.typos(word.text))
    return (Edit.of(word, new, "typo") for new in typos(word.text, rng))
