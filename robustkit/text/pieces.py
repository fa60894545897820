"""The one place where a tokenizer's pieces are aligned with words."""

from collections.abc import Sequence

from robustkit.text.words import Text

Span = tuple[int, int, int]
"""Field, start and end, in code points."""


def align(text: Text, pieces: Sequence[Span | None]) -> list[list[int]]:
    """For each word, the indices of its pieces. Special tokens are None and belong to no word.

    A word past the model's length limit has no pieces.
    """
    by_word: list[list[int]] = [[] for _ in text.words]
    for index, span in enumerate(pieces):
        for position in text.positions(*span) if span else ():
            by_word[position].append(index)
    return by_word
