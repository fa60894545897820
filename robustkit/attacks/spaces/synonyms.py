"""Spaces of whole-word substitutes: from WordNet, from word vectors and from the user's table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from robustkit.attacks.parts import VECTORS, Resources, identity
from robustkit.attacks.scheduler import Service, Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space, WordSpace
from robustkit.core.cache import cached
from robustkit.core.hashing import fingerprint
from robustkit.lexicon import chinese, grammar, protected
from robustkit.lexicon.wordnet import (
    Synonym,
    are_antonyms,
    fitting_synonyms,
    synonyms,
    weighted_synonyms,
)
from robustkit.models.hf.download import local_copy, pinned
from robustkit.models.tokenizer import word_token_ids
from robustkit.text import Edit, Text
from robustkit.text.edits import text_key
from robustkit.text.languages import CHINESE, ENGLISH, is_chinese
from robustkit.text.words import Word, copy_case, lookup_form

if TYPE_CHECKING:
    from robustkit.models.auxiliary.masked_lm import WordFit


def swaps(word: Word, others: Iterable[str], kind: str) -> list[Edit]:
    """Make edits that replace a word with each of `others`, in the word's letter case.

    Numbers and single letters get no edits. The senses of a single letter are symbols, such as I
    for iodine.
    """
    if not _is_word(word.text):
        return []
    same_script = (o for o in others if is_chinese(o) == is_chinese(word.text))
    usable = (o for o in same_script if o.lower() != word.text.lower() and _is_word(o))
    return [Edit.of(word, copy_case(word.text, other), kind) for other in usable]


def _is_word(string: str) -> bool:
    return is_chinese(string) or (len(string) > 1 and any(map(str.isalpha, string)))


class WordNet(Space):
    """One-word WordNet synonyms, in the letter case of the word that they replace.

    Edits of kind `synonym` also have the word's inflection. Edits of kind `lemma` keep the form
    that WordNet lists. Chinese words get their synonyms from the Chinese Open Wordnet.
    """

    swaps = frozenset({"synonym", "lemma"})
    _chinese = False
    IDENTITY = "WordNet()"

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its wordnet", ENGLISH, CHINESE)
        self._chinese = resources.language == CHINESE
        grammar.tags(Text(("The tagger and the tables load on first use",)))
        synonyms("loads", "VBZ")

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        if self._chinese:
            words = {position: text.words[position] for position in positions}
            return at_once(
                {p: swaps(w, chinese.synonyms(w.text), "synonym") for p, w in words.items()}
            )
        tags = grammar.tags(text, last=max(positions, default=0))
        return at_once({p: _swaps(text.words[p], tags[p]) for p in positions})


def _swaps(word: Word, tag: str) -> list[Edit]:
    found = synonyms(word.text.lower(), tag)
    inflected, bare = ([other for other, fits in found if fits == each] for each in (True, False))
    return swaps(word, inflected, "synonym") + swaps(word, bare, "lemma")


class Knowledge(Space):
    """SemAttack's: synonyms in the word's part of speech and, in English, its inflection."""

    swaps = frozenset({"synonym"})
    IDENTITY = "Knowledge()"

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its knowledge space", ENGLISH, CHINESE)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        tags = grammar.tags(text, last=max(positions, default=0))
        return at_once({p: _fitting(text.words[p], tags[p]) for p in positions})


def _fitting(word: Word, tag: str) -> list[Edit]:
    if is_chinese(word.text):
        return swaps(word, chinese.synonyms(word.text), "synonym")
    return swaps(word, fitting_synonyms(word.text.lower(), tag), "synonym")


@dataclass
class Neighbours(Space):
    """Proposes the `count` nearest words by word vector, if their cosine is at least `cosine`."""

    count: int
    cosine: float = 0.0
    vectors: str | None = field(default=None, init=False)

    swaps = frozenset({"neighbour"})
    IDENTITY = "Neighbours(count={count}, cosine={cosine}, vectors={vectors})"

    def prepare(self, resources: Resources) -> None:
        vectors = resources.shared(VECTORS, resources.word_vectors)
        resources.note(VECTORS, vectors.source)
        self.vectors = resources.shared(vectors, vectors.fingerprint)
        self._neighbours = resources.service(vectors.neighbours, remember=False)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        found = yield from self._neighbours.ask([text.words[p].text.lower() for p in positions])
        return {
            position: swaps(
                text.words[position],
                (word for word, cosine in nearest[: self.count] if cosine >= self.cosine),
                "neighbour",
            )
            for position, nearest in zip(positions, found, strict=True)
        }


class SynonymTable(WordSpace):
    """Synonyms from the user's table.

    `synonyms` is keyed by `lookup_form`, and `source` names it.
    """

    kind = "synonym"
    swaps = frozenset({kind})
    IDENTITY = "Listed({_fingerprint!s})"

    def __init__(self, synonyms: Mapping[str, Sequence[str]], source: str = "a table") -> None:
        self.synonyms, self.source = synonyms, source
        self._fingerprint = fingerprint({w: sorted(s) for w, s in synonyms.items() if s})

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        # Sorted, so that a run does not depend on the order in which the file lists them.
        return (copy_case(word, new) for new in sorted(self.synonyms.get(lookup_form(word), ())))


_CONTEXT_WORDS = 12  # words that the masked LM reads on each side
_CONTEXT_CHARACTERS = 150  # and the most characters on each side, whatever lies between the words
_RARE_SENSE = 0.08  # the smallest share of either word's uses that their shared senses must have


@dataclass(frozen=True)
class _Weights:
    """The weights of a logistic model of whether a swap is valid.

    `docs/standard.md` says how it was fitted.
    """

    model: str
    bias: float
    forward: float = 0.8
    backward: float = 0.4
    cosine: float = 10.0
    fit: float = 0.27
    split: float = -1.0

    IDENTITY = (
        "_Weights(model={model}, bias={bias}, forward={forward}, backward={backward}, "
        "cosine={cosine}, fit={fit}, split={split})"
    )


_WEIGHTS = {
    ENGLISH: _Weights("distilbert/distilbert-base-uncased", bias=-6.4),
    CHINESE: _Weights("google-bert/bert-base-chinese", bias=-6.9, split=0.0),
}
_NEAREST = 0.97  # a cosine that two different words seldom exceed

_Scores = Service[tuple[str, str, tuple[str, ...]], list[float]]

_CACHE_SIZE = 2000  # texts
_SCORE_CACHE: dict[object, dict[int, dict[str, float]]] = {}
"""A cache of synonym scores.

