"""Synonyms through a sense that is common for both words."""

from collections import defaultdict
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from robustkit.lexicon import wordnet
from robustkit.lexicon.grammar import PARTS_OF_SPEECH, analyses, inflect

_RUDE_STEMS = ("shit", "fuck", "crap", "piss", "bitch", "damn")  # WordNet marks few derived forms
_SIMILAR = 0.5  # what a similar sense counts for. The commonest senses of good have no synonym


class Synonym(NamedTuple):
    """The shares of the word's uses, and of the synonym's, that have a sense common to the two."""

    word: str
    forward: float
    backward: float


@lru_cache(maxsize=8192)
def weighted_synonyms(word: str, tag: str) -> tuple[Synonym, ...]:
    """For a lower-case word, in its tag's part of speech and its inflection."""
    pos = PARTS_OF_SPEECH.get(tag[:2])
    tagged = [reading for reading in analyses(word, tag) if reading.pos == pos]
    # `eyes` is a lemma too, meaning opinion, but it is far likelier to be the plural.
    tagged = [reading for reading in tagged if reading.form == tag] or tagged
    found = {}
    for lemma, pos, form in tagged:
        for other, forward in _shares(lemma, pos).items():
            if _is_plain(other) and (new := inflect(other, form)) and new != word:
                found[new] = Synonym(new, forward, _shares(other, pos).get(lemma, 0.0))
    return tuple(found.values())


def _is_plain(lemma: str) -> bool:
    """Neither rude, which changes many a label, nor a comparative that WordNet has as a lemma."""
    compared = any(reading.form in ("JJR", "JJS") for reading in analyses(lemma, ""))
    return not compared and lemma not in wordnet.rude_words() and not lemma.startswith(_RUDE_STEMS)


@lru_cache(maxsize=16_384)
def _shares(lemma: str, pos: str) -> defaultdict[str, float]:
    """For each synonym, the share of the lemma's uses whose sense it has too.

    A sense that was never tagged still counts a little, and the less the later WordNet lists it.
    """
    senses = wordnet.senses(lemma, pos)
    similar = wordnet.similar(lemma) if pos == "a" else []
    counts = wordnet.sense_counts(lemma, pos)
    weights = [sum(counts[n : n + 1]) + 1 / (n + 1) for n in range(len(senses or similar))]
    shares: defaultdict[str, float] = defaultdict(float)
    for weight, same, near in zip_longest(weights, senses, similar):
        if same is None or lemma in same:  # else it is written with a capital there, as a name
            credit = dict.fromkeys(near or (), _SIMILAR) | dict.fromkeys(same or (), 1.0)
            for other in (other for other in credit if other.islower() and other.isalpha()):
                shares[other] += credit[other] * weight / sum(weights)
    return shares
