"""The additive-attention network. Its layer sizes are those of the authors' code."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput

from robustkit.models.cudnn import exact_cudnn, without_cudnn
from robustkit.models.torch_utils import two_or_more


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
    return exact_cudnn() if training else without_cudnn()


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

    @contextmanager
    def holding_attention(self) -> Iterator[None]:
        """A block in which no gradient passes through the attention weights."""
        self.hold_attention = True
        try:
            yield
        finally:
            self.hold_attention = False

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
