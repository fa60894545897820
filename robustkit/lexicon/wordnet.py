"""WordNet 3.0's synonyms, sense counts, antonyms and example sentences."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import zip_longest
from typing import NamedTuple

from robustkit.lexicon.grammar import PARTS_OF_SPEECH, Analysis, analyses, inflect
from robustkit.lexicon.tables import lines, table

_RUDE_STEMS = ("shit", "fuck", "crap", "piss", "bitch", "damn")  # WordNet marks few derived forms
# The weight of a similar sense, which counts because the commonest senses of `good` have no
# synonym.
_SIMILAR_SENSE = 0.5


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
    return not compared and lemma not in rude_words() and not lemma.startswith(_RUDE_STEMS)


@lru_cache(maxsize=16_384)
def _shares(lemma: str, pos: str) -> defaultdict[str, float]:
    """For each synonym, compute the share of the lemma's uses that have a sense shared with it.

    A sense that was never tagged still gets a small weight, which is smaller the later WordNet
    lists the sense.
    """
    own = senses(lemma, pos)
    alike = similar(lemma) if pos == "a" else []
    counts = sense_counts(lemma, pos)
    weights = [sum(counts[n : n + 1]) + 1 / (n + 1) for n in range(len(own or alike))]
    shares: defaultdict[str, float] = defaultdict(float)
    for weight, same, near in zip_longest(weights, own, alike):
        if same is None or lemma in same:  # otherwise this sense is a capitalised name
            credit = dict.fromkeys(near or (), _SIMILAR_SENSE) | dict.fromkeys(same or (), 1.0)
            for other in (other for other in credit if other.islower() and other.isalpha()):
                shares[other] += credit[other] * weight / sum(weights)
    return shares


@lru_cache(maxsize=8192)
def synonyms(word: str, tag: str) -> tuple[tuple[str, bool], ...]:
    """List a lower-case word's one-word synonyms, each with whether it has the word's inflection.

    All senses and parts of speech count, except those in which the word is a name or a symbol. For
    example, `begin` is not read as Menachem Begin.
    """
    return _synonyms(word, analyses(word, tag))


@lru_cache(maxsize=8192)
def fitting_synonyms(word: str, tag: str) -> tuple[str, ...]:
    """Return the synonyms that have the word's inflection and its tag's part of speech.

    If that part of speech has no synonyms, those of every part of speech are used.
    """
    every = analyses(word, tag)
    tagged = [reading for reading in every if reading.pos == PARTS_OF_SPEECH.get(tag[:2])]
    return tuple(new for new, fits in _synonyms(word, tagged) or _synonyms(word, every) if fits)


def _synonyms(word: str, taken_as: list[Analysis]) -> tuple[tuple[str, bool], ...]:
    listed = [
        (other, form)
        for lemma, pos, form in taken_as
        for sense in senses(lemma, pos)
        if lemma in sense
        for other in sense
        if len(other) > 1 and "." not in other
    ]
    found = {inflect(other, form): True for other, form in listed}
    found |= {other: False for other, _ in listed if other not in found}
    return tuple((new, fits) for new, fits in found.items() if new and new.lower() != word)


@lru_cache(maxsize=8192)
def are_antonyms(word: str, other: str) -> bool:
    """Whether WordNet lists two lower-case words as antonyms, under any analysis of them."""
    others = {lemma for lemma, _, _ in analyses(other, "")}
    return any(others.intersection(antonyms(lemma, pos)) for lemma, pos, _ in analyses(word, ""))


_SENSES, _ANTONYMS = "wordnet.tsv.gz", "antonyms.tsv.gz"


def lemmas() -> Iterator[tuple[str, str]]:
    """Yield each lemma and part of speech that has a synonym or an antonym."""
    for key in table(_SENSES) | table(_ANTONYMS):
        lemma, _, pos = key.partition("\t")
        yield lemma, pos


def has_synonyms(lemma: str) -> bool:
    """Whether a lower-case string is a lemma with a synonym, in any part of speech."""
    return any(f"{lemma}\t{pos}" in table(_SENSES) for pos in "nvar")


def senses(lemma: str, pos: str) -> list[list[str]]:
    """List the words of each sense of a lower-case lemma.

    The commonest sense comes first, and within a sense the head word comes first.
    """
    entry = table(_SENSES).get(f"{lemma}\t{pos}")
    return [sense.split(",") for sense in entry.split("|")] if entry else []


def similar(adjective: str) -> list[list[str]]:
    """For each sense of an adjective, list the words of the senses that WordNet calls similar."""
    entry = table("similar.tsv.gz").get(adjective)
    return [sense.split(",") for sense in entry.split("|")] if entry else []


def sense_counts(lemma: str, pos: str) -> list[int]:
    """Return how often each sense was tagged in WordNet's concordances, omitting rarer senses."""
    entry = table("sense_counts.tsv.gz").get(f"{lemma}\t{pos}")
    return [int(count) for count in entry.split(",")] if entry else []


def antonyms(lemma: str, pos: str) -> list[str]:
    """List the words of every sense that WordNet opposes to one of the lemma's senses."""
    entry = table(_ANTONYMS).get(f"{lemma}\t{pos}")
    return entry.split(",") if entry else []


@cache
def rude_words() -> frozenset[str]:
    return frozenset(lines("rude.txt.gz"))


def is_rude(word: str) -> bool:
    """Whether a lower-case word is a form of one that WordNet marks as obscene or as a slur."""
    lemmas = {word, word.removesuffix("s"), *(each.lemma for each in analyses(word, ""))}
    return word.startswith(_RUDE_STEMS) or not rude_words().isdisjoint(lemmas)


def examples() -> list[str]:
    return lines("examples.txt.gz")
