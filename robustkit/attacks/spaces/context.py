"""Spaces from a masked LM, and SemAttack's of the words that lie close in BERT's vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from robustkit.attacks.parts import CORPUS_WORDS, INDEX, MASKED_LM, Resources
from robustkit.attacks.scheduler import Service, Steps
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.synonyms import swaps
from robustkit.core.cache import Arrays, cached
from robustkit.core.hashing import fingerprint
from robustkit.core.progress import tracked_batches
from robustkit.lexicon import chinese, wordnet
from robustkit.lexicon.context_vectors import ContextIndex, Passage, choose_passages, split_passages
from robustkit.lexicon.stop_words import is_stop_word
from robustkit.text import Text
from robustkit.text.languages import CHINESE, ENGLISH

if TYPE_CHECKING:
    from robustkit.models.auxiliary.encoders import ContextEncoder

_CONTEXT = 400  # characters on each side of a word, which keeps a long text inside the model


@dataclass
class MaskedWords(Space):
    """Proposes the `count` likeliest whole words, and leaves out any stop words among them.

    Without `mask`, the model sees the original word. That keeps its predictions close in meaning,
    and lets one forward pass serve many words. A word of several tokens is masked in any case.
    """

    count: int
    mask: bool = True
    model: str = MASKED_LM

    swaps = frozenset({"context"})
    IDENTITY = "MaskedWords(count={count}, mask={mask}, model={model})"

    def prepare(self, resources: Resources) -> None:
        from robustkit.models.auxiliary.masked_lm import MaskedLanguageModel

        if self.model == MASKED_LM:
            resources.require_language("its default masked LM", ENGLISH)
        self._lm = resources.helper("masked LM", MaskedLanguageModel, self.model)
        self._fill = resources.service(self._lm.fill, remember=False)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        from robustkit.models.auxiliary.masked_lm import Blanks

        blanks: dict[str, list[tuple[int, int]]] = {}
        for position in positions:
            shown, start = self._shown(text, position)
            blanks.setdefault(shown, []).append((position, start))
        requests = [Blanks(shown, tuple(at for _, at in each)) for shown, each in blanks.items()]
        answers = yield from self._fill.ask(requests)
        return {
            position: swaps(
                text.words[position],
                (word for word in words[: self.count] if not is_stop_word(word)),
                "context",
            )
            for each, answer in zip(blanks.values(), answers, strict=True)
            for (position, _), words in zip(each, answer, strict=True)
        }

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        return positions

    def _shown(self, text: Text, position: int) -> tuple[str, int]:
        """Return the text that the model reads for a word, and the word's offset in that text."""
        field, start, end, word = text.words[position]
        string = text.fields[field]
        first = max(start // _CONTEXT - 1, 0) * _CONTEXT  # in steps, so that words share a window
        if self.mask or not self._lm.is_one_token(word):
            word = self._lm.mask
        shown = string[first:start] + word + string[end : end + 3 * _CONTEXT]
        return shown[: 3 * _CONTEXT], start - first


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
        load = partial(_load_index, resources, name, self.corpus_words)
        self._encoder, self._context_index = resources.shared(
            (INDEX, name, self.corpus_words), load
        )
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


_VERSION = 1  # raise it when a bundled corpus or the choice of passages changes
_WHOLE = 10**9
_BUNDLED: dict[str, tuple[str, Callable[[], list[Passage]]]] = {
    ENGLISH: ("WordNet's examples", lambda: choose_passages(wordnet.examples(), _WHOLE, least=3)),
    # This wordnet has no example sentences, so its words are encoded without context.
    CHINESE: ("the wordnet's words", lambda: choose_passages(chinese.common_words(8000), _WHOLE)),
}


def _load_index(
    resources: Resources, model: str, most_words: int
) -> tuple[ContextEncoder, ContextIndex]:
    """Index the bundled corpus and the user's, once for each corpus and encoder."""
    from robustkit.models.auxiliary.encoders import ContextEncoder

    encoder, language = ContextEncoder(model, resources.model.device), resources.language
    name, texts = resources.corpus
    bundled, passages = _BUNDLED[language]
    weights = encoder.fingerprint
    parts = {
        bundled: cached(
            f"index-{fingerprint(weights, language, _VERSION)}",
            lambda: _encode(encoder, passages(), bundled),
        )
    }
    if own := choose_passages(texts(), most_words):
        parts[name] = cached(
            f"index-{fingerprint(weights, own)}", lambda: _encode(encoder, own, name)
        )
    words = [word for part in parts.values() for word in part["words"].tolist()]
    index = ContextIndex(words, np.concatenate([part["matrix"] for part in parts.values()]))
    resources.note(INDEX, f"{encoder.name} on {' and '.join(parts)}")
    return encoder, index


def _encode(encoder: ContextEncoder, passages: list[Passage], name: str) -> Arrays:
    passages = sorted(passages, key=lambda passage: len(passage.text))
    vectors = (
        rows.astype(np.float16)
        for batch in tracked_batches(passages, 128, f"Indexing {name}, once")
        for rows in encoder.encode(batch)
    )
    words = np.array([word for passage in passages for word in passage.words()])
    return {"words": words, "matrix": np.concatenate(list(vectors))}
