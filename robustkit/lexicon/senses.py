"""Synonyms, weighted by how often both words are used in a sense that they share."""

from collections import defaultdict
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from robustkit.lexicon import wordnet
from robustkit.lexicon.grammar import PARTS_OF_SPEECH, analyses, inflect

_RUDE_STEMS = ("shit", "fuck", "crap", "piss", "bitch", "damn")  # WordNet marks few derived forms
# The weight of a similar sense, which counts because the commonest senses of `good` have no
# synonym.
_SIMILAR = 0.5


class Synonym(NamedTuple):
    """A synonym of a word.

    `forward` is the share of the word's uses in which it has a sense that the two words share.
    `backward` is the same share of the synonym's uses.
    """

    word: str
    forward: float
    backward: float


@lru_cache(maxsize=8192)
def weighted_synonyms(word: str, tag: str) -> tuple[Synonym, ...]:
    """Return the synonyms of a lower-case word, in its tag's part of speech and its inflection."""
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


def shared_senses(word: str, other: str) -> float:
    """Return the share of a lower-case word's uses in which it has a sense that `other` has too.

    The words may be inflected. The result is that of the part of speech in which it is largest.
    """
    return max(
        _shares(ours.lemma, ours.pos).get(theirs.lemma, 0.0)
        for ours in analyses(word, "")
        for theirs in analyses(other, "")
        if ours.pos == theirs.pos
    )


def _is_plain(lemma: str) -> bool:
    """Whether a lemma may be proposed.

    Rude words are left out because they often change the true label. So are the comparatives and
    superlatives that WordNet lists as lemmas.
    """
    compared = any(reading.form in ("JJR", "JJS") for reading in analyses(lemma, ""))
    return not compared and lemma not in wordnet.rude_words() and not lemma.startswith(_RUDE_STEMS)


@lru_cache(maxsize=16_384)
def _shares(lemma: str, pos: str) -> defaultdict[str, float]:
    """For each synonym, compute the share of the lemma's uses that have a sense shared with it.

    A sense that was never tagged still gets a small weight, which is smaller the later WordNet
    lists the sense.
    """
    senses = wordnet.senses(lemma, pos)
    similar = wordnet.similar(lemma) if pos == "a" else []
    counts = wordnet.sense_counts(lemma, pos)
    weights = [sum(counts[n : n + 1]) + 1 / (n + 1) for n in range(len(senses or similar))]
    shares: defaultdict[str, float] = defaultdict(float)
    for weight, same, near in zip_longest(weights, senses, similar):
        if same is None or lemma in same:  # otherwise this sense is a capitalised name
            credit = dict.fromkeys(near or (), _SIMILAR) | dict.fromkeys(same or (), 1.0)
            for other in (other for other in credit if other.islower() and other.isalpha()):
                shares[other] += credit[other] * weight / sum(weights)
    return shares
