"""Zhao & Bethard's two token-tagging tasks: negation scope, and a control with random labels."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from sklearn.metrics import precision_recall_fscore_support
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from robustkit.core.errors import InputError
from robustkit.core.hashing import seeded
from robustkit.data.corpora import Frame, Sentence
from robustkit.models.batching import similar_lengths
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.tokenizer import batch_token_spans
from robustkit.models.torch_utils import mode
from robustkit.probes.heads.pointing import join_words
from robustkit.runs.train import Metrics, TrainRun
from robustkit.text.words import Fields
from robustkit.training.loop import fit_cached
from robustkit.training.model_init import with_new_head
from robustkit.training.splits import Example, Splits
from robustkit.training.task import PASS_CHARACTERS, TrainingTask, metrics

_TEST = 200 / 862  # the paper's share of test frames
_DEV = 0.1  # the share of the remaining sentences
_UNSCORED = -1


class Split(NamedTuple):
    train: list[Sentence]
    dev: list[Sentence]
    test: list[Sentence]


def split(sentences: Sequence[Sentence], seed: int) -> Split:
    """Split by sentence, so that frames of one sentence never fall into different splits."""
    mixed = seeded("split", seed).sample(sentences, len(sentences))
    test = round(_TEST * len(mixed))
    dev = test + round(_DEV * (len(mixed) - test))
    if not 0 < test < dev:
        raise InputError(
            f"{len(mixed)} sentences are too few to split into train, dev and test sets. "
            "Give a larger corpus."
        )
    return Split(mixed[dev:], mixed[test:dev], mixed[:test])


class _Tagged(NamedTuple):
    fields: Fields
    ids: list[int]
    tags: list[int]


class Tagging(TrainingTask):
    """Tags each token with a binary label.

    An example's `label` is the index of its list of tags.

    The control task gives each token type a fixed random label, which is positive as often as
    tokens are in scope. It is scored only on the types that occur in training.
    """

    def __init__(self, model: TransformerModel, parts: Split, control: bool, seed: int) -> None:
        train, dev, test = (
            [_tag(model, each.words, frame) for each in part for frame in each.frames]
            for part in parts
        )
        tagged = [*train, *dev, *test]
        self._tags = self._scope_tags = [each.tags for each in tagged]
        if control:
            known = {
                i for each in train for i, t in zip(each.ids, each.tags, strict=True) if t >= 0
            }
            rate = np.mean([tag for each in train for tag in each.tags if tag >= 0])
            type_labels = {i: int(seeded("control", seed, i).random() < rate) for i in known}
            self._tags = [[type_labels.get(i, _UNSCORED) for i in each.ids] for each in tagged]
        examples = [Example(each.fields, index) for index, each in enumerate(tagged)]
        start, end = len(train), len(train) + len(dev)
        super().__init__(model, Splits(("out", "in"), examples[:start], examples[start:end]))
        self.test = examples[end:]

    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        """Return the loss of every scored token in the batch, [token]."""
        logits, tags = self._logits_and_tags(network, batch, self._tags)
        return nn.functional.binary_cross_entropy_with_logits(
            logits, tags.float(), reduction="none"
        )

    def evaluate(self) -> Metrics:
        logits, tags = self._predict(self.splits.dev, self._tags)
        return metrics(tags.numpy(), torch.stack([-logits, logits], 1).double().sigmoid().numpy())

    def test_figures(self) -> dict[str, float]:
        """Score the test frames on the model's own task, and on scope.

        On scope, a control model shows what the labels of word types give by chance.
        """
        figures: dict[str, float] = {}
        for prefix, truth in (("", self._tags), ("scope_", self._scope_tags)):
            logits, tags = self._predict(self.test, truth)
            said = (logits > 0).long()
            found = precision_recall_fscore_support(tags, said, average="binary", zero_division=0)
            names = (f"{prefix}{name}" for name in ("precision", "recall", "f1"))
            figures |= dict(zip(names, map(float, found[:3]), strict=True))
            figures.setdefault("accuracy", float((said == tags).double().mean()))
        return figures

    @torch.no_grad()
    def _predict(
        self, examples: Sequence[Example], truth: Sequence[list[int]]
    ) -> tuple[Tensor, Tensor]:
        with mode(network := self.model.network):
            groups = similar_lengths([each.fields for each in examples], PASS_CHARACTERS)
            parts = [
                self._logits_and_tags(network, [examples[row] for row in group], truth)
                for group in groups
            ]
        logits, tags = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
        if len(tags.unique()) < 2:
            raise InputError(
                "All tokens of the held-out sentences have the same label. Give more sentences."
            )
        return logits, tags

    def _logits_and_tags(
        self, network: nn.Module, batch: Sequence[Example], truth: Sequence[list[int]]
    ) -> tuple[Tensor, Tensor]:
        logits = network(**self.model.inputs([each.fields for each in batch])).logits[..., 0]
        each = [torch.tensor(truth[example.label]) for example in batch]
        tags = pad_sequence(each, batch_first=True, padding_value=_UNSCORED).to(logits.device)
        return logits[tags >= 0].float(), tags[tags >= 0]


def _tag(model: TransformerModel, words: Sequence[str], frame: Frame) -> _Tagged:
    """Tag one frame, with its cue in braces. The braces and the special tokens are not scored."""
    marked: list[tuple[str, int]] = []
    for i, word in enumerate(words):
        cue = i in frame.anchor
        if cue and i - 1 not in frame.anchor:
            marked.append(("{", _UNSCORED))
        marked.append((word, int(i in frame.related)))
        if cue and i + 1 not in frame.anchor:
            marked.append(("}", _UNSCORED))
    joined = join_words(model, [word for word, _ in marked])
    batch = model.tokenizer([joined.fields])
    owners = joined.owners(batch_token_spans(batch)[0])
    tags = [marked[owner][1] if owner >= 0 else _UNSCORED for owner in owners]
    return _Tagged(joined.fields, batch["input_ids"][0], tags)


@dataclass(frozen=True)
class FineTuner:
    """Fine-tunes copies of an encoder on the scope task or the control task."""

    encoder: TransformerModel
    parts: Split
    header: TrainRun
    shown: bool

    @contextmanager
    def tuned(self, task: str, number: int) -> Iterator[tuple[TransformerModel, dict[str, Any]]]:
        """Fine-tune one model, and yield it at its best epoch with the fields of its record.

        The checkpoint is deleted only when the `with` block ends without an error, so a killed run
        does not have to train again.
        """
        seed, control = self.header.settings.seed + number, task == "control"
        kind = transformers.AutoModelForTokenClassification
        model = TransformerModel(
            with_new_head(self.encoder.network, kind, ("tag",), seed),
            self.encoder.tokenizer.raw,
            self.encoder.name,
            max_length=self.encoder.tokenizer.max_length,
            headless="It tags tokens.",
        )
        tagging = Tagging(model, self.parts, control, seed)
        run = self.header.model_copy(deep=True)
        run.settings = run.settings.model_copy(update={"seed": seed})
        run.schedule = replace(run.schedule, select="accuracy" if control else "f1")
        run.train_rows, run.dev_rows = len(tagging.splits.train), len(tagging.splits.dev)
        run.fingerprints.teacher = task
        folder = fit_cached(f"{task} {number + 1}", tagging, run, self.shown)
        yield model, {"best_epoch": folder.summary().best_epoch, "test": tagging.test_figures()}
        shutil.rmtree(folder.path)
