"""The models that Wiegreffe & Pinter's tests train. Each is a training run in the cache, under a
name that follows from all that decides it, so that every probe finds what another trained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustkit.core.hashing import fingerprint
from robustkit.models.additive.model import AdditiveModel, Supplied
from robustkit.models.base import full_fingerprint
from robustkit.models.batching import similar_lengths
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array
from robustkit.probes.retraining.frozen_states import frozen_states
from robustkit.runs.base import ModelInfo
from robustkit.runs.train import Schedule, TrainRun
from robustkit.text import Fields
from robustkit.training.cache import fit_cached
from robustkit.training.model_init import ModelSpec
from robustkit.training.splits import Example, Splits
from robustkit.training.task import PASS_CHARACTERS, ClassBalancedTask, TrainingTask


class ModelOutput(NamedTuple):
    """A model's answer for one text."""

    probabilities: Array
    weights: Tensor
    """[token], the special ones included."""


class TrainedModel(NamedTuple):
    model: AdditiveModel
    folder: Path | None

    def read(self, texts: Sequence[Fields]) -> dict[Fields, ModelOutput]:
        return read(self.model, texts)


def read(model: AdditiveModel, texts: Sequence[Fields]) -> dict[Fields, ModelOutput]:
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
    """`given` is the user's model, if one was given. An additive one is the base. A transformer
    stays frozen, and the base is a layer of attention trained on its states.

    `header` is that of the base's training; `test` maps the data's rows to their examples.
    """

    given: TransformerModel | None
    spec: ModelSpec
    splits: Splits
    header: TrainRun
    test: dict[int, Example]
    shown: bool

    @property
    def seed(self) -> int:
        return self.header.settings.seed

    @property
    def frozen(self) -> TransformerModel | None:
        return None if isinstance(self.given, AdditiveModel) else self.given

    @cached_property
    def texts(self) -> list[Fields]:
        """Those of every split."""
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
    def base_readings(self) -> dict[Fields, ModelOutput]:
        return self.base.read(self.texts)

    def fresh(self, seed: int, attention: str = "learned") -> AdditiveModel:
        """An untrained model of the base's shape."""
        return self.spec.build(seed, attention, self._states)

    def uniform(self) -> TrainedModel:
        return self.train("uniform", self.fresh(self.seed, "uniform"))

    def rerun(self, number: int) -> TrainedModel:
        """As the base, from the `number`th other seed."""
        seed = self.seed + number
        return self.train(f"rerun {number}", self.fresh(seed), seed=seed)

    def mlp(self, name: str, guide: str | Mapping[Fields, Tensor]) -> TrainedModel:
        """The average encoder, with `learned` or `uniform` attention, or under given weights."""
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
        """The model at its best epoch. `teacher` stands for what it learns from beside labels."""
        run, config = self.header.model_copy(deep=True), model.network.config
        run.model = ModelInfo(name=model.name, source=None, classes=model.classes)
        run.schedule = schedule or run.schedule
        run.settings = run.settings.model_copy(update={"seed": self.seed if seed is None else seed})
        run.fingerprints.model = fingerprint(model.fingerprint(), config.attention)
        frozen = self._frozen_print if config.encoder == "frozen" else None
        run.fingerprints.teacher = fingerprint(teacher, frozen) if teacher or frozen else None
        return TrainedModel(model, fit_cached(name, task(model, self.splits), run, self.shown).path)

    @cached_property
    def _frozen_print(self) -> str | None:
        return full_fingerprint(self.frozen) if self.frozen else None

    @cached_property
    def _states(self) -> Supplied:
        if self.frozen is None:
            return {}
        return {"states": frozen_states(self.frozen, self.spec.tokenizer, self.texts)}
