"""A network's states for each word, so that an edited text can be compared with its original."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from robustkit.models.tokenizer import batch_token_spans
from robustkit.text import Variant
from robustkit.text.tokens import tokens_by_word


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