Scoring costs about as much as the attack itself, and its result is the same for every victim in the
process.
"""


@dataclass
class SenseFilteredSynonyms(Space):
    """Proposes a synonym if the log-odds that it is valid in this sentence reach `evidence`."""

    evidence: float
    model: str | None = None
    weights: _Weights | None = field(default=None, init=False)
    fingerprint: str | None = field(default=None, init=False)

    swaps = frozenset({"synonym"})
    IDENTITY = (
        "CarefulSynonyms(evidence={evidence}, model={model}, weights={weights}, "
        "fingerprint={fingerprint})"
    )

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its synonyms", ENGLISH, CHINESE)
        self.weights = self._weights = _WEIGHTS[resources.language]
        self._chinese = resources.language == CHINESE
        name = self.model or self._weights.model
        fit = resources.later("masked LM", _word_fit, name)
        self._likelihoods: _Scores = Service(lambda gaps: fit().likelihoods(gaps), remember=False)
        self._cosines: _Scores = Service(lambda gaps: fit().cosines(gaps), remember=False)
        self.fingerprint = _fingerprint_of(name, fit)
        self._tokenizer = resources.later("masked LM", _tokenizer, name)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        key = (identity(self), text_key(text.fields))
        if key not in _SCORE_CACHE and len(_SCORE_CACHE) >= _CACHE_SIZE:
            del _SCORE_CACHE[next(iter(_SCORE_CACHE))]
        known = _SCORE_CACHE.setdefault(key, {})
        if new := [position for position in positions if position not in known]:
            scored = yield from self._score_synonyms(text, new)
            known.update((position, scored.get(position, {})) for position in new)
        return _scored_swaps(text, {p: known[p] for p in positions if known[p]})

    def _score_synonyms(
        self, text: Text, positions: Sequence[int]
    ) -> Steps[dict[int, dict[str, float]]]:
        weights, scores = self._weights, self._possible(text, positions)
        asked = [_gap(text, position, each) for position, each in scores.items()]
        for each, (own, *others) in zip(
            scores.values(), (yield from self._likelihoods.ask(asked)), strict=True
        ):
            for word, likelihood in zip(list(each), others, strict=True):
                each[word] += weights.fit * min(likelihood - own, 0)
        scores = self._within_reach(scores, _NEAREST)
        asked = [_gap(text, position, each) for position, each in scores.items()]
        for each, (_, *cosines) in zip(
            scores.values(), (yield from self._cosines.ask(asked)), strict=True
        ):
            for word, cosine in zip(list(each), cosines, strict=True):
                each[word] += weights.cosine * min(cosine, _NEAREST)
        return self._within_reach(scores, 0.0)

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        return positions

    def widened(self) -> Space:
        return _FromTables(self.evidence, self.model)

    def _possible(self, text: Text, positions: Sequence[int]) -> dict[int, dict[str, float]]:
        last = max(positions, default=0)
        tags = [] if self._chinese else grammar.tags(text, lower=True, last=last)
        return self._within_reach({p: self._priors(text, p, tags) for p in positions}, _NEAREST)

    def _priors(self, text: Text, position: int, tags: list[str]) -> dict[str, float]:
        """Score each synonym from the lexicon alone, without running the masked LM."""
        word = text.words[position].text.lower()
        found: Sequence[Synonym] = ()
        if self._chinese and is_chinese(word) and not protected.is_chinese_fixed(word):
            found = [
                s for s in chinese.weighted_synonyms(word) if protected.keeps_chinese(word, s[0])
            ]
        elif not self._chinese and not protected.is_fixed(text, position, tags):
            found = [
                s
                for s in weighted_synonyms(word, tags[position])
                if protected.may_follow(text, position, s.word) and not are_antonyms(word, s.word)
            ]
        weights = self._weights
        return {
            other: weights.bias
            + weights.forward * math.log(forward)
            + weights.backward * math.log(backward)
            + weights.split * (len(word_token_ids(self._tokenizer(), [other])[0]) > 1)
            for other, forward, backward in found
            if min(forward, backward) >= _RARE_SENSE
        }

    def _within_reach(
        self, scores: dict[int, dict[str, float]], cosine: float
    ) -> dict[int, dict[str, float]]:
        """Keep the synonyms that would reach `evidence` if the term for this cosine were added."""
        least = self.evidence - self._weights.cosine * cosine
        kept = {p: {w: s for w, s in each.items() if s >= least} for p, each in scores.items()}
        return {position: each for position, each in kept.items() if each}


class _FromTables(SenseFilteredSynonyms):
    """Proposes every synonym that could pass in some sentence, without running the masked LM.

    It is used in training, where the masked LM would cost more than the training itself.
    """

    IDENTITY = (
        "_FromTables(evidence={evidence}, model={model}, weights={weights}, "
        "fingerprint={fingerprint})"
    )

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        return at_once(_scored_swaps(text, self._possible(text, positions)))

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        return ()


def _word_fit(name: str, device: str) -> WordFit:
    from robustkit.models.auxiliary.masked_lm import shared_word_fit

    return shared_word_fit(name, device)


def _tokenizer(name: str, device: str) -> Any:
    """It is loaded apart, since training needs nothing else of the masked LM."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(local_copy(pinned(name)))


