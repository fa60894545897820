"""How well words fit a place in a sentence, as a masked language model sees it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from robustkit.lexicon.context_vectors import Passage
from robustkit.models.auxiliary.encoders import last_layer, load_masked_lm, word_means
from robustkit.models.hf.transformer import TransformerModel

Gap = tuple[str, str, tuple[str, ...]]
"""The text before a place and after it, and the words to try there."""


class WordFit:
    """Always in float32, so that an edit set does not depend on the machine."""

    def __init__(self, name: str, device: str) -> None:
        network, raw = load_masked_lm(name, device)
        body = TransformerModel(network.base_model, raw, name, headless="It is an encoder.")
        self.fingerprint = body.fingerprint()
        self.pieces = body.tokenizer.pieces
        self._network, self._states = network, last_layer(body, exact=True)
        self._mask: str = raw.mask_token

    def likelihoods(self, gaps: Sequence[Gap]) -> list[list[float]]:
        """For each word, the mean log-probability of its pieces under as many masks."""
        pieces = [self.pieces(words) for _, _, words in gaps]
        asked = [(gap, n) for gap, ids in zip(gaps, pieces, strict=True) for n in {*map(len, ids)}]
        states = self._states([(gap[0] + self._mask * n + gap[1],) for gap, n in asked])
        at_masks = []
        for (gap, count), (spans, values) in zip(asked, states, strict=True):
            first = next(i for i, span in enumerate(spans) if span and span[2] > len(gap[0]))
            at_masks.append(values[first : first + count])
        predicted = self._predict(torch.cat(at_masks)).split([count for _, count in asked])
        tables = dict(zip(asked, predicted, strict=True))
        return [
            [float(tables[gap, len(ids)][range(len(ids)), ids].mean()) for ids in each]
            for gap, each in zip(gaps, pieces, strict=True)
        ]

    def cosines(self, gaps: Sequence[Gap]) -> list[list[float]]:
        """Between the first word's vector, in its place in the sentence, and each word's."""
        passages = [
            Passage(before + word + after, ((len(before), len(before) + len(word)),))
            for before, after, words in gaps
            for word in words
        ]
        states = self._states([(passage.text,) for passage in passages])
        means = [word_means(p, *each)[0] for p, each in zip(passages, states, strict=True)]
        vectors = torch.stack(list(map(torch.from_numpy, means)))
        by_gap = vectors.split([len(words) for _, _, words in gaps])
        return [torch.cosine_similarity(each[:1], each).tolist() for each in by_gap]

    def _predict(self, states: Tensor) -> Tensor:
        """[piece, vocabulary]. Each architecture names its head differently, so the whole network
        runs on one token, and the body's output is exchanged for `states`."""
        device = self._network.device

        def exchange(module: object, inputs: object, output: Any) -> None:
            output.last_hidden_state = states[None].to(device)

        with torch.no_grad(), self._network.base_model.register_forward_hook(exchange):
            logits = self._network(torch.ones((1, 1), dtype=torch.long, device=device)).logits
        return torch.log_softmax(logits[0], dim=1).cpu()
