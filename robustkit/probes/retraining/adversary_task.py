"""Wiegreffe & Pinter's adversary, which matches the base model's outputs with other attention."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from robustkit.core.hashing import fingerprint
from robustkit.models.base import full_fingerprint
from robustkit.models.batching import similar_lengths
from robustkit.models.hf.additive import AdditiveModel
from robustkit.probes.distances import kl, tvd
from robustkit.probes.retraining.model_cache import ModelCache, ModelOutput, TrainedModel
from robustkit.runs.train import Metrics
from robustkit.text.words import Fields
from robustkit.training.splits import Example, Splits
from robustkit.training.task import PASS_CHARACTERS, TrainingTask, evaluate


class AdversaryTask(TrainingTask):
    """Minimizes TVD(p, p_base) - strength * KL(attention, attention_base), as in their section 4.

    The TVD in their code is half of this one, so a lambda of theirs equals half of `strength`.
    """

    sums_loss = True

    def __init__(
        self,
        model: AdditiveModel,
        splits: Splits,
        base: Mapping[Fields, ModelOutput],
        strength: float,
    ) -> None:
        super().__init__(model, splits)
        self.base, self.strength = base, strength

    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        texts = [each.fields for each in batch]
        output = network(**self.model.inputs(texts), output_attentions=True)
        answers, weights = output.logits.softmax(dim=1), output.attentions[0][:, 0, 0]
        base_answers = answers.new_tensor(np.stack([self.base[t].probabilities for t in texts]))
        base_weights = pad_sequence([self.base[t].weights for t in texts], batch_first=True)
        loss: Tensor = tvd(answers, base_answers) - self.strength * kl(
            weights, base_weights.to(weights)
        )
        return loss

    @torch.no_grad()
    def evaluate(self) -> Metrics:
        """Evaluate on dev, reporting the adversary's objective as `loss` and not cross-entropy."""
        dev = self.splits.dev
        groups = similar_lengths([each.fields for each in dev], PASS_CHARACTERS)
        losses = [self.loss(self.model.network, [dev[row] for row in group]) for group in groups]
        return evaluate(self.model, dev).model_copy(
            update={"loss": float(torch.cat(losses).mean())}
        )


def adversary(cache: ModelCache, strength: float, epochs: int, patience: int) -> TrainedModel:
    """Train an adversary, or load it from the cache.

    The paper selects the epoch by test loss, and its code by training loss. We select on dev.
    """
    schedule = replace(cache.header.schedule, epochs=epochs, patience=patience, select="loss")
    return cache.train(
        f"the adversary with lambda {strength:g}",
        cache.fresh(cache.seed - 1),  # a seed that neither the base nor a rerun has
        task=partial(AdversaryTask, base=cache.base_outputs, strength=strength),
        schedule=schedule,
        teacher=fingerprint(full_fingerprint(cache.base.model), strength),
    )
