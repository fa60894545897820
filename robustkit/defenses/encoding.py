"""An encoder's vectors for each text and each word, by which an edited text is compared."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from robustkit.models.base import Ability, Pooling
from robustkit.models.fast.routes import Route, packed
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.tokenizer import batch_token_spans
from robustkit.text import Variant
from robustkit.text.tokens import tokens_by_word


class Projector(nn.Module):
    """An encoder with a linear layer and tanh on its pooled states."""

    def __init__(self, body: Any, pooling: Pooling, width: int) -> None:
        super().__init__()
        self.body, self.pooling = body, pooling
        layer = nn.Linear(body.config.hidden_size, width)
        self.head = nn.Sequential(nn.Flatten(), layer, nn.Tanh()).to(body.device)

    def forward(self, **inputs: Tensor) -> Tensor:
        """Return the projected vectors, [text, width]."""
        return self.project(self.body(**inputs)[0], inputs["attention_mask"])

    def project(self, states: Tensor, attention_mask: Tensor) -> Tensor:
        """Pool the last layer's states [text, token, width], and apply the head."""
        mask = attention_mask[..., None]
        match self.pooling:
            case "first":
                pooled = states[:, 0]
            case "last":
                last = mask.cumsum(dim=1).argmax(dim=1, keepdim=True)  # for left or right padding
                pooled = states.take_along_dim(last, dim=1)[:, 0]
            case "mean":
                pooled = (states * mask).sum(dim=1) / mask.sum(dim=1)
        vectors: Tensor = self.head(pooled).float()
        return vectors


class Projected(TransformerModel):
    """A model whose `logits` are the projector's vectors. It shares the original's weights."""

    def __init__(self, model: TransformerModel, projector: Projector) -> None:
        tokenizer = model.tokenizer
        super().__init__(model.network, tokenizer.raw, model.name, max_length=tokenizer.max_length)
        self.projector, self.traits = projector, model.traits
        self.classes, self.abilities = (), model.abilities - {Ability.LABELS}
        self.missing_ability_hint = "Its outputs are a projection, not classes."

    def _routes(self) -> Sequence[Callable[[], Route]]:
        if self.projector.pooling != "first":
            return []
        return [partial(packed, self.network, self.tokenizer, self.projector.head)]

    def _outputs(self, batch: Any) -> Tensor:
        vectors: Tensor = self.projector(**batch)
        return vectors


def word_tokens(inputs: Any, variants: Sequence[Variant]) -> Tensor:
    """Return a mask [text, word, token] of the tokens that stand in each original word's place.

    The word after a text's last one stands for its special tokens, which a head usually reads.
    """
    ids = inputs["input_ids"]
    places: list[tuple[int, int, int]] = []
    for row, (variant, spans) in enumerate(zip(variants, batch_token_spans(inputs), strict=True)):
        found = tokens_by_word(variant.text, [span and variant.origin(*span) for span in spans])
        found[len(variant.text.words)] = [at for at, span in enumerate(spans) if span is None]
        places += [(row, word, token) for word, tokens in found.items() for token in tokens]
    mask = torch.zeros(len(ids), max(len(v.text.words) for v in variants) + 1, ids.shape[1])
    mask[tuple(torch.tensor(places, dtype=torch.long).view(-1, 3).T)] = 1
    return mask.to(ids.device)


def word_states(output: Any, mask: Tensor) -> Tensor:
    """Return each word's unit vector after each layer, [layer, text, word, width].

    A word without tokens gets zeros. A last layer that ran on one position alone is left out.
    """
    layers = output.get("hidden_states") or output.get("encoder_hidden_states")
    length = mask.shape[2]
    whole = [layer[:, :length] for layer in layers if layer.shape[1] >= length]
    pooled = torch.stack([mask @ layer.float() for layer in whole[1:] or whole])
    return nn.functional.normalize(pooled.float(), dim=-1)


def word_distance(states: Tensor, targets: Tensor) -> Tensor:
    """Return 1 minus the cosine, as a mean over the layers and the words that both have, [text]."""
    shared = (states[0].any(dim=-1) & targets[0].any(dim=-1)).float()
    distances = 1 - (states * targets).sum(dim=-1).mean(dim=0)
    return (distances * shared).sum(dim=1) / shared.sum(dim=1).clamp(min=1)
