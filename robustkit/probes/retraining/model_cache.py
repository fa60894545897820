"""The models that Wiegreffe & Pinter's tests train.

Each model is a training run in the cache. Its folder is named by a fingerprint of everything that
determines it, so that one probe can reuse the models that another has trained.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from robustkit.core.cache import Arrays, cached
from robustkit.core.hashing import fingerprint, seeded
from robustkit.core.progress import tracked_batches
from robustkit.models.auxiliary.encoders import last_layer
from robustkit.models.base import full_fingerprint
from robustkit.models.batching import similar_lengths
from robustkit.models.hf.additive import AdditiveModel, Supplied
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array
from robustkit.models.tokenizer import batch_token_spans
from robustkit.probes.attribution.methods import MethodOptions, explain
from robustkit.probes.inputs import Subject, passes
from robustkit.probes.measures import kl, shares, tvd
from robustkit.runs.base import ModelInfo
from robustkit.runs.train import Metrics, Schedule, TrainRun
from robustkit.text.tokens import Span
from robustkit.text.words import Fields
from robustkit.training.loop import fit_cached
from robustkit.training.model_init import ModelSpec
from robustkit.training.splits import Example, Splits
from robustkit.training.task import PASS_CHARACTERS, ClassBalancedTask, TrainingTask, evaluate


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
        found = {}
        for group in similar_lengths(texts, PASS_CHARACTERS):
            spans, weights, logits = self.model.focus([texts[row] for row in group])
            with torch.no_grad():
                answers = logits(weights[:, None])[:, 0].cpu().double().softmax(dim=1).numpy()
            for i, row in enumerate(group):
                own = weights[i, 0, 0, : len(spans[i])].cpu()
                found[texts[row]] = ModelOutput(answers[i], own)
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


_PART = 512  # texts per cache file; a killed run loses at most one file's work
_BATCH = 16


def frozen_states(
    model: TransformerModel, tokenizer: Any, texts: Sequence[Fields]
) -> dict[Fields, Tensor]:
    """Return each text's states, [token, width], for the tokens of the additive `tokenizer`.

    A token's state is the mean over the transformer's subword tokens that overlap it. Special
    tokens get zeros.
    """
    body = model.body()
    states, weights = last_layer(body, exact=True), full_fingerprint(body)
    found: dict[Fields, Tensor] = {}
    for part in tracked_batches(texts, _PART, "Reading the frozen encoder's states"):
        tokens = batch_token_spans(tokenizer(*map(list, zip(*part, strict=True))))

        def build(part: Sequence[Fields] = part, tokens: Any = tokens) -> Arrays:
            read = (
                each for i in range(0, len(part), _BATCH) for each in states(part[i : i + _BATCH])
            )
            merged = [_means(own, *subwords) for own, subwords in zip(tokens, read, strict=True)]
            return {"states": torch.cat(merged).numpy()}

        saved = torch.from_numpy(cached(f"states-{fingerprint(weights, part)}", build)["states"])
        found.update(zip(part, saved.split([len(each) for each in tokens]), strict=True))
    return found


def _means(tokens: list[Span | None], subwords: list[Span | None], values: Tensor) -> Tensor:
    ours, theirs = (np.array([s or (-1, 0, 0) for s in spans]).T for spans in (tokens, subwords))
    field, start, end = ours[..., None]
    inside = torch.from_numpy(
        (field == theirs[0]) & (start < theirs[2]) & (theirs[1] < end)
    ).float()
    return inside @ values.float() / inside.sum(dim=1, keepdim=True).clamp_min(1)


class AdversaryTask(TrainingTask):
    """Wiegreffe & Pinter's adversary, which matches the base model's outputs with other attention.

    It minimizes TVD(p, p_base) - strength * KL(attention, attention_base), as in their section 4.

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


Guide = dict[Fields, Tensor]
"""For each text of every split, weights [token] that sum to 1."""


def attention_of(outputs: dict[Fields, ModelOutput]) -> Guide:
    return {text: each.weights for text, each in outputs.items()}


def shuffled(cache: ModelCache) -> Guide:
    """Use the base model's attention as the guide, shuffled within each text."""
    tokenizer, guide = cache.base.model.tokenizer, {}
    for text, spans in zip(cache.texts, tokenizer.token_spans(cache.texts), strict=True):
        real = [token for token, span in enumerate(spans) if span]
        weights = guide[text] = cache.base_outputs[text].weights.clone()
        weights[real] = weights[seeded(cache.seed, text).sample(real, len(real))]
    return guide


def explained(cache: ModelCache, method: str) -> Guide:
    """Use one attribution method's absolute scores for the user's own model as the guide."""
    subject = Subject(cache.frozen or cache.base.model, cache.texts)
    tokenizer, guide = cache.base.model.tokenizer, {}
    groups = list(passes(subject, cache.texts))
    for (group,) in tracked_batches(groups, 1, f"Reading the model's {method}"):
        texts = [cache.texts[row] for row in group]
        found = explain(subject, subject.cases(texts), [method], MethodOptions())
        for text, each, spans in zip(texts, found, tokenizer.token_spans(texts), strict=True):
            grid = each.case.grid(spans)
            on_tokens = grid @ (abs(each.scores[method]) / np.maximum(grid.sum(axis=0), 1))
            guide[text] = torch.from_numpy(shares(on_tokens)).float()
    return guide
