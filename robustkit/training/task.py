"""What the loop teaches. Probes and defenses override a lesson's data, its loss or its step."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from robustkit.models.base import Model
from robustkit.models.batching import similar_lengths
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array, safe_log, softmax
from robustkit.models.torch_utils import two_or_more
from robustkit.runs.stats import f1
from robustkit.runs.train import Metrics
from robustkit.text import Fields
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.fast_training import fast_training
from robustkit.training.splits import Example, Splits

PASS_CHARACTERS = 6000
"""What one pass without gradients reads at most."""

Backward = Callable[[Tensor], None]


class TrainingTask:
    """Classify the material, by mean cross-entropy."""

    sums_loss = False
    """Whether a batch's losses are summed and not averaged. Jain and Wallace sum them, which sets
    the strength of their weight decay."""

    def __init__(self, model: TransformerModel, splits: Splits) -> None:
        self.model, self.splits = model, splits
        self.network: nn.Module = model.network
        """All that is trained, and that a resumed run needs."""
        self.size = len(splits.train)
        """Examples in an epoch."""

    def examples(self, epoch: int) -> Sequence[Example]:
        """An epoch's data, which must be the same whenever that epoch is resumed."""
        return self.splits.train

    def step(self, network: nn.Module, batch: Sequence[Example], backward: Backward) -> float:
        """Leave the batch's gradient on the weights, and give its loss for each example."""
        loss = self.loss(network, batch)
        backward(self.total(loss))
        return float(loss.detach().mean())

    def after_step(self) -> None:
        """Once the weights have moved. `step` may have run on several parts of the batch."""

    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        """[example]."""
        return self.errors(self.logits(network, self.inputs(batch)), batch)

    def inputs(self, batch: Sequence[Example]) -> Any:
        return self.model.inputs([each.fields for each in batch])

    def logits(self, network: nn.Module, inputs: Any) -> Tensor:
        with fast_training(self.model.network):
            return two_or_more(network(**inputs).logits).float()

    def errors(self, logits: Tensor, batch: Sequence[Example]) -> Tensor:
        """[example]."""
        labels = torch.tensor([each.label for each in batch], device=logits.device)
        return nn.functional.cross_entropy(logits, labels, reduction="none")

    def total(self, loss: Tensor) -> Tensor:
        """One number from the losses [example], to give to `backward`."""
        return loss.sum() if self.sums_loss else loss.mean()

    def evaluate(self) -> Metrics | None:
        """None where nothing can be measured, so that the last epoch is kept."""
        return evaluate(self.model, self.splits.dev)

    def save(self, folder: Path) -> list[str]:
        return save_checkpoint(self.model, folder)


class ClassBalancedTask(TrainingTask):
    """As Jain & Wallace train: each class weighs as much in all as the first does."""

    sums_loss = True

    def __init__(self, model: TransformerModel, splits: Splits) -> None:
        super().__init__(model, splits)
        counts = np.bincount([each.label for each in splits.train], minlength=len(model.classes))
        self._weights = counts[counts > 0][0] / np.maximum(counts, 1)

    def errors(self, logits: Tensor, batch: Sequence[Example]) -> Tensor:
        loss = super().errors(logits, batch)
        return loss * loss.new_tensor(self._weights[[each.label for each in batch]])


def evaluate(model: Model, examples: Sequence[Example]) -> Metrics:
    labels = np.array([each.label for each in examples])
    return metrics(labels, probabilities(model, [each.fields for each in examples]))


def metrics(labels: NDArray[np.int64], scores: Array) -> Metrics:
    """From probabilities [example, class]. At least two classes must be among the labels."""
    predicted = scores.argmax(axis=1)
    return Metrics(
        loss=-safe_log(scores[np.arange(len(labels)), labels]).mean(),
        accuracy=(predicted == labels).mean(),
        f1=f1(labels.tolist(), predicted.tolist(), scores.shape[1]),
        auc=np.mean([roc_auc_score(labels == c, scores[:, c]) for c in np.unique(labels)]),
        constant=len(np.unique(predicted)) == 1,
    )


def probabilities(model: Model, texts: Sequence[Fields]) -> Array:
    """[text, class], for any number of texts."""
    scores = np.empty((len(texts), len(model.classes)))
    for group in similar_lengths(texts, PASS_CHARACTERS):
        scores[group] = softmax(model.logits([texts[row] for row in group]))
    return scores
