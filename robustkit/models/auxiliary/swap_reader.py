"""What a masked LM and a sentence encoder show about swapping one English word for another."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from robustkit.models.auxiliary.encoders import ContextEncoder
from robustkit.models.auxiliary.masked_lm import shared_word_fit
from robustkit.models.torch_utils import find_device
from robustkit.text.words import Swap

_PRAISE = """good excellent wonderful beautiful pleasant clever charming impressive enjoyable
    elegant reliable fresh love success delight praise enjoy improve nicely brilliantly"""
_BLAME = """bad awful horrible ugly unpleasant stupid annoying mediocre boring clumsy faulty stale
    hate failure disgust blame suffer ruin poorly badly"""
_FRAME = ("it is ", ".")
_APPRAISAL = (" it is really ", ".", ("good", "great", "bad", "terrible"))


class SwapReading(NamedTuple):
    fit: float
    """The mean log-probability of the new word's tokens at the masked place, in a copy of the
    sentence that follows the original. The model thus sees the meaning that it should keep."""
    disturbance: float
    """The largest cosine distance by which the swap moves the vector of any other token."""
    old_tone: float
    new_tone: float
    appraisal_shift: float
    """How far the swap moves the log-odds that the sentence is followed by praise, not blame."""
    drift: float
    """The cosine distance between the two sentences, by the sentence encoder."""
    pieces: int
    """The number of the new word's tokens. Rare words have more."""


class SwapReader:
    """Reads swaps, and the tone of words.

    A word's *tone* is the place of its vector on the line through the mean vectors of some words
    of blame, at -1, and some words of praise, at 1. It needs no model that was trained on
    sentiment, which would share the mistakes of a sentiment classifier under attack.
    """

    def __init__(self, masked_lm: str, encoder: str, device: str | None) -> None:
        self._fit = shared_word_fit(masked_lm, device)
        self._encoder = ContextEncoder(encoder, str(find_device(device)), exact=True)
        praise, blame = (self._alone(words.split()).mean(0) for words in (_PRAISE, _BLAME))
        self._middle = (praise + blame) / 2
        self._axis = 2 * (praise - blame) / (praise - blame).square().sum()

    def read(self, swaps: Sequence[Swap]) -> list[SwapReading]:
        gaps = [
            (f"{swap.texts()[0]} {self._fit.separator} {swap.before}", swap.after, (swap.new,))
            for swap in swaps
        ]
        vectors = self._vectors([(s.before, w, s.after) for s in swaps for w in (s.old, s.new)])
        sentences = list(dict.fromkeys(text for swap in swaps for text in swap.texts()))
        appraisal, topic = self._appraisals(sentences), self._embeddings(sentences)
        readings = []
        for swap, (fit,), (old, around), (new, moved) in zip(
            swaps, self._fit.likelihoods(gaps), vectors[::2], vectors[1::2], strict=True
        ):
            # A tokenizer may split the neighbours differently beside another word.
            cosines = [float(a @ b) for a, b in zip(around, moved, strict=False)]
            disturbance = 1 - min(cosines, default=1.0)
            original, edited = swap.texts()
            reading = SwapReading(
                fit=fit,
                disturbance=disturbance,
                old_tone=self._tone(old),
                new_tone=self._tone(new),
                appraisal_shift=appraisal[edited] - appraisal[original],
                drift=1 - float(topic[original] @ topic[edited]),
                pieces=len(self._fit.token_ids([swap.new])[0]),
            )
            readings.append(reading)
        return readings

    def _appraisals(self, sentences: list[str]) -> dict[str, float]:
        lead, end, words = _APPRAISAL
        found = self._fit.likelihoods([(sentence + lead, end, words) for sentence in sentences])
        return {
            sentence: (good + great - bad - terrible) / 2
            for sentence, (good, great, bad, terrible) in zip(sentences, found, strict=True)
        }

    def _embeddings(self, sentences: list[str]) -> dict[str, Tensor]:
        states = self._encoder.states([(sentence,) for sentence in sentences])
        return {
            sentence: normalize(values.float().cpu().mean(0), dim=0)
            for sentence, (_, values) in zip(sentences, states, strict=True)
        }

    def _tone(self, vector: Tensor) -> float:
        return float((vector - self._middle) @ self._axis)

    def _alone(self, words: Sequence[str]) -> Tensor:
        places = [(_FRAME[0], word, _FRAME[1]) for word in words]
        return torch.stack([vector for vector, _ in self._vectors(places)])

    def _vectors(self, places: list[tuple[str, str, str]]) -> list[tuple[Tensor, Tensor]]:
        """For each word between two strings, return its unit vector [width] and those of all the
        other tokens [token, width]."""
        distinct = list(dict.fromkeys(places))
        states = self._fit.states([("".join(place),) for place in distinct])
        found = {}
        for (before, word, after), (spans, values) in zip(distinct, states, strict=True):
            start, end = len(before), len(before) + len(word)
            inside = torch.tensor([bool(s and s[1] < end and start < s[2]) for s in spans])
            values = values.float().cpu()
            vector = normalize(values[inside].sum(0), dim=0)
            found[before, word, after] = vector, normalize(values[~inside], dim=1)
        return [found[place] for place in places]
