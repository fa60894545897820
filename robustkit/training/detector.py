"""Training a detector: its thresholds, a multi-label head, and its false positive rate."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from robustkit.models.base import Model
from robustkit.models.batching import similar_lengths
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array
from robustkit.models.wrappers.threshold import Thresholded
from robustkit.runs.train import Metrics
from robustkit.text.words import Fields
from robustkit.training.splits import Example, LabelSet, Splits
from robustkit.training.task import PASS_CHARACTERS, TrainingTask, evaluate

_CLEARANCE = 0.01  # in logits, far above the rounding of another batch or device


class MultiLabelTask(TrainingTask):
    """Trains each output by binary cross-entropy.

    An output on which the data is silent keeps the starting model's probability as its target, so
    that hardening some labels does not erase the others.
    """

    def __init__(self, model: TransformerModel, splits: Splits, detector: Thresholded) -> None:
        self._detector = detector
        known = expit(logits_of(model, [each.fields for each in splits.train]))
        train = [self._completed(*pair) for pair in zip(splits.train, known, strict=True)]
        super().__init__(model, splits._replace(train=train))

    def errors(self, logits: Tensor, batch: Sequence[Example]) -> Tensor:
        targets = logits.new_tensor(np.array([self._targets(each.label) for each in batch]))
        losses = nn.functional.binary_cross_entropy_with_logits(
            logits, targets.nan_to_num(), reduction="none"
        )
        return self._weighted((losses * ~targets.isnan()).sum(dim=1), batch)

    def divergence(self, one: Tensor, other: Tensor) -> Tensor:
        return ((one.sigmoid() - other.sigmoid()) * (one - other)).sum(dim=1) / 2

    def evaluate(self) -> Metrics | None:
        return evaluate(self._detector, self.splits.dev)

    def _targets(self, label: int) -> Array:
        """NaN marks an output without a target. A plain class says only what it must."""
        if isinstance(label, LabelSet):
            return np.array(label.targets, dtype=float)
        targets = np.full(len(self._detector.multilabel_classes), np.nan)
        outputs = self._detector.positive_outputs
        targets[outputs[label - 1] if label else outputs] = bool(label)
        return targets

    def _completed(self, example: Example, known: Array) -> Example:
        targets, outputs = self._targets(example.label), self._detector.positive_outputs
        if example.label and not (targets[outputs] == 1).any():  # the data says only "some label"
            targets[outputs[int(known[outputs].argmax())]] = 1
        filled = np.where(np.isnan(targets), known, targets)
        return example._replace(label=LabelSet.of(example.label, filled.tolist()))


def logits_of(model: Model, texts: Sequence[Fields]) -> Array:
    found = np.empty((len(texts), len(model.classes)))
    for group in similar_lengths(texts, PASS_CHARACTERS):
        found[group] = model.logits([texts[row] for row in group])
    return found


def output_bias(model: TransformerModel) -> Tensor | None:
    """The bias of the head's last layer, if it has one."""
    layers = [each for each in model.network.modules() if isinstance(each, nn.Linear)]
    fits = layers and layers[-1].out_features == model.network.config.num_labels
    return layers[-1].bias if fits else None


def lower_positives(
    bias: Tensor, outputs: Sequence[int], margins: Callable[[], Array], allowed: int
) -> float:
    """Lower the positive outputs' bias until at most `allowed` negative texts fire, and return by
    how much. `margins` gives [form, text] how far a text is past firing in each deployed form."""
    total = 0.0
    # One step is enough, unless several positive classes compete under their own thresholds.
    while allowed < (found := margins()).shape[1]:
        if (excess := float(np.sort(found, axis=1)[:, -allowed - 1].max())) < 0:
            break
        with torch.no_grad():
            if len(bias) == 1:  # the one logit is that of the second class
                bias -= (excess + _CLEARANCE) * (1 if outputs[0] else -1)
            else:
                bias[list(outputs)] -= excess + _CLEARANCE
        total += excess + _CLEARANCE
    return total
