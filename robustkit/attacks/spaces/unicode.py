"""Changes that a reader cannot see: homoglyphs and zero-width characters."""

from collections.abc import Sequence
from functools import lru_cache
from random import Random

from robustkit.attacks.scheduler import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.typos import splice
from robustkit.lexicon.homoglyphs import ZERO_WIDTH, homoglyphs
from robustkit.text import Edit, Text
from robustkit.text.words import graphemes

_REMEMBERED_INVISIBLE = 20_000  # words


class UnicodeSwap(Space):
    """Replaces a character with a homoglyph, or inserts a zero-width space between two."""

    IDENTITY = "Invisibles()"

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        words = {position: text.words[position] for position in positions}
        return at_once(
            {p: [Edit.of(w, *each) for each in _invisible(w.text)] for p, w in words.items()}
        )


@lru_cache(_REMEMBERED_INVISIBLE)
def _invisible(word: str) -> tuple[tuple[str, str], ...]:
    """List each invisibly changed spelling of the word, with its kind of edit."""
    units = graphemes(word) if any(map(str.isalpha, word)) else []
    found = []
    for at, unit in enumerate(units):
        found += [(splice(units, at, 1, homoglyph), "homoglyph") for homoglyph in homoglyphs(unit)]
        if at:
            found.append((splice(units, at, 0, ZERO_WIDTH), "zero-width"))
    return tuple(found)
