"""The models that attacks consult beside the victim."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from robustkit.core.errors import InputError, listing
from robustkit.lexicon.context_vectors import Passage
from robustkit.models.base import PieceValues
from robustkit.models.fast import pack
from robustkit.models.hf.checkpoints import load_pretrained
from robustkit.models.hf.download import fetch, pinned
from robustkit.models.hf.sentence_transformers import load_sentence_encoder
from robustkit.models.hf.tokenizer import Tokenizer, similar_lengths
from robustkit.models.hf.transformer import TransformerModel
from robustkit.text import Fields
from robustkit.text.tokens import Span


class SentenceEncoder:
    """A sentence-transformers model."""

    def __init__(self, name: str, device: str) -> None:
        self._model = load_sentence_encoder(name, fetch(pinned(name)), device)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """[text, width], of length 1."""
        options = {"batch_size": 256, "normalize_embeddings": True, "show_progress_bar": False}
        return np.asarray(self._model.encode(list(texts), **options), dtype=np.float32)


class ContextEncoder:
    """A pretrained encoder's last layer, word by word."""

    def __init__(self, name: str, device: str) -> None:
        network, raw, missing = load_pretrained(pinned(name), transformers.AutoModel)
        if missing := [weight for weight in missing if not weight.startswith("pooler.")]:
            raise InputError(f"{name} is not a pretrained encoder: it lacks {listing(missing, 3)}.")
        self.name = name
        model = TransformerModel(network.to(device), raw, name, headless="It is an encoder.")
        self.fingerprint = model.fingerprint()
        self._states = last_layer(model, exact=False)

    def encode(self, passages: Sequence[Passage]) -> list[NDArray[np.float32]]:
        """For each passage, [word, width]: the mean over each word's pieces."""
        states = self._states([(passage.text,) for passage in passages])
        return [word_means(passage, *each) for passage, each in zip(passages, states, strict=True)]


def last_layer(
    model: TransformerModel, exact: bool
) -> Callable[[Sequence[Fields]], list[PieceValues]]:
    """The fast path has its own copy of the layers, so where it fits the network can be let go."""
    if packed := pack(model.network, model.tokenizer, exact):
        return packed.states
    return lambda texts: [PieceValues(s, layers[-1]) for s, layers in model.hidden_states(texts)]


def word_means(
    passage: Passage, pieces: list[Span | None], values: torch.Tensor
) -> NDArray[np.float32]:
    inside = np.array(
        [[bool(p and p[1] < end and start < p[2]) for p in pieces] for start, end in passage.spans],
        dtype=np.float32,
    )
    return np.asarray(inside @ values.float().numpy() / np.maximum(inside.sum(1, keepdims=True), 1))


def load_masked_lm(name: str, device: str) -> tuple[Any, Any]:
    network, raw, missing = load_pretrained(pinned(name), transformers.AutoModelForMaskedLM)
    if missing or raw.mask_token is None:
        raise InputError(f"{name} is not a masked language model: it lacks {listing(missing, 3)}.")
    return network.to(device), raw


class Blanks(NamedTuple):
    """A text, and the offsets in it at which to predict a word."""

    text: str
    starts: tuple[int, ...]


class MaskedLanguageModel:
    """Predicts whole words. Its vocabulary's pieces of words are never proposed."""

    MOST = 100

    def __init__(self, name: str, device: str) -> None:
        self._network, raw = load_masked_lm(name, device)
        self._tokenizer = Tokenizer(raw, self._network)
        self.mask: str = raw.mask_token
        self._words = _whole_words(self._tokenizer)
        self._ids = torch.tensor(list(self._words), device=device)

    def is_one_piece(self, word: str) -> bool:
        return len(self._tokenizer.pieces([word])[0]) == 1

    def fill(self, requests: Sequence[Blanks]) -> list[list[list[str]]]:
        """For each blank of each request, the likeliest words, best first."""
        found: dict[int, list[list[str]]] = {}
        for group in similar_lengths([(request.text,) for request in requests]):
            batch = self._tokenizer.padded(
                [(requests[i].text,) for i in group], str(self._ids.device)
            )
            places = [
                (row, batch.char_to_token(row, start))
                for row, i in enumerate(group)
                for start in requests[i].starts
            ]
            predicted = iter(
                self._predict(batch, [place for place in places if place[1] is not None])
            )
            answers = iter([[] if piece is None else next(predicted) for _, piece in places])
            found |= {i: [next(answers) for _ in requests[i].starts] for i in group}
        return [found[i] for i in range(len(requests))]

    def _predict(self, batch: Any, places: list[tuple[int, int]]) -> list[list[str]]:
        if not places:
            return []
        rows, pieces = map(list, zip(*places, strict=True))

        def keep_places(module: object, inputs: object, output: Any) -> None:
            """The head is a product with the whole vocabulary, so it gets the blanks alone."""
            output.last_hidden_state = output.last_hidden_state[rows, pieces][None]

        with torch.no_grad(), self._network.base_model.register_forward_hook(keep_places):
            logits = self._network(**batch).logits[0, :, self._ids]
        best = self._ids[logits.topk(min(self.MOST, len(self._ids))).indices]
        return [[self._words[i] for i in row] for row in best.tolist()]


def _whole_words(tokenizer: Tokenizer) -> dict[int, str]:
    """The vocabulary's entries that are a word of letters inside a text."""
    ids = sorted(tokenizer.raw.get_vocab().values())
    pieces = tokenizer.raw.convert_ids_to_tokens(ids)
    words = {i: piece.lstrip("Ġ▁") for i, piece in zip(ids, pieces, strict=True)}
    words = {i: word for i, word in words.items() if len(word) > 1 and word.isalpha()}
    again = tokenizer.pieces(list(words.values()))
    return {i: word for (i, word), read in zip(words.items(), again, strict=True) if read == [i]}
