"""The one place where a tokenizer's pieces are aligned with words."""

from collections.abc import Sequence

from robustkit.text.words import Text

Span = tuple[int, int, int]
"""Field, start and end, in code points."""
Spans = list[Span | None]


def align(text: Text, pieces: Sequence[Span | None]) -> list[list[int]]:
    """For each word, the indices of its pieces. Special tokens are None and belong to no word.

    A word past the model's length limit has no pieces.
    """
    found = tokens_by_word(text, pieces)
    return [found.get(position, []) for position in range(len(text.words))]


def tokens_by_word(text: Text, pieces: Sequence[Span | None]) -> dict[int, list[int]]:
    """As `align`, by position, for the words that have pieces."""
    by_word: dict[int, list[int]] = {}
    for index, span in enumerate(pieces):
        for position in text.positions(*span) if span else ():
            by_word.setdefault(position, []).append(index)
    return by_word
