"""Building and preparing models for training, and an additive model's vocabulary and vectors."""

import copy
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from robustkit.core.errors import InputError, listing
from robustkit.lexicon.vectors import look_up
from robustkit.models import Ability, Model
from robustkit.models.fast.kernels import torch_reports
from robustkit.models.hf.additive import (
    END,
    START,
    AdditiveConfig,
    AdditiveForSequenceClassification,
    AdditiveModel,
    Supplied,
)
from robustkit.models.hf.checkpoints import adapt, load_pretrained
from robustkit.models.hf.download import pinned
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.torch_utils import find_device, seeded_torch
from robustkit.models.wrappers.smoothed import Smoothed
from robustkit.runs.train import Schedule, TrainRun, Vocabulary
from robustkit.text.words import Fields
from robustkit.training.splits import Splits
from robustkit.training.task import ClassBalancedTask, TrainingTask

SUBSTITUTE = "sentence-transformers/all-MiniLM-L6-v2"
RANDOM = "random"

_SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "bos_token": "[BOS]", "eos_token": "[EOS]"}
# The papers' \w+, with Chinese characters and emoji each on their own.
_TOKEN = r"\p{Han}|[^\W\p{Han}]+|\p{So}"
_RANDOM_WIDTH = 300
# The scale of the initial vectors: of 0.06, 0.25, 0.5 and 1, the smallest with the best AUC on SST
# dev.
_SPREAD = 0.5


def build_tokenizer(texts: Iterable[Fields], min_texts: int) -> Any:
    """Build a tokenizer for the lower-case words that occur in at least `min_texts` texts."""
    raw = Tokenizer(models.WordLevel({}, unk_token="[UNK]"))
    raw.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    raw.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN), "removed", invert=True)
    counts: dict[str, int] = {}
    for text in texts:
        found = raw.pre_tokenizer.pre_tokenize_str(raw.normalizer.normalize_str(" ".join(text)))
        for word in {word for word, _ in found}:
            counts[word] = counts.get(word, 0) + 1
    words = sorted(word for word, count in counts.items() if count >= min_texts)
    if not words:
        raise InputError(f"No word occurs in {min_texts} or more of the training texts.")
    ids = {word: index for index, word in enumerate([*_SPECIAL.values(), *words])}
    raw.model = models.WordLevel(ids, unk_token="[UNK]")
    raw.post_processor = processors.TemplateProcessing(
        single="[BOS] $A [EOS]",
        pair="[BOS] $A [EOS] $B [EOS]",
        special_tokens=[("[BOS]", START), ("[EOS]", END)],
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=raw, model_input_names=["input_ids", "attention_mask"], **_SPECIAL
    )


def start_vectors(tokenizer: Any, source: str | None) -> tuple[Tensor, str]:
    """Return initial embeddings [token, width], and a sentence that says where they come from.

    Special tokens start at zero.
    """
    words = tokenizer.convert_ids_to_tokens(list(range(len(_SPECIAL), len(tokenizer))))
    source = source or SUBSTITUTE
    path = Path(source).expanduser()
    if source == RANDOM:
        matrix, origin = _SPREAD * torch.randn(len(words), _RANDOM_WIDTH), "at random"
    elif path.is_file() or (path.suffix.lower() in {".txt", ".vec", ".gz"} and not path.is_dir()):
        matrix, origin = _from_file(path, words)
    else:
        matrix, origin = _from_checkpoint(source, words), f"from the word pieces of {source}"
    padded = torch.cat([matrix.new_zeros(len(_SPECIAL), matrix.shape[1]), matrix])
    return padded, f"Embeddings started {origin}."


def _from_file(path: Path, words: Sequence[str]) -> tuple[Tensor, str]:
    found = look_up(path, set(words))
    if not found:
        raise InputError(f"{path} has a vector for none of the words of the training texts.")
    zero = np.zeros_like(next(iter(found.values())))
    matrix = torch.from_numpy(np.stack([found.get(word, zero) for word in words]))
    return matrix, f"from {path.name}, which has {len(found):,} of the {len(words):,} words"


def _from_checkpoint(name: str, words: Sequence[str]) -> Tensor:
    network, tokenizer, _ = load_pretrained(pinned(name), transformers.AutoModel)
    encoder = TransformerModel(network, tokenizer, name, headless="It is an encoder.")
    matrix = torch.from_numpy(encoder.word_embeddings(words))
    matrix = matrix - matrix.mean(dim=0)
    return matrix * _SPREAD / matrix.square().mean().sqrt().clamp_min(1e-12)


ADDITIVE_SCHEDULE = Schedule(
    epochs=8,
    optimizer="amsgrad",
    learning_rate=1e-3,
    weight_decay=1e-5,
    warmup=0,
    decline=False,
    clip=0,
    select="auc",
    keep_first=False,
)
"""The schedule that Jain & Wallace train with."""


