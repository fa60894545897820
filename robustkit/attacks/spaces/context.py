"""SemAttack's contextual space: words whose BERT vectors are close to this word's in context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np

from robustkit.attacks.model_requests import Service, Steps
from robustkit.attacks.resources import CORPUS_WORDS, Resources
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.synonyms import swaps
from robustkit.lexicon.context_vectors import Passage, split_passages
from robustkit.text import Text
from robustkit.text.languages import CHINESE, ENGLISH

_BERTS = {ENGLISH: "google-bert/bert-base-uncased", CHINESE: "google-bert/bert-base-chinese"}


@dataclass
class ContextWords(Space):
    """Proposes the words that lie near a word in the contextual index.

    `ContextIndex.near` explains `neighbours` and `votes`. Without a `model`, the language's BERT is
    used.
    """

    neighbours: int = 700
    votes: int = 8
    model: str | None = None
    corpus_words: int = CORPUS_WORDS
    index: str | None = field(default=None, init=False)

    swaps = frozenset({"context"})
    IDENTITY = (
        "ContextWords(neighbours={neighbours}, votes={votes}, model={model}, "
        "corpus_words={corpus_words}, index={index})"
    )

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its contextual space", ENGLISH, CHINESE)
        name = self.model or _BERTS[resources.language]
        self._encoder, self._context_index = resources.index(name, self.corpus_words)
        self.index = self._context_index.fingerprint()
        self._near = Service(self._look_up, remember=False)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        places = {text.words[position]: position for position in positions}
        passages, words = [], []
        for number, string in enumerate(text.fields):
            for start, end, inside in split_passages(string, text.words_of(number)):
                if asked := [word for word in inside if word in places]:
                    passages.append(Passage.of(string, start, end, asked))
                    words += asked
        found = (others for each in (yield from self._near.ask(passages)) for others in each)
        return {
            places[word]: swaps(word, others, "context")
            for word, others in zip(words, found, strict=True)
        }

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        return positions

    def _look_up(self, passages: Sequence[Passage]) -> Iterator[list[list[str]]]:
        vectors = np.concatenate(self._encoder.encode(passages))
        found = iter(self._context_index.near(vectors, self.neighbours, self.votes))
        return ([next(found) for _ in passage.spans] for passage in passages)
