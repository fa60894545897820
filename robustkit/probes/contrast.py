"""The one number that a probe follows for a text: its answer against the answer's rivals.

A probability depends on the scale of the logits, so a model that is merely less sure would get
another verdict. The *margin*, the answer's logit less the runner-up's, only scales with them. So
every verdict rests on ranks or shares of the margin.
"""

from collections.abc import Sequence
from typing import Any, Literal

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
