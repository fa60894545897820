"""An index of words as they are used: a contextual vector for each of their occurrences."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from robustkit.lexicon.stopwords import is_stop_word
from robustkit.lexicon.vectors import Matrix
from robustkit.text import Text, Word

ROWS_PER_WORD = 8  # at most, from each corpus
PAPER_ROWS_PER_WORD = 100

_PASSAGE = 60  # words
_WORTH_ENCODING = 0.2  # the least share of a passage's tokens that must add a row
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


def stretches(string: str, words: Sequence[Word]) -> Iterator[tuple[int, int, Sequence[Word]]]:
    """A string in parts that an encoder reads whole: each one's start, end and words."""
    for first in range(0, len(words), _PASSAGE):
        after = first + _PASSAGE
        end = words[after].start if after < len(words) else len(string)
        yield words[first].start if first else 0, end, words[first:after]


def choose_passages(strings: Iterable[str], most_words: int, least: int = 1) -> list[Passage]:
    """What is worth encoding of a corpus's first `most_words` words.

    Passages that are dense in content words go first, and one is passed over once its words have
    their rows. A word that occurs under `least` times is no reason to take a passage.
    """
    found: list[tuple[Passage, int]] = []
    for string in strings:
        for start, end, words in stretches(string, Text((string,)).words):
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
    """A capital may mark a name, which should not stand in for a word."""
    return word.isalpha() and word == word.lower() and not is_stop_word(word)


class ContextIndex:
    """Row i of `matrix` is one occurrence of `words[i]`.

    Rows are kept as small integers. Their products are then exact in float32, so a batch's shape
    cannot change which are nearest.
    """

    def __init__(self, words: Sequence[str], matrix: Matrix) -> None:
        self._words, self._rows = list(words), Counter(words)
        self._centre = matrix.mean(axis=0, dtype=np.float32)
        self._step = float(np.std(matrix[::16] - self._centre)) / 20 or 1.0
        self._matrix = np.concatenate([self._rounded(part) for part in np.array_split(matrix, 16)])
        self._lengths = np.einsum("ij,ij->i", self._matrix, self._matrix)
        self.density = sum(count**2 for count in self._rows.values()) / len(words)
        """How many rows the word of an average row has."""

    def fingerprint(self) -> str:
        return hashlib.sha256("\n".join(self._words).encode() + self._matrix.data).hexdigest()[:16]

    def near(self, vectors: Matrix, neighbours: int, votes: int) -> list[list[str]]:
        """For each vector, the words that stand `votes` times among its `neighbours` nearest rows.

        Both counts are for an index of 100 rows a word, and are scaled to this one's: `neighbours`
        by its density, `votes` by each word's own rows. The words come nearest first.
        """
        count = min(math.ceil(neighbours * self.density / PAPER_ROWS_PER_WORD), len(self._words))
        found = []
        for part in np.array_split(vectors, len(vectors) // 128 + 1):
            for distances in self._lengths - 2 * (self._rounded(part) @ self._matrix.T):
                nearest = np.argpartition(distances, count - 1)[:count]
                order = sorted(nearest, key=distances.__getitem__)
                tally = Counter(self._words[row] for row in order)
                found.append(
                    [
                        w
                        for w, n in tally.items()
                        if n * PAPER_ROWS_PER_WORD >= votes * self._rows[w]
                    ]
                )
        return found

    def _rounded(self, vectors: Matrix) -> Matrix:
        return np.asarray(((vectors - self._centre) / self._step).round().clip(-_LEVELS, _LEVELS))
