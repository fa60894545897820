"""The models that attacks consult beside the victim."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from robustkit.core.errors import InputError, describe, listing
from robustkit.models.checkpoints import load_pretrained, quiet
from robustkit.models.tokens import Tokenizer, similar_lengths


class SentenceEncoder:
    """A sentence-transformers model."""

    def __init__(self, name: str, device: str) -> None:
        from sentence_transformers import SentenceTransformer

        try:
            with quiet():
                self._model = SentenceTransformer(name, device=device)
        except Exception as error:  # the hub client and each file format have errors of their own
            raise InputError(f"Cannot load the encoder {name}. {describe(error):.300}") from error

    def encode(self, texts: Sequence[str], progress: bool = False) -> NDArray[np.float32]:
        """[text, width], of length 1."""
        options = {"batch_size": 256, "normalize_embeddings": True, "show_progress_bar": progress}
        return np.asarray(self._model.encode(list(texts), **options), dtype=np.float32)


class Blanks(NamedTuple):
    """A text, and the offsets in it at which to predict a word."""

    text: str
    starts: tuple[int, ...]


class MaskedLanguageModel:
    """Predicts whole words. Its vocabulary's pieces of words are never proposed."""

    MOST = 100

    def __init__(self, name: str, device: str) -> None:
        network, raw, missing = load_pretrained(name, transformers.AutoModelForMaskedLM)
        if missing or raw.mask_token is None:
            raise InputError(
                f"{name} is not a masked language model: it lacks {listing(missing, 3)}."
            )
        self._network, self._tokenizer = network.to(device), Tokenizer(raw, network)
        self.mask: str = raw.mask_token
        self._words = _whole_words(raw)
        self._ids = torch.tensor(list(self._words), device=device)

    def is_one_piece(self, word: str) -> bool:
        return len(self._tokenizer.raw.tokenize(f" {word}")) == 1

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


def _whole_words(tokenizer: Any) -> dict[int, str]:
    """The vocabulary's entries that are a word of letters when they follow a space."""
    ids = sorted(tokenizer.get_vocab().values())
    pieces = tokenizer.convert_ids_to_tokens(ids)
    words = {i: piece.lstrip("Ġ▁") for i, piece in zip(ids, pieces, strict=True)}
    words = {i: word for i, word in words.items() if len(word) > 1 and word.isalpha()}
    again = tokenizer([f" {word}" for word in words.values()], add_special_tokens=False)[
        "input_ids"
    ]
    return {i: word for (i, word), read in zip(words.items(), again, strict=True) if read == [i]}
