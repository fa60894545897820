"""F1 of a classifier: the second class's where there are two, else the mean over classes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robustkit.runs.stats import Estimate

_RESAMPLES = 2000


def f1(labels: Sequence[int], predicted: Sequence[int], classes: int) -> float:
    return float(_f1(np.ones(len(labels)), np.array(labels), np.array(predicted), classes))


def f1_estimate(
    labels: Sequence[int], predicted: Sequence[int], classes: int, less: Sequence[int] | None = None
) -> Estimate:
    """With a bootstrap interval over rows. With `less`, the gain over those predictions."""
    columns = np.array([labels, predicted, predicted if less is None else less])
    # Rows that agree in every column are alike, so a resample is a count for each kind of row.
    (truth, ours, theirs), counts = np.unique(columns, axis=1, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(labels), counts / len(labels), _RESAMPLES)
    weights = np.vstack([counts, drawn]).astype(float)
    values = _f1(weights, truth, ours, classes)
    values = values if less is None else values - _f1(weights, truth, theirs, classes)
    low, high = np.percentile(values[1:], [2.5, 97.5]) if len(labels) > 1 else (None, None)
    return Estimate(value=values[0], low=low, high=high, count=len(labels))


def _f1(
    weights: NDArray[np.float64],
    labels: NDArray[np.int64],
    predicted: NDArray[np.int64],
    classes: int,
) -> NDArray[np.float64]:
    scored = np.array([1]) if classes == 2 else np.unique(labels)
    true, said = labels[:, None] == scored, predicted[:, None] == scored
    each = 2 * weights @ (true & said) / np.maximum(weights @ true + weights @ said, 1)
    return np.asarray(each.mean(axis=-1))
