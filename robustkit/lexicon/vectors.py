"""Word vectors and their nearest neighbours."""

import hashlib
from collections.abc import Container, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import InputError
from robustkit.core.files import VECTORS_BYTES, lines_of
from robustkit.core.progress import tracked_batches

Matrix = NDArray[np.float32]

MOST_WORDS = 200_000  # that are read from a file; published files list the commonest words first
NEIGHBOURS = 100


def unit(vectors: Matrix) -> Matrix:
    """Scale each vector to length 1."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


class Vectors:
    """Lower-case words with unit vectors. `source` names them in a run's record."""

    def __init__(self, words: Sequence[str], matrix: Matrix, source: str) -> None:
        self.words, self.matrix, self.source = list(words), unit(matrix), source
        self._rows = {word: row for row, word in enumerate(self.words)}

    def fingerprint(self) -> str:
        return hashlib.sha256("\n".join(self.words).encode() + self.matrix.data).hexdigest()[:16]

    def neighbours(self, words: Sequence[str]) -> list[list[tuple[str, float]]]:
        """List each word's neighbours with their cosines, nearest first.

        Unknown words have none.
        """
        known = [word for word in words if word in self._rows]
        # The cosines are rounded so that the shape of the batch cannot reorder near ties.
        cosines = (self.matrix[[self._rows[word] for word in known]] @ self.matrix.T).round(4)
        found = {}
        for word, row in zip(known, cosines, strict=True):
            count = min(NEIGHBOURS + 1, len(row))
            nearest = sorted(np.argpartition(-row, count - 1)[:count], key=lambda i: (-row[i], i))
            found[word] = [(self.words[i], float(row[i])) for i in nearest if self.words[i] != word]
        return [found.get(word, []) for word in words]

    def pairs(self, least: float) -> Iterator[tuple[str, str, float]]:
        """Yield each pair of words whose cosine is above `least`, once."""
        for rows in tracked_batches(range(len(self.words)), 512, "Finding synonyms"):
            first = rows[0]
            cosines = self.matrix[first : rows[-1] + 1] @ self.matrix[first:].T
            for i, j in np.argwhere(cosines > least).tolist():
                if i < j:
                    yield self.words[first + i], self.words[first + j], float(cosines[i, j])


def read_vectors(path: Path) -> Vectors:
    """Read a file with a word and its numbers on each line.

    GloVe, fastText and the counter-fitted vectors are published in this format.
    """
    rows: dict[str, Matrix] = {}
    for word, vector in islice(_entries(path), MOST_WORDS):
        rows.setdefault(word.lower(), vector)
    if not rows:
        raise InputError(f"{path} holds no vectors. Each line must be a word and its numbers.")
    return Vectors(list(rows), np.stack(list(rows.values())), path.name)


def look_up(path: Path, words: Container[str]) -> dict[str, Matrix]:
    """Read the vectors of some lower-case words from a file, without normalising them."""
    found: dict[str, Matrix] = {}
    for word, vector in _entries(path):
        if word.lower() in words:
            found.setdefault(word.lower(), vector)
    return found


def _entries(path: Path) -> Iterator[tuple[str, Matrix]]:
    width = None
    for number, line in enumerate(lines_of(path, most=VECTORS_BYTES), 1):
        parts = [part for part in line.rstrip("\r\n").replace("\t", " ").split(" ") if part]
        is_size_header = width is None and len(parts) == 2 and "".join(parts).isdecimal()
        if not parts or is_size_header:
            continue
        width = width or len(parts) - 1
        try:
            vector = np.array(parts[1:], dtype=np.float32)
        except ValueError:
            if number > 1 and len(parts) > width + 1:
                continue  # a phrase, such as GloVe's ". . .", which is never looked up
            vector = np.array([np.nan], dtype=np.float32)
        if width < 2 or len(vector) != width or not np.isfinite(vector).all():
            raise InputError(
                f"{path}, line {number}: expected a word and {width if width > 1 else 'its'} "
                f"numbers, separated by spaces, but it starts {line.strip()[:40]!r}."
            )
        yield parts[0], vector
