"""A frozen transformer's last hidden states, aligned with the tokens of an additive model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustkit.core.cache import Arrays, cached
from robustkit.core.hashing import fingerprint
from robustkit.core.progress import tracked_batches
from robustkit.models.auxiliary.encoders import last_layer
from robustkit.models.base import full_fingerprint
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.tokenizer import batch_token_spans
from robustkit.text.tokens import Span
from robustkit.text.words import Fields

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
