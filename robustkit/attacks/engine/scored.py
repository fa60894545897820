"""Scored variants, and how they are compared."""

from collections.abc import Sequence
from typing import NamedTuple

from robustkit.models.logits import Array
from robustkit.text import Variant

TIE = 1e-4
"""Objectives this close count as equal. Rounding varies with the batch, and must not steer a
search."""


class Scored(NamedTuple):
    """A variant with the model's answer, as `Referee.score` returns it."""

    variant: Variant
    """The edited text."""
    value: float
    """The goal's objective. The higher it is, the nearer the text is to a flip."""
    flipped: bool
    """Whether the model's outputs meet the goal."""
    outputs: Array
    """The logits, [class]."""

    def beats(self, other: "Scored") -> bool:
        """Whether this objective is higher than the other's by more than rounding."""
        return self.value > other.value + TIE


def best_of(results: Sequence[Scored]) -> Scored:
    """The first of the results that tie for the highest objective."""
    top = max(result.value for result in results)
    return next(result for result in results if result.value >= top - TIE)


def smallest_of(results: Sequence[Scored]) -> Scored:
    """The best of the results that have the fewest edits."""
    fewest = min(result.variant.size for result in results)
    return best_of([result for result in results if result.variant.size == fewest])
