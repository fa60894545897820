"""What an attack is after: an objective to push and, if it has one, a test of success."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from robustkit.models.base import Array


class Goal(ABC):
    """Each method takes the model's outputs, [text, output], and gives a value for each text."""

    @abstractmethod
    def objective(self, outputs: Array) -> Array:
        """Higher is nearer to the goal."""

    def reached(self, outputs: Array, slack: float = 0.0) -> NDArray[np.bool_]:
        """Whether the goal is met, or would be if the outputs were off by `slack`."""
        return np.zeros(len(outputs), dtype=bool)


class Predict(Goal):
    """Make the model predict one of the `wanted` classes."""

    def __init__(self, wanted: NDArray[np.bool_]) -> None:
        self.wanted = wanted

    def objective(self, outputs: Array) -> Array:
        """The log-odds of the wanted classes, which keep moving where a probability saturates."""
        total = np.logaddexp.reduce
        odds = total(outputs[:, self.wanted], axis=1) - total(outputs[:, ~self.wanted], axis=1)
        return np.asarray(odds)

    def reached(self, outputs: Array, slack: float = 0.0) -> NDArray[np.bool_]:
        return np.asarray(self.wanted[(outputs + slack * self.wanted).argmax(axis=1)])


def untargeted(label: int, classes: int) -> Predict:
    return Predict(np.arange(classes) != label)


def targeted(target: int, classes: int) -> Predict:
    return Predict(np.arange(classes) == target)
