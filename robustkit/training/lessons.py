"""What the loop teaches. Probes and defenses override a lesson's data, its loss or its step."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from robustkit.models.base import Array, softmax
from robustkit.models.networks import two_or_more
from robustkit.models.tokens import similar_lengths
from robustkit.models.transformer import TransformerModel
from robustkit.runs.f1 import f1
from robustkit.runs.training import Metrics
from robustkit.text import Fields
from robustkit.training.material import Example, Material

PASS_CHARACTERS = 6000
"""What one pass without gradients reads at most."""


class Lesson:
    """Classify the material, by mean cross-entropy."""

    def __init__(self, model: TransformerModel, material: Material) -> None:
        self.model, self.material = model, material

    def examples(self, epoch: int) -> Sequence[Example]:
        """An epoch's data, which must be the same whenever that epoch is resumed."""
        return self.material.train

    def step(
        self, network: nn.Module, batch: Sequence[Example], backward: Callable[[Tensor], None]
    ) -> float:
        """Leave the batch's gradient on the weights, and give its loss for each example."""
        loss = self.loss(network, batch)
        # The papers' models sum over the batch, which sets the strength of their weight decay.
        backward(loss.sum() if self.model.additive else loss.mean())
        return float(loss.detach().mean())

    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        """[example]."""
        logits = two_or_more(network(**self.model.inputs([each.fields for each in batch])).logits)
        labels = torch.tensor([each.label for each in batch], device=logits.device)
        return nn.functional.cross_entropy(logits.float(), labels, reduction="none")

    def assess(self) -> Metrics:
        labels = np.array([each.label for each in self.material.dev])
        return metrics(labels, probabilities(self.model, [e.fields for e in self.material.dev]))


class Balanced(Lesson):
    """As Jain & Wallace train: each class weighs as much in all as the first does."""

    def __init__(self, model: TransformerModel, material: Material) -> None:
        super().__init__(model, material)
        counts = np.bincount([each.label for each in material.train])
        self._weights = counts[counts > 0][0] / np.maximum(counts, 1)

    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        loss = super().loss(network, batch)
        return loss * loss.new_tensor(self._weights[[each.label for each in batch]])


def metrics(labels: NDArray[np.int64], scores: Array) -> Metrics:
    """From probabilities [example, class]. At least two classes must be among the labels."""
    predicted = scores.argmax(axis=1)
    return Metrics(
        loss=-np.log(scores[np.arange(len(labels)), labels] + 1e-300).mean(),
        accuracy=(predicted == labels).mean(),
        f1=f1(labels.tolist(), predicted.tolist(), scores.shape[1]),
        auc=np.mean([roc_auc_score(labels == c, scores[:, c]) for c in np.unique(labels)]),
    )


def probabilities(model: TransformerModel, texts: Sequence[Fields]) -> Array:
    """[text, class], for any number of texts."""
    scores = np.empty((len(texts), len(model.classes)))
    for group in similar_lengths(texts, PASS_CHARACTERS):
        scores[group] = softmax(model.logits([texts[row] for row in group]))
    return scores
