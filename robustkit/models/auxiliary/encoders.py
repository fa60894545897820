"""Sentence encoders and contextual word encoders, which attacks use as helper models."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from robustkit.core.errors import InputError, listing
from robustkit.lexicon.context_vectors import Passage
from robustkit.models.fast import pack
from robustkit.models.hf.checkpoints import load_pretrained
from robustkit.models.hf.download import fetch, pinned
from robustkit.models.hf.sentence_transformers import load_sentence_encoder
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.outputs import TokenValues
from robustkit.text.tokens import Span
from robustkit.text.words import Fields


class SentenceEncoder:
    """A sentence-transformers model."""

    def __init__(self, name: str, device: str) -> None:
        self._model = load_sentence_encoder(name, fetch(pinned(name)), device)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Encode texts as unit vectors, [text, width]."""
        options = {"batch_size": 256, "normalize_embeddings": True, "show_progress_bar": False}
        return np.asarray(self._model.encode(list(texts), **options), dtype=np.float32)


class ContextEncoder:
    """Gives each word a contextual vector from a pretrained encoder's last layer."""

    def __init__(self, name: str, device: str, exact: bool = False) -> None:
        network, raw, missing = load_pretrained(pinned(name), transformers.AutoModel)
        if missing := [weight for weight in missing if not weight.startswith("pooler.")]:
            raise InputError(f"{name} is not a pretrained encoder: it lacks {listing(missing, 3)}.")
        self.name = name
        model = TransformerModel(network.to(device), raw, name, headless="It is an encoder.")
        self.fingerprint = model.fingerprint()
        self.states = last_layer(model, exact)

    def encode(self, passages: Sequence[Passage]) -> list[NDArray[np.float32]]:
        """For each passage, return the mean vector of each word's tokens, [word, width]."""
        states = self.states([(passage.text,) for passage in passages])
        return [word_means(passage, *each) for passage, each in zip(passages, states, strict=True)]


def last_layer(
    model: TransformerModel, exact: bool
) -> Callable[[Sequence[Fields]], list[TokenValues]]:
    """Return a function that computes the last layer's hidden states.

    The fast path has its own copy of the layers, so if it supports the network, the network itself
    can be freed.
    """
    model.is_counted = False
    if packed := pack(model.network, model.tokenizer, exact):
        return packed.states
    return lambda texts: [TokenValues(s, layers[-1]) for s, layers in model.hidden_states(texts)]


def word_means(
    passage: Passage, spans: list[Span | None], values: torch.Tensor
) -> NDArray[np.float32]:
    """Average the token `values` within each of the passage's words, giving [word, width]."""
    inside = np.array(
        [[bool(p and p[1] < end and start < p[2]) for p in spans] for start, end in passage.spans],
        dtype=np.float32,
    )
    return np.asarray(inside @ values.float().numpy() / np.maximum(inside.sum(1, keepdims=True), 1))