def _fingerprint_of(name: str, fit: Callable[[], WordFit]) -> str:
    """That of a default model is kept, so that planning a run does not load it."""
    if pinned(name) == name:
        return fit().fingerprint
    key = fingerprint(pinned(name), version("transformers"))
    return str(cached(f"helper-{key}", lambda: {"hash": np.array(fit().fingerprint)})["hash"])


def _scored_swaps(text: Text, scores: dict[int, dict[str, float]]) -> Candidates:
    return {p: swaps(text.words[p], each, "synonym") for p, each in scores.items()}


def _gap(text: Text, position: int, others: dict[str, float]) -> tuple[str, str, tuple[str, ...]]:
    field, start, end, word = text.words[position]
    string, near = text.fields[field], text.words[max(position - _CONTEXT_WORDS, 0) : position]
    earlier = [other for other in near if other.field == field]
    after = text.words[position + 1 : position + 1 + _CONTEXT_WORDS]
    later = [other for other in after if other.field == field]
    first = earlier[0].start if len(earlier) == _CONTEXT_WORDS else 0
    last = later[-1].end if len(later) == _CONTEXT_WORDS else len(string)
    words = (word, *(copy_case(word, other) for other in others))
    return (
        string[max(first, start - _CONTEXT_CHARACTERS) : start],
        string[end : min(last, end + _CONTEXT_CHARACTERS)],
        words,
    )
