"""Counting and listing the texts that a row's candidates allow."""

import math
from collections.abc import Iterator
from itertools import combinations, product

from robustkit.attacks.base import Candidates
from robustkit.text import Text, Variant

_COUNTLESS = 2**64  # texts, which no budget covers


def counts(candidates: Candidates, most: float) -> list[int]:
    """How many variants change exactly 1, 2 and so on to `most` words.

    The list ends early at a size that has countless variants. The later counts would decide
    nothing, and their cost grows with the cube of the row's length.
    """
    words = len(candidates)
    sizes = range(1, int(min(most, words)) + 1)
    ways = [1] + [0] * next((n for n in sizes if math.comb(words, n) > _COUNTLESS), len(sizes))
    for edits in candidates.values():
        for size in range(len(ways) - 1, 0, -1):
            ways[size] += ways[size - 1] * len(edits)
    return ways[1:]


def of_size(text: Text, candidates: Candidates, size: int) -> Iterator[Variant]:
    for positions in combinations(sorted(candidates), size):
        for edits in product(*(candidates[position] for position in positions)):
            yield Variant(text, edits)


def every(text: Text, candidates: Candidates, most: float) -> Iterator[Variant]:
    """Those with fewer edits first."""
    for size in range(1, int(min(most, len(candidates))) + 1):
        yield from of_size(text, candidates, size)
