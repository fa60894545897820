"""From points in embedding space to the nearest candidates, and so to a text."""

from collections.abc import Iterator, Sequence

import numpy as np

from robustkit.attacks.searches.rankings import heaviest_first
from robustkit.models.base import Array
from robustkit.text import Edit, Variant

Choice = tuple[int, ...]
"""For each word, a row of its table: 0 for the word itself, else one of its candidates."""


class Tables:
    """For each word, [1 + candidate, width]: its own embedding, then its candidates'."""

    def __init__(self, start: Variant, offers: Sequence[list[Edit]], tables: list[Array]) -> None:
        self._start, self._offers, self._tables = start, offers, tables
        self._lengths = [(table**2).sum(axis=1) for table in tables]

    def embeddings(self, choice: Choice) -> Array:
        return np.stack([table[row] for table, row in zip(self._tables, choice, strict=True)])

    def variant(self, choice: Choice) -> Variant:
        chosen = zip(self._offers, choice, strict=True)
        return self._start.edit(*(edits[row - 1] for edits, row in chosen if row))

    def project(self, points: Array) -> Choice:
        """For each word's point, the nearest row of its own table, in L2."""
        return tuple(int(self._distances(word, p).argmin()) for word, p in enumerate(points))

    def within(self, cap: float, choice: Choice, ascent: Array) -> Choice:
        """Past the cap, only the swaps that gain most along `ascent` stay."""
        moves = self.embeddings(choice) - self.embeddings((0,) * len(choice))
        gains = (moves * ascent).sum(axis=1)
        gains /= np.abs(gains).max() or 1.0
        order = heaviest_first({word: gains[word] for word, row in enumerate(choice) if row})
        kept = set(order[: int(min(cap, len(order)))])
        return tuple(row if word in kept else 0 for word, row in enumerate(choice))

    def runners_up(self, choice: Choice, points: Array) -> Iterator[tuple[int, Choice]]:
        """Each swapped word, with the choice that has its nearest other candidate in its place."""
        for word in np.flatnonzero(choice).tolist():
            distances = self._distances(word, points[word])
            distances[[0, choice[word]]] = np.inf
            if np.isfinite(distances.min()):
                yield word, (*choice[:word], int(distances.argmin()), *choice[word + 1 :])

    def strike(self, word: int, row: int) -> None:
        """Take a candidate out of the running."""
        self._lengths[word][row] = np.inf

    def _distances(self, word: int, point: Array) -> Array:
        """Squared, less the point's own length, which is the same for every row."""
        return np.asarray(self._lengths[word] - 2 * self._tables[word] @ point)
