"""The classifiers of Jain & Wallace (2019): an encoder, pooled by one layer of additive attention.

They are transformers models, so they save, load and are attacked as any checkpoint is. Their layer
sizes are those of the authors' code.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import SequenceClassifierOutput

from robustkit.models.base import Ability, Focus, Objective, Pooling, Precision, Scorer, TokenValues
from robustkit.models.hf.transformer import TransformerModel, unpadded_attention
from robustkit.models.tokenizer import batch_token_spans
from robustkit.models.torch_utils import exact_cudnn, mode, setting, two_or_more
from robustkit.text.words import Fields


class AdditiveConfig(transformers.PretrainedConfig):  # type: ignore[misc]
    """The config of an additive-attention network.

    `attention` is `learned`, `uniform` or `guided`. Guided attention weights are passed in with
    each text. A `frozen` encoder has no weights: another model's hidden states, of width
    `embedding_size`, are passed in with each text.
    """

    model_type = "robustkit-additive"

    def __init__(
        self,
        encoder: str = "bilstm",
        attention: str = "learned",
        vocab_size: int = 4,
        embedding_size: int = 300,
        **others: Any,
    ) -> None:
        self.encoder, self.attention = encoder, attention
        self.vocab_size, self.embedding_size = vocab_size, embedding_size
        super().__init__(**{"pad_token_id": 0} | others)


def _in_float32(training: bool) -> AbstractContextManager[None]:
    """cuDNN's LSTM has no backward pass outside training mode, so it is used only in training."""
    return exact_cudnn() if training else setting(torch.backends.cudnn, "enabled", False)


