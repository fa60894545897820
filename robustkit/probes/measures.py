"""The numbers that probes compare: a text's answer against its rivals, and distances.

A probability depends on the scale of the logits, so a model that is merely less sure would get
another verdict. The *margin*, the answer's logit less the runner-up's, only scales with them. So
every verdict rests on ranks or shares of the margin.

`tvd`, `kl` and `jsd` take arrays or tensors, and reduce the last axis.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustkit.models.logits import Array, Values, log_odds
from robustkit.probes.inputs import Case

Target = Literal["log-odds", "probability", "margin"]

SMALL_SHARE = 0.1
"""A change by less than this share of the margin barely changes the answer."""


def contenders(case: Case, target: Target = "log-odds") -> NDArray[np.bool_]:
    """A mask [class] of the answer and its rivals.

    The labels of a multi-label detector do not compete. A label's only rival is the class `none`,
    and that of `none` is the label that is nearest to firing.
    """
    classes = np.arange(len(case.logits))
    if case.cutoffs is None and target != "margin":
        return np.ones(len(classes), dtype=bool)
    runner_up = np.where(classes == case.predicted, -np.inf, case.logits).argmax().item()
    rival = 0 if case.cutoffs is not None and case.predicted else runner_up
    return np.isin(classes, [case.predicted, rival])


def odds(cases: Sequence[Case], logits: Values, target: Target = "log-odds") -> Values:
    """Each answer's log-odds against its rivals, from logits [..., case, class].

    For a multi-label detector, that is one label's own logit.
    """
    others = ~np.stack([contenders(case, target) for case in cases])
    chosen = np.arange(others.shape[1]) == np.array([[case.predicted] for case in cases])
    cutoffs: Any = np.array([0 if target == "margin" else _cutoff(case) for case in cases])
    if isinstance(logits, np.ndarray):
        return np.asarray(log_odds(np.where(others, -np.inf, logits), chosen) + cutoffs)
    kept = logits.masked_fill(logits.new_tensor(others).bool(), -np.inf)
    return log_odds(kept, chosen) + logits.new_tensor(cutoffs)


def margins(case: Case, logits: Array) -> Array:
    """The answer's lead over whichever rival is highest, from logits [..., class]."""
    rivals = contenders(case) & (np.arange(len(case.logits)) != case.predicted)
    return np.asarray(logits[..., case.predicted] - logits[..., rivals].max(axis=-1))


def _cutoff(case: Case) -> float:
    """What the threshold took off the explained label's logit, in the answer's direction."""
    if case.cutoffs is None:
        return 0
    label = np.flatnonzero(contenders(case))[-1]
    return float(case.cutoffs[label] if case.predicted else -case.cutoffs[label])


MOST_JSD = math.log(2)
VERY_DIFFERENT = 0.4
"""The mean JSD beyond which Wiegreffe & Pinter count attention as adversarial."""

_TINY = 1e-10
_BITS = 18  # Ranking keeps 18 of float32's 24 bits, so that rounding errors do not break ties.


def tvd(p: Any, q: Any) -> Any:
    """Return the total variation distance."""
    return abs(p - q).sum(-1) / 2


def kl(a: Any, b: Any) -> Any:
    """Return the Kullback-Leibler divergence KL(a || b), in nats."""
    ratio = (a + _TINY) / (b + _TINY)
    return (a * (np.log(ratio) if isinstance(ratio, np.ndarray) else ratio.log())).sum(-1)


def jsd(a: Any, b: Any) -> Any:
    """Return the Jensen-Shannon divergence, which lies between 0 and ln 2."""
    middle = (a + b) / 2
    return ((kl(a, middle) + kl(b, middle)) / 2).clip(0, MOST_JSD)


class Correlation(NamedTuple):
    tau: float | None
    p: float | None


def kendall(a: Array, b: Array) -> Correlation:
    """Return Kendall's tau-b and its two-sided p-value.

    Both are None if either side is constant.
    """
    from scipy.stats import kendalltau

    if is_constant(a) or is_constant(b):
        return Correlation(None, None)
    tau, p = kendalltau(rounded(a), rounded(b))
    return Correlation(float(tau), float(p))


def is_constant(scores: Array) -> bool:
    """Return whether all scores are equal up to rounding. A single score counts as constant."""
    return len(np.unique(rounded(scores))) < 2


def shares(scores: Array) -> Array:
    """Scale the absolute scores to sum to 1. Scores that are all zero stay zero."""
    return np.asarray(abs(scores) / (abs(scores).sum() or 1))


def rounded(scores: Array) -> Array:
    """Drop the last bits, so that scores which differ only by rounding tie."""
    fraction, exponent = np.frexp(scores)
    return np.asarray(np.ldexp(np.round(fraction * 2**_BITS), exponent - _BITS))
