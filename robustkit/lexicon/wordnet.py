"""WordNet 3.0's synonyms, sense counts, antonyms and example sentences."""

from collections.abc import Iterator
from functools import cache

from robustkit.lexicon.tables import lines, table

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


def examples() -> list[str]:
    return lines("examples.txt.gz")
