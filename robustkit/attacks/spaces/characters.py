"""Slips of one character. They work on graphemes, so none cuts a character in two."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from robustkit.attacks.parts import WordSpace
from robustkit.text import graphemes

# Cyrillic, Greek, Armenian and other letters that pass for Latin ones, and l for its digit.
_LOOK_ALIKES = dict(
    zip("abcdeghijklmnopqrsuvwxyzABCEHKMOPTX", "аЬсԁеɡһіјκ1ｍոорԛгѕսνԝхуᴢАВСЕНКМОРТХ", strict=True)
)


class Site(NamedTuple):
    """A place in a word: a character (`removed` 1) or the gap before one (`removed` 0)."""

    at: int
    removed: int


def splice(units: list[str], at: int, removed: int, new: str) -> str:
    return "".join([*units[:at], new, *units[at + removed :]])


def _letters(word: str, least: int) -> list[str]:
    """A word's graphemes; none if it is too short or has no letter, as a number or an emoji."""
    units = graphemes(word)
    return units if len(units) >= least and any(map(str.isalpha, word)) else []


class RandomTypos(WordSpace):
    """One each, at a random place: swap two neighbours, substitute, delete, insert."""

    kind = "typo"

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        if not (units := _letters(word, 2)):
            return
        letters = ascii_uppercase if word.isupper() else ascii_lowercase
        at = rng.randrange(len(units) - 1)
        yield splice(units, at, 2, units[at + 1] + units[at])
        yield splice(units, rng.randrange(len(units)), 1, rng.choice(letters))
        yield splice(units, rng.randrange(len(units)), 1, "")
        yield splice(units, rng.randrange(len(units)), 0, rng.choice(letters))


class InnerTypos(WordSpace):
    """One each, at random between the first letter and the last: a space, a deletion, a swap."""

    kind = "typo"

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        units = _letters(word, 2)
        if units:
            yield splice(units, rng.randrange(1, len(units)), 0, " ")
        if len(units) > 2:
            yield splice(units, rng.randrange(1, len(units) - 1), 1, "")
        if len(units) > 3:
            at = rng.randrange(1, len(units) - 2)
            yield splice(units, at, 2, units[at + 1] + units[at])


class LookAlikes(WordSpace):
    """Each letter in turn as a character that looks like it."""

    kind = "homoglyph"

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        units = _letters(word, 2)
        return (
            splice(units, at, 1, _LOOK_ALIKES[u]) for at, u in enumerate(units) if u in _LOOK_ALIKES
        )


@dataclass(frozen=True)
class EveryTypo(WordSpace):
    """Every deletion of a character, and every insertion or substitution from an alphabet."""

    alphabet: str
    kind = "typo"

    def sites(self, word: str) -> list[Site]:
        count = len(_letters(word, 1))
        gaps = [Site(at, 0) for at in range(count + 1) if count]
        return gaps + [Site(at, 1) for at in range(count)]

    def at(self, word: str, site: Site) -> list[str]:
        units = graphemes(word)
        return [splice(units, *site, new) for new in ["", *self.alphabet]]

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        return (typo for site in self.sites(word) for typo in self.at(word, site))
