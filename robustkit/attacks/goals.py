"""Attack goals: an objective to maximise and, where there is one, a test of success."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from robustkit.models.logits import Array, log_odds, softmax


class Goal(ABC):
    """What an attack tries to achieve.

    Each method takes the model's outputs, [text, output], and returns a value for each text.
    """

    @abstractmethod
    def objective(self, outputs: Array) -> Array:
        """Return the value that a search maximises, [text]. Higher is closer to the goal."""

    @abstractmethod
    def gradient(self, outputs: Array) -> Array:
        """Return the gradient of the objective with respect to the outputs, [text, output]."""

    def reached(self, outputs: Array, slack: float = 0.0) -> NDArray[np.bool_]:
        """Whether the goal is met, or would be if the outputs were off by `slack`."""
        return np.zeros(len(outputs), dtype=bool)

    def met_by(self, outputs: Array) -> bool:
        """Whether one text's outputs, [output], meet the goal."""
        return bool(self.reached(outputs[None])[0])


class Predict(Goal):
    """Make the model predict one of the `wanted` classes."""

    def __init__(self, wanted: NDArray[np.bool_]) -> None:
        self.wanted = wanted

    def objective(self, outputs: Array) -> Array:
        """Return the wanted classes' log-odds, which unlike a probability do not saturate."""
        return log_odds(outputs, self.wanted)

    def gradient(self, outputs: Array) -> Array:
        inside, outside = (np.where(side, outputs, -np.inf) for side in (self.wanted, ~self.wanted))
        return softmax(inside) - softmax(outside)

    def reached(self, outputs: Array, slack: float = 0.0) -> NDArray[np.bool_]:
        return np.asarray(self.wanted[(outputs + slack * self.wanted).argmax(axis=1)])


class Margin(Predict):
    """Maximises the best wanted logit minus the best other logit (Carlini and Wagner, 2017).

    With more than two classes, scaling the logits changes how log-odds rank texts. It does not
    change how the margin ranks them.
    """

    def objective(self, outputs: Array) -> Array:
        return np.asarray(
            outputs[:, self.wanted].max(axis=1) - outputs[:, ~self.wanted].max(axis=1)
        )

    def gradient(self, outputs: Array) -> Array:
        inside, outside = (np.where(side, outputs, -np.inf) for side in (self.wanted, ~self.wanted))
        one_hot = np.eye(outputs.shape[1])
        return np.asarray(one_hot[inside.argmax(axis=1)] - one_hot[outside.argmax(axis=1)])


def scale_free(goal: Goal) -> Goal:
    """Replace a `Predict` goal with its `Margin`. With two classes the two are already the same."""
    return Margin(goal.wanted) if type(goal) is Predict and len(goal.wanted) > 2 else goal


class MaximizeLoss(Predict):
    """The objective of `Predict`, but never reached, so a search keeps looking for a worse text."""

    reached = Goal.reached


class InfoNCEGoal(Goal):
    """Raises the InfoNCE loss of a text's vector: away from `positive`, toward the `negatives`.

    Similarity is the cosine. `positive` [width] and `negatives` [key, width] must be unit vectors.
    """

    def __init__(self, positive: Array, negatives: Array, temperature: float) -> None:
        self.positive, self.negatives, self.temperature = positive, negatives, temperature

    def objective(self, outputs: Array) -> Array:
        logits = self._logits(outputs / np.linalg.norm(outputs, axis=1, keepdims=True))
        return np.asarray(np.logaddexp.reduce(logits, axis=1) - logits[:, 0])

    def gradient(self, outputs: Array) -> Array:
        length = np.linalg.norm(outputs, axis=1, keepdims=True)
        unit = outputs / length
        shares = softmax(self._logits(unit))
        raw = (shares[:, :1] - 1) * self.positive + shares[:, 1:] @ self.negatives
        tangent = raw - (raw * unit).sum(axis=1, keepdims=True) * unit
        return np.asarray(tangent / (length * self.temperature))

    def _logits(self, unit: Array) -> Array:
        return np.column_stack([unit @ self.positive, unit @ self.negatives.T]) / self.temperature


def untargeted(label: int, classes: int) -> Predict:
    """Make the goal that the model predicts any class but `label`."""
    return Predict(np.arange(classes) != label)
