"""Grouping texts into batches that waste little on padding."""

import math
from collections.abc import Sequence

from robustkit.text.words import Fields

_PASS_COST = 300  # the cost of one more forward pass, in characters of padding


def similar_lengths(
    texts: Sequence[Fields], most: float = math.inf, padded: bool = True
) -> list[list[int]]:
    """Group the texts' indices by length.

    A new group starts where padding would cost a CPU more than another forward pass, or where a
    group would exceed `most` characters.
    """
    return grouped([sum(map(len, text)) for text in texts], _PASS_COST, most, padded)


def grouped(
    lengths: Sequence[int], waste: int, most: float, padded: bool = True
) -> list[list[int]]:
    """Group indices by length, with at most `waste` of padding and `most` in all in each group."""
    groups: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        last = [lengths[other] for other in groups[-1]] if groups else []
        size = lengths[row] * len(last) if padded else sum(last)
        if not last or size - sum(last) > waste or size + lengths[row] > most:
            groups.append([])
        groups[-1].append(row)
    return groups
