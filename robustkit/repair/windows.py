"""Cutting a long text into overlapping windows, each of which a model reads whole."""

import re
from collections.abc import Callable
from typing import Any

WINDOW_WORDS = 64

_WORD = re.compile(r"\S{1,30}")
_FIRST_LOOK = 4096  # characters


def windows(text: str, reach: Callable[[str], int]) -> list[str]:
    """Return the windows of a text. One that the model reads whole is its own only window.

    `reach` says how many characters of a string the model reads. Each window starts halfway through
    the one before, so any passage of half a window's length is whole in one of them.
    """
    return [text[start:end] for start, end in window_spans(text, reach)]


def window_spans(text: str, reach: Callable[[str], int]) -> list[tuple[int, int]]:
    spans, start, last = [], 0, len(text.rstrip())
    while (end := _end(text, start, reach)) < last:
        spans.append((start, end))
        # Padding may have many characters in few tokens, or many tokens in few words. So the next
        # window starts by the middle in both measures.
        starts = [word.start() for word in _WORD.finditer(text, start, end)]
        middle = (starts[0] + end) // 2 if starts else end
        early = [at for at in starts[1 : len(starts) // 2 + 1] if at <= middle]
        start = early[-1] if early else starts[1] if len(starts) > 1 else max(middle, start + 1)
    return [*spans, (start, len(text))]


def _end(text: str, start: int, reach: Callable[[str], int]) -> int:
    """Only as much of the text is measured as the window needs, which keeps the time linear."""
    size = _FIRST_LOOK
    while (read := reach(text[start : start + size])) >= size:
        size *= 2
    return start + read


def token_reach(tokenizer: Any) -> Callable[[str], int]:
    """The `reach` of a model that truncates at its transformers tokenizer's `model_max_length`."""

    def reach(string: str) -> int:
        found = tokenizer(string, truncation=True, return_offsets_mapping=True)
        if len(found["input_ids"]) < tokenizer.model_max_length:
            return len(string)
        return int(max(end for _, end in found["offset_mapping"]))

    return reach


def word_reach(words: int = WINDOW_WORDS) -> Callable[[str], int]:
    """The `reach` of a model that reads so many words of ordinary text.

    Words are not tokens, so a window also ends where its characters could be too many tokens. At
    64 words it has at most 504 bytes, which a model of 512 tokens reads whole, and at most 126
    digits, marks or Chinese characters, which a model of 128 tokens does.
    """

    def reach(string: str) -> int:
        room, end = 8 * words - words // 8, len(string)
        for at, character in enumerate(string):
            room -= _weight(character)
            if room < 0:
                end = at
                break
        for number, word in enumerate(_WORD.finditer(string, 0, end), 1):
            if number == words:
                return word.end()
        return end

    return reach


def _weight(character: str) -> int:
    """In quarters of a usual token, and never less than the character's bytes."""
    if character == " " or (character.isalpha() and character < "\u0800"):
        return len(character.encode())
    return 4
