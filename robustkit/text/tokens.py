"""The one place where a tokenizer's tokens are aligned with words."""

from collections.abc import Sequence

from robustkit.text.words import Text

Span = tuple[int, int, int]
"""Field, start and end, in code points."""
Spans = list[Span | None]


def align(text: Text, spans: Sequence[Span | None]) -> list[list[int]]:
    """List the indices of each word's tokens, given the span of each token.

    A special token has the span None and belongs to no word. A word past the model's length limit
    has no tokens.
    """
    found = tokens_by_word(text, spans)
    return [found.get(position, []) for position in range(len(text.words))]


def tokens_by_word(text: Text, spans: Sequence[Span | None]) -> dict[int, list[int]]:
    """Map each word's position to the indices of its tokens, leaving out words without tokens."""
    by_word: dict[int, list[int]] = {}
    for index, span in enumerate(spans):
        for position in text.positions(*span) if span else ():
            by_word.setdefault(position, []).append(index)
    return by_word
