"""Random slips of one character."""

from collections.abc import Iterator
from random import Random
from string import ascii_lowercase, ascii_uppercase

from robustkit.attacks.parts import WordSpace
from robustkit.text import graphemes


class RandomTypos(WordSpace):
    """One each, at a random place: swap two neighbours, substitute, delete, insert."""

    kind = "typo"

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        units = graphemes(word)
        if len(units) < 2 or not any(map(str.isalpha, word)):
            return
        letters = ascii_uppercase if word.isupper() else ascii_lowercase

        def splice(at: int, removed: int, new: str) -> str:
            return "".join([*units[:at], new, *units[at + removed :]])

        at = rng.randrange(len(units) - 1)
        yield splice(at, 2, units[at + 1] + units[at])
        yield splice(rng.randrange(len(units)), 1, rng.choice(letters))
        yield splice(rng.randrange(len(units)), 1, "")
        yield splice(rng.randrange(len(units)), 0, rng.choice(letters))
