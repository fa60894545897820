"""An index of words in context, which holds a contextual vector for each occurrence."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from robustkit.lexicon.stop_words import is_stop_word
from robustkit.lexicon.vectors import Matrix
from robustkit.text import Text
from robustkit.text.words import Word

ROWS_PER_WORD = 8  # the most occurrences of one word that are indexed from each corpus
PAPER_ROWS_PER_WORD = 100

_PASSAGE = 60  # words
_WORTH_ENCODING = 0.2  # a passage is encoded only if this share of its tokens adds a row
_LEVELS = 127


class Passage(NamedTuple):
    """A stretch of text, and the spans of the words in it whose vectors are wanted."""

    text: str
    spans: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, string: str, start: int, end: int, words: Iterable[Word]) -> "Passage":
        return cls(string[start:end], tuple((w.start - start, w.end - start) for w in words))

    def words(self) -> list[str]:
        return [self.text[start:end].lower() for start, end in self.spans]


def split_passages(string: str, words: Sequence[Word]) -> Iterator[tuple[int, int, Sequence[Word]]]:
    """Split a string into parts that fit an encoder. Yield each part's start, end and words."""
    for first in range(0, len(words), _PASSAGE):
        after = first + _PASSAGE
        end = words[after].start if after < len(words) else len(string)
        yield words[first].start if first else 0, end, words[first:after]


def choose_passages(strings: Iterable[str], most_words: int, least: int = 1) -> list[Passage]:
    """Choose the passages that are worth encoding among a corpus's first `most_words` words.

    Passages with the largest share of content words are considered first. A passage is skipped if
    its words already have enough rows in the index. A word that occurs fewer than `least` times
    does not count in favour of a passage.
    """
    found: list[tuple[Passage, int]] = []
    for string in strings:
        for start, end, words in split_passages(string, Text((string,)).words):
            content = (word for word in words if _is_content(word.text))
            found.append((Passage.of(string, start, end, content), len(words) + 2))
            most_words -= len(words)
        if most_words <= 0:
            break
    occurrences = Counter(word for passage, _ in found for word in passage.words())
    rows: Counter[str] = Counter()
    chosen = []
    for passage, tokens in sorted(found, key=lambda each: -len(each[0].spans) / each[1]):
        spelled = zip(passage.spans, passage.words(), strict=True)
        wanted = {word: span for span, word in spelled if rows[word] < ROWS_PER_WORD}
        if sum(occurrences[word] >= least for word in wanted) >= _WORTH_ENCODING * tokens:
            rows.update(wanted.keys())
            chosen.append(Passage(passage.text, tuple(wanted.values())))
    return chosen


@lru_cache(1 << 16)
def _is_content(word: str) -> bool:
    """Whether this is a content word. A capitalised word may be a name, so it is left out."""
    return word.isalpha() and word == word.lower() and not is_stop_word(word)


class ContextIndex:
    """A nearest-neighbour index in which row i of `matrix` is one occurrence of `words[i]`.

    The rows are rounded to small integers. Their dot products are then exact in float32, so the
    shape of a batch cannot change which rows are nearest.
    """

    def __init__(self, words: Sequence[str], matrix: Matrix) -> None:
        self._words, self._rows = list(words), Counter(words)
        self._centre = matrix.mean(axis=0, dtype=np.float32)
        self._step = float(np.std(matrix[::16] - self._centre)) / 20 or 1.0
        self._matrix = np.concatenate([self._rounded(part) for part in np.array_split(matrix, 16)])
        self._lengths = np.einsum("ij,ij->i", self._matrix, self._matrix)
        self.density = sum(count**2 for count in self._rows.values()) / len(words)
        """The mean, over all rows, of how many rows that row's word has."""

    def fingerprint(self) -> str:
        return hashlib.sha256("\n".join(self._words).encode() + self._matrix.data).hexdigest()[:16]

    def near(self, vectors: Matrix, neighbours: int, votes: int) -> list[list[str]]:
        """For each vector, list the words that fill `votes` of its `neighbours` nearest rows.

        Both counts assume an index with 100 rows for each word, so they are scaled to this index:
        `neighbours` by its `density`, and `votes` by the number of rows that each word has. The
        nearest word comes first.
        """
        count = min(math.ceil(neighbours * self.density / PAPER_ROWS_PER_WORD), len(self._words))
        found = []
        for part in np.array_split(vectors, len(vectors) // 128 + 1):
            for distances in self._lengths - 2 * (self._rounded(part) @ self._matrix.T):
                nearest = np.argpartition(distances, count - 1)[:count]
                order = sorted(nearest, key=distances.__getitem__)
                tally = Counter(self._words[row] for row in order)
                scaled = {word: n * PAPER_ROWS_PER_WORD for word, n in tally.items()}
                found.append([word for word, n in scaled.items() if n >= votes * self._rows[word]])
        return found

    def _rounded(self, vectors: Matrix) -> Matrix:
        return np.asarray(((vectors - self._centre) / self._step).round().clip(-_LEVELS, _LEVELS))
