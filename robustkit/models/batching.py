"""Grouping texts into batches that waste little on padding."""

from collections.abc import Sequence

from robustkit.text.words import Fields

_PASS_COST = 300  # the cost of one more forward pass, in characters of padding
_PASS_CHARACTERS = 32_000


def similar_lengths(
    texts: Sequence[Fields], most: float = _PASS_CHARACTERS, padded: bool = True, scale: int = 1
) -> list[list[int]]:
    """Group the texts' indices by length.

    A new group starts where padding would cost more than another forward pass, or where a group
    would exceed `most` characters. Both are for a CPU, and `scale` is the device's `batch_scale`.
    """
    lengths = [sum(map(len, text)) for text in texts]
    return grouped(lengths, _PASS_COST * scale**2, most * scale, padded)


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
