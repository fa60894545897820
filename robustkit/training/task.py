"""What the training loop trains on. Probes and defenses override a task's data, loss or step."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from robustkit.models.base import Model
from robustkit.models.batching import grouped, similar_lengths
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array, safe_log, softmax
from robustkit.models.torch_utils import two_or_more
from robustkit.models.wrappers.threshold import Thresholded
from robustkit.runs.stats import f1
from robustkit.runs.train import Metrics
from robustkit.text.words import Fields
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.fast_training import fast_training
from robustkit.training.splits import Example, LabelSet, Splits

PASS_CHARACTERS = 6000
"""The most characters in one forward pass without gradients."""

_PASS_TOKENS = 1280  # with padding, in one pass with gradients
_ENOUGH_EXAMPLES = 500

Backward = Callable[[Tensor], None]


class TrainingTask:
    """Trains a classifier on labelled examples by mean cross-entropy.

    A `Step` defense receives the task, and builds its own loss from the task's methods.

    Args:
        model: The model to train.
        splits: The class names and the train and dev examples.
    """

    model: TransformerModel
    """The model being trained."""
    splits: Splits
    """The class names and the train and dev examples."""
    network: nn.Module
    """The module that holds all trained weights, and all state that a resumed run needs."""
    size: int
    """The number of examples in an epoch."""
    sums_loss: bool = False
    """Whether a batch's losses are summed and not averaged. Jain and Wallace sum them, which
    determines the relative strength of their weight decay."""

    def __init__(self, model: TransformerModel, splits: Splits) -> None:
        self.model, self.splits = model, splits
        self.network = model.network
        self.size = len(splits.train)
        self._weights: Array | None = None

    def balance(self) -> None:
        """Give every class the same total weight in the loss, and an example a mean weight of 1."""
        counts = class_counts(self.splits)
        self._weights = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)

    def examples(self, epoch: int) -> Sequence[Example]:
        """Return `size` examples, which are the same whenever that epoch (from 0) is resumed."""
        return self.splits.train

    def passes(self, batch: Sequence[Example]) -> Sequence[Sequence[Example]]:
        """Split a batch of long texts, so that `step` gets one part at a time.

        A transformer keeps every token's activations for the backward pass. So the one batch with
        the longest texts would set the peak of a CPU's memory, where nothing reports it to be full.
        """
        if self.model.device != "cpu" or self.model.traits.is_additive:
            return [batch]
        lengths = self.model.tokenizer.lengths([each.fields for each in batch])
        if len(batch) * max(lengths) <= _PASS_TOKENS:
            return [batch]
        groups = grouped(lengths, waste=_PASS_TOKENS, most=_PASS_TOKENS)
        return [[batch[row] for row in group] for group in groups]

    def step(self, network: nn.Module, batch: Sequence[Example], backward: Backward) -> float:
        """Accumulate the batch's gradient and return its mean loss, as `Step.step` does."""
        loss = self.loss(network, batch)
        backward(self.total(loss))
        return float(loss.detach().mean())

    def after_step(self) -> None:
        """Run after each update of the weights.

        By then, `step` may have been called several times, on parts of the batch.
        """

    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        """Compute the loss of each example, by calling `inputs`, `logits` and `errors`.

        Args:
            network: The network to run.
            batch: The examples.

        Returns:
            The losses, [example].
        """
        return self.errors(self.logits(network, self.inputs(batch)), batch)

    def inputs(self, batch: Sequence[Example]) -> Any:
        """Tokenize a batch.

        Args:
            batch: The examples.

        Returns:
            The network's keyword arguments, such as `input_ids` and `attention_mask`. Each is a
            tensor [example, token] on the model's device.
        """
        return self.model.inputs([each.fields for each in batch])

    def logits(self, network: nn.Module, inputs: Any) -> Tensor:
        """Run the network's forward pass.

        Args:
            network: The network to run.
            inputs: What the method `inputs` returned.

        Returns:
            The logits in float32, [example, class].
        """
        with fast_training(self.model.network):
            return two_or_more(network(**inputs).logits).float()

    def divergence(self, one: Tensor, other: Tensor) -> Tensor:
        """Return the mean of the KL divergence and its reverse, [example], between two logits."""
        one, other = one.log_softmax(dim=1), other.log_softmax(dim=1)
        return ((one.exp() - other.exp()) * (one - other)).sum(dim=1) / 2

    def errors(self, logits: Tensor, batch: Sequence[Example]) -> Tensor:
        """Compute the cross-entropy of each example.

        Args:
            logits: The network's output, [example, class].
            batch: The examples, which supply the labels.

        Returns:
            The losses, [example].
        """
        labels = torch.tensor([each.label for each in batch], device=logits.device)
        return self._weighted(nn.functional.cross_entropy(logits, labels, reduction="none"), batch)

    def _weighted(self, loss: Tensor, batch: Sequence[Example]) -> Tensor:
        if self._weights is None:
            return loss
        return loss * loss.new_tensor(self._weights[[each.label for each in batch]])

    def total(self, loss: Tensor) -> Tensor:
        """Reduce the examples' losses to the scalar that `backward` takes.

        Args:
            loss: The losses, [example].

        Returns:
            Their sum if `sums_loss` is set, and otherwise their mean.
        """
        return loss.sum() if self.sums_loss else loss.mean()

    def evaluate(self) -> Metrics | None:
        """Measure the model on the dev examples. If this returns None, the last epoch is kept."""
        return evaluate(self.model, self.splits.dev)

    def save(self, folder: Path) -> list[str]:
        """Save the model as a checkpoint, and return the names of the files."""
        return save_checkpoint(self.model, folder)


