"""Applying a detector's thresholds, so that the largest logit is still the prediction."""

import sys
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from robustkit.core.errors import InputError, unknown
from robustkit.core.hashing import fingerprint
from robustkit.models.base import Ability, Model, settle_close_calls
from robustkit.models.logits import Array, Values, log_odds, logit, softmax
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.text.names import NONE, match_label
from robustkit.text.words import Fields

_EPSILON = 1e-9  # a probability that equals its threshold fires


class Thresholded(ModelWrapper):
    """A model with decision thresholds.

    A thresholded label's logit is its log-odds minus those of its threshold, and the best of the
    other classes has the logit 0. For a multi-label head, the classes are `none` and the positive
    labels.

    A threshold under the empty key applies to the `positive` labels, or to the second of two
    classes.
    """

    def __init__(
        self, base: Model, thresholds: Mapping[str, float], positive: Sequence[str]
    ) -> None:
        self._given, self._positive, self._cutoffs = thresholds, positive, dict[int, float]()
        self._source = base
        super().__init__(base)

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        self._source.prepare(samples, labels)
        self._follow()

    def _follow(self) -> None:
        self.base = self._source.for_thresholds(replace_rule=bool(self._given))
        super()._follow()
        if self._source.traits.needs_samples:
            self.classes = ()
            return
        if self._given:
            self.base.require({Ability.SCORES}, by="--threshold")
        names = self.base.classes
        positive = [index_of(label, names, "--positive") for label in self._positive]
        shares = dict.fromkeys(positive, 0.5) if self.multilabel_classes else {}
        if "" in self._given:
            if not positive and len(names) != 2:
                raise InputError(
                    "--threshold needs its label, since the model does not have two classes. "
                    "Give --threshold LABEL=P, or name the labels with --positive."
                )
            shares = dict.fromkeys(positive or [1], self._given[""])
        named = {index_of(k, names, "--threshold"): p for k, p in self._given.items() if k}
        shares |= {i: p for i, p in named.items() if not self.multilabel_classes or i in positive}
        if self.multilabel_classes:
            if not positive:
                raise InputError(f"{self.name}: {self._source.missing_ability_hint}")
            self.classes = (NONE, *(names[index] for index in shares))
        elif len(shares) == len(names) > 0:
            raise InputError(
                "--threshold covers every class. Leave one class without a threshold, to be "
                "predicted when no label reaches its own."
            )
        self._cutoffs = {i: logit(p) - _EPSILON for i, p in shares.items()}

    def after(self, logits: Values) -> Values:
        if not self._cutoffs:
            return logits
        xp: Any = np if isinstance(logits, np.ndarray) else sys.modules["torch"]
        each: list[Any] = [logits[..., index] for index in range(logits.shape[-1])]
        if self.multilabel_classes:
            margins = [
                0 * each[0],
                *(each[index] - cutoff for index, cutoff in self._cutoffs.items()),
            ]
        else:
            best = reduce(xp.maximum, (x for i, x in enumerate(each) if i not in self._cutoffs))
            margins = [x - best for x in each]
            for index, cutoff in self._cutoffs.items():
                margins[index] = log_odds(logits, np.arange(len(each)) == index) - cutoff
        stacked: Values = xp.stack(margins, -1)
        return stacked

    def logits(self, texts: Sequence[Fields]) -> Array:
        found = super().logits(texts)
        return settle_close_calls(found, texts, self) if self._cutoffs else found

    def scores(self, logits: Array) -> Array:
        """Recover the model's own probabilities. `none` gets 1 minus the likeliest label's."""
        if not self._cutoffs:
            return self.base.scores(logits)
        places = list(range(1, len(self.classes)) if self.multilabel_classes else self._cutoffs)
        odds = logits[..., places] + list(self._cutoffs.values())
        # Each label is scored against its own absence.
        read = self.base.scores if self.multilabel_classes else softmax
        own = read(np.stack([np.zeros_like(odds), odds], axis=-1))[..., 1]
        left = 1 - (own.max if self.multilabel_classes else own.sum)(axis=-1, keepdims=True)
        free = logits.copy()
        free[..., places] = -np.inf
        scores = softmax(free) * np.maximum(left, 0)
        scores[..., places] = own
        return np.asarray(scores)

    def head(self) -> Array:
        rows = self.base.head()
        return (
            np.vstack([0 * rows[0], rows[list(self._cutoffs)]]) if self.multilabel_classes else rows
        )

    def fingerprint(self) -> str | None:
        own = self.base.fingerprint()
        return fingerprint(own, list(self._cutoffs.items())) if own and self._cutoffs else own


def index_of(label: str, classes: Sequence[str], option: str) -> int:
    if (index := match_label(label, classes)) is None:
        raise unknown(option, label, classes)
    return index
