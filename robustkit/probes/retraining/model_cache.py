"""The models that Wiegreffe & Pinter's tests train.

Each model is a training run in the cache. Its folder is named by a fingerprint of everything that
determines it, so that one probe can reuse the models that another has trained.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustkit.core.hashing import fingerprint
from robustkit.models.base import full_fingerprint
from robustkit.models.batching import similar_lengths
from robustkit.models.hf.additive import AdditiveModel, Supplied
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array
from robustkit.probes.retraining.frozen_states import frozen_states
from robustkit.runs.base import ModelInfo
from robustkit.runs.train import Schedule, TrainRun
from robustkit.text.words import Fields
from robustkit.training.cache import fit_cached
from robustkit.training.model_init import ModelSpec
from robustkit.training.splits import Example, Splits
from robustkit.training.task import PASS_CHARACTERS, ClassBalancedTask, TrainingTask


class ModelOutput(NamedTuple):
    """A model's probabilities and attention for one text."""

    probabilities: Array
    weights: Tensor
    """The attention weights [token], including those of special tokens."""


class TrainedModel(NamedTuple):
    """A model with its folder in the cache. The user's own model has no such folder."""

    model: AdditiveModel
    folder: Path | None

    def read(self, texts: Sequence[Fields]) -> dict[Fields, ModelOutput]:
        return read(self.model, texts)


def read(model: AdditiveModel, texts: Sequence[Fields]) -> dict[Fields, ModelOutput]:
    """Run the model, and return each text's probabilities and attention."""
    found = {}
    for group in similar_lengths(texts, PASS_CHARACTERS):
        spans, weights, logits = model.focus([texts[row] for row in group])
        with torch.no_grad():
            answers = logits(weights[:, None])[:, 0].cpu().double().softmax(dim=1).numpy()
        for i, row in enumerate(group):
            found[texts[row]] = ModelOutput(answers[i], weights[i, 0, 0, : len(spans[i])].cpu())
    return found


@dataclass
class ModelCache:
    """Trains the base model and its variants on demand, or loads them from the cache."""

    given: TransformerModel | None
    """The user's model, if one was given. An additive model is itself the base. A transformer stays
    frozen, and the base is an attention layer trained on its states."""
    spec: ModelSpec
    splits: Splits
    header: TrainRun
    """The header of the base model's training run."""
    test: dict[int, Example]
    """The test examples, by their row number in the data."""
    shown: bool
    """Whether progress is shown."""

    @property
    def seed(self) -> int:
        return self.header.settings.seed

    @property
    def frozen(self) -> TransformerModel | None:
        """The user's model, if it is a transformer."""
        return None if isinstance(self.given, AdditiveModel) else self.given

    @cached_property
    def texts(self) -> list[Fields]:
        """The distinct texts of the train, dev and test splits."""
        examples = (*self.splits.train, *self.splits.dev, *self.test.values())
        return list(dict.fromkeys(each.fields for each in examples))

    @property
    def test_texts(self) -> list[Fields]:
        return [each.fields for each in self.test.values()]

    @cached_property
    def base(self) -> TrainedModel:
        if isinstance(self.given, AdditiveModel):
            return TrainedModel(self.given, None)
        return self.train("base", self.fresh(self.seed))

    @cached_property
    def base_outputs(self) -> dict[Fields, ModelOutput]:
        return self.base.read(self.texts)

    def fresh(self, seed: int, attention: str = "learned") -> AdditiveModel:
        """Build an untrained model with the base model's architecture."""
        return self.spec.build(seed, attention, self._states)

    def uniform(self) -> TrainedModel:
        """Train a model like the base, with attention fixed at equal weights."""
        return self.train("uniform", self.fresh(self.seed, "uniform"))

    def rerun(self, number: int) -> TrainedModel:
        """Train a model like the base, with `number` added to the seed."""
        seed = self.seed + number
        return self.train(f"rerun {number}", self.fresh(seed), seed=seed)

    def mlp(self, name: str, guide: str | Mapping[Fields, Tensor]) -> TrainedModel:
        """Train the `average` encoder. `guide` is `learned`, `uniform` or each text's weights."""
        average = replace(self.spec, encoder="average")
        if isinstance(guide, str):
            return self.train(name, average.build(self.seed, guide))
        learned_from = (*self.splits.train, *self.splits.dev)
        weights = np.concatenate([guide[each.fields].numpy() for each in learned_from])
        model = average.build(self.seed, "guided", {"guide": guide})
        return self.train(name, model, teacher=fingerprint(weights.round(2).tolist()))

    def train(
        self,
        name: str,
        model: AdditiveModel,
        *,
        seed: int | None = None,
        task: Callable[[AdditiveModel, Splits], TrainingTask] = ClassBalancedTask,
        schedule: Schedule | None = None,
        teacher: str | None = None,
    ) -> TrainedModel:
        """Train a model or load it from the cache, and return it at its best epoch.

        `teacher` is a fingerprint of whatever the model learns from besides the labels.
        """
        run, config = self.header.model_copy(deep=True), model.network.config
        run.model = ModelInfo(name=model.name, source=None, classes=model.classes)
        run.schedule = schedule or run.schedule
        run.settings = run.settings.model_copy(update={"seed": self.seed if seed is None else seed})
        run.fingerprints.model = fingerprint(model.fingerprint(), config.attention)
        frozen = self._frozen_fingerprint if config.encoder == "frozen" else None
        run.fingerprints.teacher = fingerprint(teacher, frozen) if teacher or frozen else None
        return TrainedModel(model, fit_cached(name, task(model, self.splits), run, self.shown).path)

    @cached_property
    def _frozen_fingerprint(self) -> str | None:
        return full_fingerprint(self.frozen) if self.frozen else None

    @cached_property
    def _states(self) -> Supplied:
        if self.frozen is None:
            return {}
        return {"states": frozen_states(self.frozen, self.spec.tokenizer, self.texts)}