@dataclass(frozen=True)
class ModelSpec:
    """Everything that is needed to build an untrained additive model, except the seed."""

    encoder: str
    tokenizer: Any
    vectors: Tensor
    """The initial embeddings, [token, width]."""
    classes: tuple[str, ...]
    device: str
    max_length: int | None = None

    def build(
        self, seed: int, attention: str = "learned", supplied: Supplied | None = None
    ) -> AdditiveModel:
        """Build a model. `supplied` holds frozen states or guide weights for each text."""
        states = (supplied or {}).get("states")
        width = (next(iter(states.values())) if states else self.vectors).shape[1]
        config = AdditiveConfig(
            self.encoder, attention, len(self.vectors), width, **_named(self.classes)
        )
        with seeded_torch("weights", seed):
            network = AdditiveForSequenceClassification(config)
        if not states:
            network.embedding.weight.data.copy_(self.vectors)
        network = network.to(self.device).eval()
        return AdditiveModel(
            network, self.tokenizer, self.encoder, supplied, max_length=self.max_length
        )


def spec_from_splits(
    encoder: str, splits: Splits, vocabulary: Vocabulary, run: TrainRun
) -> ModelSpec:
    """Make a spec with the training texts' vocabulary, and record the vectors' source in `run`."""
    tokenizer = build_tokenizer((each.fields for each in splits.train), vocabulary.min_texts)
    given = run.settings.vectors
    run.vectors = (
        str(path.resolve()) if given and (path := Path(given).expanduser()).exists() else given
    )
    return spec_from_tokenizer(encoder, tokenizer, run)


def spec_from_tokenizer(encoder: str, tokenizer: Any, run: TrainRun) -> ModelSpec:
    """Make a spec with an existing vocabulary, and note the vectors' origin in `run`."""
    with seeded_torch("vectors"):
        vectors, origin = start_vectors(tokenizer, run.vectors)
    run.notes.append(origin)
    device = str(find_device(run.settings.device))
    return ModelSpec(
        encoder, tokenizer, vectors, run.model.classes, device, run.settings.max_length
    )


def can_be_trained(model: Model) -> bool:
    return isinstance(model, TransformerModel | Smoothed)


def trainable(model: Model, source: Any, is_detector: bool = False) -> TransformerModel:
    """Check that the model can be trained. Copy it if the caller passed their own object."""
    model = model.base if isinstance(model, Smoothed) else model
    if not isinstance(model, TransformerModel):
        raise InputError(
            f"Cannot fine-tune {model.name}, since it is not a transformers model. `harden` can "
            "still fit a repair in front of it. To train, give a checkpoint, or bilstm, cnn or "
            "average."
        )
    model.require({Ability.TRAINING}, by="Fine-tuning")
    if model.network.config.problem_type == "regression" and not model.classes:
        raise InputError(f"Cannot train {model.name}: its head is for regression.")
    if model.multilabel_classes and not is_detector:
        raise InputError(
            f"{model.name} has a multi-label head, which only `harden` trains. Give it the labels "
            f"that must fire with --positive. The head has {listing(model.multilabel_classes)}."
        )
    if is_detector and not model.multilabel_classes:  # it may come from a pipeline with a sigmoid
        model = model.as_detector()
    if not isinstance(source, str | os.PathLike):
        model = copy.deepcopy(model)
    model.network.float()
    return model


def with_head(model: TransformerModel, classes: Sequence[str], seed: int) -> TransformerModel:
    """Return a classifier with these class names. A bare encoder gets a new head."""
    network, tokenizer = model.network, model.tokenizer.raw
    if not model.classes or getattr(network.config, "pad_token_id", None) is None:
        network.config.pad_token_id = tokenizer.pad_token_id
    if not model.classes:
        network = with_new_head(
            network, transformers.AutoModelForSequenceClassification, classes, seed
        )
    elif network.config.num_labels > 1:
        network.config.update(_named(classes))
    return adapt(
        network, tokenizer, model.name, labels=classes, max_length=model.tokenizer.max_length
    )


def with_new_head(network: Any, kind: Any, outputs: Sequence[str], seed: int) -> Any:
    """Copy the network's encoder, and add a new head of the transformers auto class `kind`."""
    config = copy.deepcopy(network.config)
    config.update(_named(outputs))
    with seeded_torch("weights", seed):
        fresh = kind.from_config(config)
    fresh.base_model.load_state_dict(network.base_model.state_dict(), strict=False)
    return fresh.to(network.device).eval()


def load_encoder_weights(model: TransformerModel, folder: Path) -> None:
    """Load a saved encoder's weights into the model, leaving its head unchanged."""
    body = model.network.base_model
    body.load_state_dict(load_pretrained(str(folder), type(body))[0].state_dict(), strict=False)


def training_defaults(model: TransformerModel) -> tuple[Schedule, type[TrainingTask]]:
    """Return the schedule and the task class that suit the model's architecture."""
    if isinstance(model, AdditiveModel):
        return ADDITIVE_SCHEDULE, ClassBalancedTask
    return Schedule(), TrainingTask


def override(schedule: Schedule, **changes: Any) -> Schedule:
    """Apply the changes to a schedule, ignoring those that are None."""
    return replace(schedule, **{key: value for key, value in changes.items() if value is not None})


def training_precision(model: Model, precision: str) -> str:
    """Choose bfloat16 if the hardware supports it and the network is large enough to benefit."""
    kind = torch.device(model.device).type
    if precision == "full" or model.traits.is_additive or kind not in ("cpu", "cuda"):
        return "float32"
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch_reports(lambda: torch.cpu._is_avx512_bf16_supported())
    return "bfloat16" if native else "float32"


def _named(classes: Sequence[str]) -> dict[str, Any]:
    names = dict(enumerate(classes))
    return {"id2label": names, "label2id": {name: index for index, name in names.items()}}
