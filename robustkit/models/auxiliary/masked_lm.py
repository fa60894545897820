"""Masked language models, which propose words and tell how well a word fits a sentence."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
import transformers
from torch import Tensor

from robustkit.core.errors import InputError, listing
from robustkit.lexicon.context_vectors import Passage
from robustkit.models.auxiliary.encoders import last_layer, word_means
from robustkit.models.batching import similar_lengths
from robustkit.models.hf.checkpoints import load_pretrained
from robustkit.models.hf.download import pinned
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.tokenizer import Tokenizer
from robustkit.models.torch_utils import find_device

Gap = tuple[str, str, tuple[str, ...]]
"""The text before a position, the text after it, and the words to try there."""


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
    """Predicts whole words. Subword tokens of its vocabulary are never proposed."""

    MOST = 100

    def __init__(self, name: str, device: str) -> None:
        self._network, raw = load_masked_lm(name, device)
        self._tokenizer = Tokenizer(raw, self._network)
        self.mask: str = raw.mask_token
        self._words = _whole_words(self._tokenizer)
        self._ids = torch.tensor(list(self._words), device=device)

    def is_one_token(self, word: str) -> bool:
        return len(self._tokenizer.token_ids([word])[0]) == 1

    def fill(self, requests: Sequence[Blanks]) -> list[list[list[str]]]:
        """For each blank of each request, list the likeliest words, best first."""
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
            answers = iter([[] if token is None else next(predicted) for _, token in places])
            found |= {i: [next(answers) for _ in requests[i].starts] for i in group}
        return [found[i] for i in range(len(requests))]

    def _predict(self, batch: Any, places: list[tuple[int, int]]) -> list[list[str]]:
        if not places:
            return []
        rows, tokens = map(list, zip(*places, strict=True))

        def keep_places(module: object, inputs: object, output: Any) -> None:
            """Pass only the blanks to the head, whose product with the vocabulary is costly."""
            output.last_hidden_state = output.last_hidden_state[rows, tokens][None]

        with torch.no_grad(), self._network.base_model.register_forward_hook(keep_places):
            logits = self._network(**batch).logits[0, :, self._ids]
        best = self._ids[logits.topk(min(self.MOST, len(self._ids))).indices]
        return [[self._words[i] for i in row] for row in best.tolist()]


def _whole_words(tokenizer: Tokenizer) -> dict[int, str]:
    """Find the vocabulary entries that encode a whole alphabetic word inside a text."""
    ids = sorted(tokenizer.raw.get_vocab().values())
    tokens = tokenizer.raw.convert_ids_to_tokens(ids)
    words = {i: token.lstrip("Ġ▁") for i, token in zip(ids, tokens, strict=True)}
    words = {i: word for i, word in words.items() if len(word) > 1 and word.isalpha()}
    again = tokenizer.token_ids(list(words.values()))
    return {i: word for (i, word), read in zip(words.items(), again, strict=True) if read == [i]}


class WordFit:
    """Measures with a masked language model how well words fit a position in a sentence.

    It always runs in float32, so that the allowed edits do not depend on the machine.
    """

    def __init__(self, name: str, device: str) -> None:
        network, raw = load_masked_lm(name, device)
        body = TransformerModel(network.base_model, raw, name, headless="It is an encoder.")
        self.fingerprint = body.fingerprint()
        self.token_ids = body.tokenizer.token_ids
        self._network, self.states = network, last_layer(body, exact=True)
        self._mask: str = raw.mask_token
        self.separator: str = raw.sep_token or ""

    def likelihoods(self, gaps: Sequence[Gap]) -> list[list[float]]:
        """Return the mean log-probability of each word's tokens, with one mask for each token."""
        word_ids = [self.token_ids(words) for _, _, words in gaps]
        asked = [
            (gap, n) for gap, ids in zip(gaps, word_ids, strict=True) for n in {*map(len, ids)}
        ]
        states = self.states([(gap[0] + self._mask * n + gap[1],) for gap, n in asked])
        at_masks = []
        for (gap, count), (spans, values) in zip(asked, states, strict=True):
            first = next(i for i, span in enumerate(spans) if span and span[2] > len(gap[0]))
            at_masks.append(values[first : first + count])
        predicted = self._predict(torch.cat(at_masks)).split([count for _, count in asked])
        tables = dict(zip(asked, predicted, strict=True))
        return [
            [float(tables[gap, len(ids)][range(len(ids)), ids].mean()) for ids in each]
            for gap, each in zip(gaps, word_ids, strict=True)
        ]

    def cosines(self, gaps: Sequence[Gap]) -> list[list[float]]:
        """Return the cosine between each word's contextual vector and that of the first word."""
        passages = [
            Passage(before + word + after, ((len(before), len(before) + len(word)),))
            for before, after, words in gaps
            for word in words
        ]
        states = self.states([(passage.text,) for passage in passages])
        means = [word_means(p, *each)[0] for p, each in zip(passages, states, strict=True)]
        vectors = torch.stack(list(map(torch.from_numpy, means)))
        by_gap = vectors.split([len(words) for _, _, words in gaps])
        return [torch.cosine_similarity(each[:1], each).tolist() for each in by_gap]

    def _predict(self, states: Tensor) -> Tensor:
        """Map hidden states to log-probabilities [token, vocabulary].

        Each architecture names its head differently. So the whole network runs on one dummy token,
        and a hook replaces the encoder's output with `states`.
        """
        device = self._network.device

        def exchange(module: object, inputs: object, output: Any) -> None:
            output.last_hidden_state = states[None].to(device)

        with torch.no_grad(), self._network.base_model.register_forward_hook(exchange):
            logits = self._network(torch.ones((1, 1), dtype=torch.long, device=device)).logits
        return torch.log_softmax(logits[0], dim=1).cpu()


_LOADED: WeakValueDictionary[tuple[str, torch.device], WordFit] = WeakValueDictionary()


def shared_word_fit(name: str, device: str | None) -> WordFit:
    """Load a `WordFit`, or return the one in use, so that a threat and the judge hold one copy.

    Only a default model is shared, because the files behind any other name may have changed.
    """
    key = (pinned(name), find_device(device))
    fit = _LOADED.get(key) or WordFit(name, str(key[1]))
    if key[0] != name:
        _LOADED[key] = fit
    return fit
