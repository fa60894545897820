"""Words as views of the original strings. Nothing here builds a text from its words."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import regex

from robustkit.text.languages import chinese_words

Span = tuple[int, int, int]
"""A field, a start and an exclusive end."""


class SpanSet:
    """Spans in reading order. Those that overlap are merged, and empty ones are dropped."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans: list[Span] = []
        for field, start, end in sorted(span for span in spans if span[1] < span[2]):
            if self._spans and self._spans[-1][0] == field and start < self._spans[-1][2]:
                _, start, last_end = self._spans.pop()
                end = max(end, last_end)
            self._spans.append((field, start, end))

    def __bool__(self) -> bool:
        return bool(self._spans)

    def touches(self, field: int, start: int, end: int) -> bool:
        """Whether a span overlaps one of these. An empty span does if it lies strictly inside."""
        return bool(self.within(field, start, end))

    def within(self, field: int, start: int, end: int) -> list[Span]:
        """The spans that overlap the given one."""
        first = bisect_right(self._spans, (field, start), key=lambda span: (span[0], span[2]))
        return self._spans[first : bisect_left(self._spans, (field, end))]


Fields = tuple[str, ...]
"""A model's input: one string, or the two strings of a pair."""

LONGEST_WORD = 100
"""The length in code points of the longest word that attacks edit, as in BERT's tokenizer.

A longer word is a blob of data, and the total size of its typos grows with the square of its
length.
"""

# \X matches a whole grapheme, so no span separates a letter from its marks or splits an emoji.
_RUN = r"(?:(?!\p{Han})(?=[\p{L}\p{N}])\X)+"
_CHINESE = r"(?P<chinese>(?:(?=\p{Han})\X)+)"
_EMOJI = r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}])\X"
_WORD = regex.compile(rf"{_RUN}(?:['’_\-‐‑­]{_RUN})*|{_CHINESE}|{_EMOJI}")
_GRAPHEME = regex.compile(r"\X")
# Joiners and variation selectors are excluded, because they belong to the character before them.
_INVISIBLE = regex.compile(
    r"(?![\u200c\u200d\p{M}\U000e0020-\U000e007f])\p{Default_Ignorable_Code_Point}"
)


class Word(NamedTuple):
    """One word of a text, with its place in the original string."""

    field: int
    """The index of the word's string in `Text.fields`: 0, or 1 for the second text of a pair."""
    start: int
    """Where the word starts in that string, in code points."""
    end: int
    """Where the word ends, exclusive."""
    text: str
    """The word as it is written, which is `fields[field][start:end]`."""


@dataclass(frozen=True)
class Text:
    """The original text of one example, exactly as it was given."""

    fields: Fields
    """The example's strings: one, or the two of a pair."""

    @cached_property
    def words(self) -> tuple[Word, ...]:
        """The words of all fields, in reading order.

        A word is a run of letters and digits with any inner apostrophes and hyphens, a Chinese
        word, or an emoji. A word's index in this tuple is its *position*. In a pair, the words of
        the second field follow those of the first.
        """
        return tuple(
            Word(field, start, end, string[start:end])
            for field, string in enumerate(self.fields)
            for start, end in _word_spans(string)
        )

    def words_of(self, field: int) -> list[Word]:
        """Return the words of one field."""
        first, end = (bisect_left(self.words, (each,)) for each in (field, field + 1))
        return list(self.words[first:end])

    def positions(self, field: int, start: int, end: int) -> range:
        """Return the positions of the words that overlap a span."""
        first = bisect_right(self.words, (field, start), key=lambda word: (word.field, word.end))
        return range(first, bisect_left(self.words, (field, end)))

    @cached_property
    def places(self) -> dict[tuple[int, int, int], int]:
        """A mapping from each word's span to its position."""
        return {word[:3]: position for position, word in enumerate(self.words)}


def count_words(string: str) -> int:
    return sum(1 for _ in _word_spans(string))


def is_too_long(word: Word) -> bool:
    return len(word.text) > LONGEST_WORD


def _word_spans(string: str) -> Iterator[tuple[int, int]]:
    for match in _WORD.finditer(string):
        if not match["chinese"]:
            yield match.span()
            continue
        # jieba sees each character without its marks, such as a variation selector.
        units, start, at = graphemes(match.group()), match.start(), 0
        for word in chinese_words("".join(unit[0] for unit in units)):
            end = start + sum(map(len, units[at : at + len(word)]))
            yield start, end
            start, at = end, at + len(word)


def words_as_seen(text: Text) -> Sequence[Word]:
    """Return the words as a reader sees them.

    Each word's span includes the invisible characters inside it and next to it.
    """
    if all(string.isascii() or not _INVISIBLE.search(string) for string in text.fields):
        return text.words
    words = []
    for field, string in enumerate(text.fields):
        places = [at for at, character in enumerate(string) if not _INVISIBLE.match(character)]
        last_end = 0
        for first, stop in _word_spans("".join(string[at] for at in places)):
            start = max(places[first - 1] + 1 if first else 0, last_end)
            last_end = places[stop] if stop < len(places) else len(string)
            words.append(Word(field, start, last_end, string[start:last_end]))
    return words


def graphemes(string: str) -> list[str]:
    """Split a string into graphemes, which are the characters that a reader sees."""
    return list(string) if string.isascii() else _GRAPHEME.findall(string)


def lookup_form(word: str) -> str:
    """Normalise a word for looking it up in a table of synonyms."""
    return unicodedata.normalize("NFC", word).strip().lower().replace("’", "'")


def copy_case(model: str, word: str) -> str:
    """Give `word` the letter case of `model`: all capitals, a first capital, or unchanged."""
    if len(model) > 1 and model.isupper():
        return word.upper()
    if model[:1].isupper():
        return word[:1].upper() + word[1:]
    return word


class Swap(NamedTuple):
    """A word, its substitute, and the text on both sides of them."""

    before: str
    old: str
    new: str
    after: str

    def texts(self) -> tuple[str, str]:
        return self.before + self.old + self.after, self.before + self.new + self.after