class BiLstm(nn.Module):
    """A bidirectional LSTM that reverses each text explicitly for the backward direction.

    Packed sequences would give the same result, but cannot use the CPU's fused kernel.
    """

    width = 256

    def __init__(self, size: int) -> None:
        super().__init__()
        self.forth, self.back = (nn.LSTM(size, self.width // 2, batch_first=True) for _ in "fb")

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        places = torch.arange(x.shape[1], device=x.device)
        turned = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)

        def turn(x: Tensor) -> Tensor:
            return x.gather(1, turned[..., None].expand_as(x))

        with _in_float32(self.training):
            forth, back = self.forth(x)[0], self.back(turn(x))[0]
        return torch.cat([forth, turn(back)], dim=2)


class Cnn(nn.Module):
    width = 128

    def __init__(self, size: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(
            nn.Conv1d(size, self.width // 4, span, padding=span // 2) for span in (1, 3, 5, 7)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = (x * mask[..., None]).transpose(1, 2)
        with _in_float32(self.training):
            features = [each(x) for each in self.filters]
        return torch.cat(features, dim=1).relu().transpose(1, 2)


class Average(nn.Module):
    """An encoder that projects each token by itself, without context."""

    width = 128

    def __init__(self, size: int) -> None:
        super().__init__()
        self.projection = nn.Linear(size, self.width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return torch.tanh(self.projection(x))


ENCODERS: dict[str, type[BiLstm | Cnn | Average]] = {
    "bilstm": BiLstm,
    "cnn": Cnn,
    "average": Average,
}
START, END = 2, 3
"""The ids of the tokens around a text, which are encoded but never attended to."""


class AdditiveForSequenceClassification(transformers.PreTrainedModel):  # type: ignore[misc]
    config_class = AdditiveConfig

    def __init__(self, config: AdditiveConfig) -> None:
        super().__init__(config)
        width = config.embedding_size
        if config.encoder != "frozen":
            self.embedding = nn.Embedding(config.vocab_size, width, padding_idx=0)
            self.encoder = ENCODERS[config.encoder](width)
            width = self.encoder.width
        if config.attention == "learned":
            inner = width // 2
            self.attention = nn.Sequential(
                nn.Linear(width, inner), nn.Tanh(), nn.Linear(inner, 1, bias=False)
            )
        self.classifier = nn.Linear(width, 1 if config.num_labels == 2 else config.num_labels)
        self.hold_attention = False
        """Whether gradients treat the attention weights as constants."""
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Keep torch's default initialisation, as the papers do."""

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embedding

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        output_attentions: bool = False,
        **given: Any,
    ) -> SequenceClassifierOutput:
        states, weights = self.attend(input_ids, attention_mask, **given)
        square = weights[:, None, None].expand(-1, -1, weights.shape[1], -1)
        return SequenceClassifierOutput(
            logits=self.decide(weights[:, None], states)[:, 0],
            attentions=(square,) if output_attentions else None,
        )

    def attend(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        states: Tensor | None = None,
        guide: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return hidden states [text, token, width] and attention weights [text, token].

        All weights of a text without words are 0.
        """
        mask = attention_mask.bool()
        if states is None:
            states = self.encoder(self.embedding(input_ids), mask)
        if self.config.attention == "guided":
            assert guide is not None
            return states, guide
        real = mask & (input_ids != START) & (input_ids != END)
        learned = self.config.attention == "learned"
        scores = self.attention(states)[..., 0] if learned else states.new_zeros(real.shape)
        weights = scores.masked_fill(~real, torch.finfo(scores.dtype).min).softmax(dim=1) * real
        return states, weights.detach() if self.hold_attention else weights

    def decide(self, weights: Tensor, states: Tensor) -> Tensor:
        """Compute logits [text, sample, class] from attention weights [text, sample, token]."""
        return two_or_more(self.classifier(weights @ states))


transformers.AutoConfig.register(AdditiveConfig.model_type, AdditiveConfig)
transformers.AutoModelForSequenceClassification.register(
    AdditiveConfig, AdditiveForSequenceClassification
)


Supplied = Mapping[str, Mapping[Fields, Tensor]]
"""Extra network inputs by name (`guide` or `states`), with a value for each token of each text."""


class AdditiveModel(TransformerModel):
    """It differs from the adapter for transformers in how it reads and overrides attention."""

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        name: str,
        supplied: Supplied | None = None,
        **options: Any,
    ) -> None:
        super().__init__(network, tokenizer, name, **options)
        holding = partial(setting, network, "hold_attention", True)
        self.traits = replace(self.traits, is_additive=True, hold_attention=holding)
        self.supplied = supplied or {}
        self.abilities -= {Ability.HIDDEN_STATES}
        self._tested = set(Ability)
        config = network.config
        if not supplied and (config.encoder == "frozen" or config.attention == "guided"):
            self.abilities = frozenset()
            self.missing_ability_hint = "A probe trained it on another model's states or attention."

    def inputs(self, texts: Sequence[Fields]) -> Any:
        batch = super().inputs(texts)
        for name, values in self.supplied.items():
            each = [values[text] for text in texts]
            batch[name] = pad_sequence(each, batch_first=True).to(self.device)
        return batch

    def pooling(self) -> Pooling:
        return "first"  # every row of its attention matrix is the same

    def focus(self, texts: Sequence[Fields], layers: Sequence[int] | None = None) -> Focus:
        batch = self.inputs(texts)  # it has one layer, so `layers` can name no other
        with mode(self.network), torch.no_grad():
            states, weights = self.network.attend(**batch)
        return Focus(
            batch_token_spans(batch),
            weights[:, None, None],
            lambda imposed: self.network.decide(imposed[:, :, 0, 0], states),
        )

    def weighted_attention(
        self, texts: Sequence[Fields], objective: Objective
    ) -> list[TokenValues]:
        spans, weights, logits = self.focus(texts)
        with torch.enable_grad():
            output = objective(logits(weights.requires_grad_()[:, None])[:, 0])
            (gradient,) = torch.autograd.grad(output.sum(), weights)
        square = (gradient * weights).detach().cpu().expand(-1, -1, weights.shape[-1], -1)
        return list(map(unpadded_attention, spans, square[:, None]))

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        return Scorer(self.traits.precision, self.logits, ordinary=True)