class ClassBalancedTask(TrainingTask):
    """Gives each class the same total weight in the loss as the first, as Jain & Wallace do."""

    sums_loss = True

    def __init__(self, model: TransformerModel, splits: Splits) -> None:
        super().__init__(model, splits)
        self.balance()

    def balance(self) -> None:
        counts = class_counts(self.splits)
        self._weights = counts[counts > 0][0] / np.maximum(counts, 1)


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


def class_counts(splits: Splits) -> NDArray[np.int64]:
    return np.bincount([each.label for each in splits.train], minlength=len(splits.classes))


def needs_balance(splits: Splits, epochs: int) -> bool:
    """Whether training may end before the model stops giving the commonest class to every text."""
    counts = class_counts(splits)
    others = counts.sum() - counts.max()
    return bool(0 < 2 * others <= counts.max() and others * epochs < _ENOUGH_EXAMPLES)


def evaluate(model: Model, examples: Sequence[Example]) -> Metrics:
    """Compute the model's metrics on labelled examples."""
    labels = np.array([each.label for each in examples])
    return metrics(labels, softmax(logits_of(model, [each.fields for each in examples])))


def metrics(labels: NDArray[np.int64], scores: Array) -> Metrics:
    """Compute metrics from probabilities [example, class]. The labels need two or more classes."""
    predicted = scores.argmax(axis=1)
    return Metrics(
        loss=-safe_log(scores[np.arange(len(labels)), labels]).mean(),
        accuracy=(predicted == labels).mean(),
        f1=f1(labels.tolist(), predicted.tolist(), scores.shape[1]),
        auc=np.mean([roc_auc_score(labels == c, scores[:, c]) for c in np.unique(labels)]),
        constant=len(np.unique(predicted)) == 1,
    )


def logits_of(model: Model, texts: Sequence[Fields]) -> Array:
    """Return the logits [text, class] of any number of texts, computed in batches."""
    found = np.empty((len(texts), len(model.classes)))
    for group in similar_lengths(texts, PASS_CHARACTERS):
        found[group] = model.logits([texts[row] for row in group])
    return found
