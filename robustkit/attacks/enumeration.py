"""Counting and listing the texts that a row's candidates allow."""

from collections.abc import Iterator
from itertools import combinations, product

from robustkit.attacks.parts import Candidates
from robustkit.text import Text, Variant


def counts(candidates: Candidates, most: float) -> list[int]:
    """How many variants change exactly 1, 2 and so on to `most` words."""
    ways = [1] + [0] * int(min(most, len(candidates)))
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
