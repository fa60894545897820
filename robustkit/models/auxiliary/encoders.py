"""The helper models that encode sentences and words, and the NLI model that compares meanings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from robustkit.core.errors import InputError, listing
from robustkit.core.metering import uncounted
from robustkit.lexicon.context_vectors import Passage
from robustkit.models.base import TokenValues
from robustkit.models.fast import pack
from robustkit.models.hf.checkpoints import load_pretrained, load_sentence_encoder, load_transformer
from robustkit.models.hf.download import fetch, pinned
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array, softmax
from robustkit.models.options import LoadOptions
from robustkit.text.tokens import Span
from robustkit.text.words import Fields

_BATCH = 128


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

    def sentence_vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """The mean of each text's token vectors, at unit length, [text, width]."""
        batches = (texts[at : at + _BATCH] for at in range(0, len(texts), _BATCH))
        states = (each.values for batch in batches for each in self.states([(t,) for t in batch]))
        means = torch.stack([each.float().mean(dim=0) for each in states])
        return torch.nn.functional.normalize(means, dim=1).numpy()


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


_CREDIT = {"entailment": 1.0, "neutral": 0.5, "contradiction": 0.0, "not_entailment": 0.0}


class Inference(NamedTuple):
    """What an NLI model says of a premise and a hypothesis."""

    entailment: float
    """P(entailment)."""
    agreement: float
    """P(entailment) + P(neutral) / 2."""


class Entailment:
    """The NLI model behind the judge."""

    def __init__(self, name: str, device: str | None) -> None:
        with uncounted():
            model = load_transformer(pinned(name), LoadOptions(device=device))
        model.is_counted = False
        classes = [label.lower() for label in model.classes]
        if "entailment" not in classes or not _CREDIT.keys() >= set(classes):
            raise InputError(
                f"{name} cannot be the judge: its classes are {listing(model.classes) or 'none'}, "
                "not entailment, neutral and contradiction. Give an NLI model."
            )
        self._credit = np.array([_CREDIT[label] for label in classes])
        self._entailment = classes.index("entailment")
        self._logits = (pack(model.network, model.tokenizer, exact=True) or model).logits

    def infer(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        """Read each pair as a premise and a hypothesis."""
        shares = softmax(self._logits(list(pairs)))
        return [Inference(float(p[self._entailment]), float(p @ self._credit)) for p in shares]

    def log_odds(self, pairs: Sequence[tuple[str, str]]) -> Array:
        """For each pair, the log-odds of entailment against contradiction."""
        batches = (list(pairs[at : at + _BATCH]) for at in range(0, len(pairs), _BATCH))
        logits = np.concatenate([self._logits(batch) for batch in batches])
        return np.asarray(logits[:, self._entailment] - logits[:, self._credit.argmin()])
