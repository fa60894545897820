"""Synonyms through a sense that is common for both words."""

from collections import Counter
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from robustkit.lexicon import wordnet
from robustkit.lexicon.grammar import PARTS_OF_SPEECH, inflect, readings


class Synonym(NamedTuple):
    """The shares of the word's uses, and of the synonym's, that have a sense common to the two."""

    word: str
    forward: float
    backward: float


@lru_cache(maxsize=8192)
def weighted_synonyms(word: str, tag: str) -> tuple[Synonym, ...]:
    """For a lower-case word, in its tag's part of speech and its inflection."""
    pos = PARTS_OF_SPEECH.get(tag[:2])
    tagged = [reading for reading in readings(word, tag) if reading.pos == pos]
    # `eyes` is a lemma too, meaning opinion, but it is far likelier to be the plural.
    tagged = [reading for reading in tagged if reading.form == tag] or tagged
    found = {}
    for lemma, pos, form in tagged:
        for other, forward in _shares(lemma, pos).items():
            if (new := inflect(other, form)) and new != word:
                found[new] = Synonym(new, forward, _shares(other, pos)[lemma])
    return tuple(found.values())


@lru_cache(maxsize=16_384)
def _shares(lemma: str, pos: str) -> Counter[str]:
    """For each synonym, the share of the lemma's uses whose sense it has too.

    A sense that was never tagged still counts a little, and the less the later WordNet lists it.
    """
    senses = wordnet.senses(lemma, pos)
    counts = zip_longest(senses, wordnet.sense_counts(lemma, pos)[: len(senses)], fillvalue=0)
    weights = [count + 1 / rank for rank, (_, count) in enumerate(counts, 1)]
    shares: Counter[str] = Counter()
    for sense, weight in zip(senses, weights, strict=True):
        if lemma in sense:  # else it is written with a capital there, as a name
            others = (other for other in sense if other.islower() and other.isalpha())
            shares.update(dict.fromkeys(others, weight / sum(weights)))
    return shares
