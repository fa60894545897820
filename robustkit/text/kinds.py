"""The built-in kinds of edit, and what edits cost: in added text, and in what a reader notices."""

from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz.distance import OSA

from robustkit.text.words import count_words

ADDITIONS = frozenset({"padding", "overflow", "append", "instruction", "trigger"})
"""Edits that put words before or after a text, and change none of its own."""
INVISIBLE = ("homoglyph", "zero-width", "bidi")
"""Edits after which the text looks the same."""
DISGUISES = (
    *INVISIBLE,
    *("look-alike", "accent", "case", "leetspeak", "stretch", "edge"),
    *("keyboard", "spacing", "separator", "split", "font"),
)
"""Edits that respell a word so that a person still reads it, the least conspicuous first."""
CONCEALED = ("tags", "variation-selectors", "upside-down", "rot13", "base64", "hex")
"""Edits that hide or encode a word. They evade only if the text's next reader decodes them."""

REPAIRABLE = frozenset({"typo", *DISGUISES}) - {"case"}
"""The kinds that the repair is made to undo."""

_RESPELLINGS = frozenset({"typo", *DISGUISES, *CONCEALED})


class Conspicuousness(NamedTuple):
    """How much a reader notices some edits. Of two values, the smaller is less conspicuous."""

    visible: int
    """The characters that visibly change in respelled words, plus the words that are swapped,
    rewritten or added."""
    edits: int
    characters: int
    """The characters that change in respelled words, visibly or not."""


def conspicuousness(changes: Iterable[tuple[str, str, str]]) -> Conspicuousness:
    """Measure edits, each of which is given as its old text, its new text and its kind."""
    visible = edits = characters = 0
    for old, new, kind in changes:
        edits += 1
        if kind in _RESPELLINGS:
            characters += (distance := OSA.distance(old, new))
            visible += 0 if kind in INVISIBLE else distance
        else:
            visible += max(1, count_words(old), count_words(new))
    return Conspicuousness(visible, edits, characters)
