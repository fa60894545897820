"""WordNet 3.0's synonyms and antonyms, from the tables that `scripts/build_wordnet.py` makes."""

import gzip
from collections.abc import Iterator
from functools import cache
from importlib.resources import files


@cache
def _table(name: str) -> dict[str, str]:
    packed = (files(__package__) / "tables" / f"{name}.tsv.gz").read_bytes()
    lines = gzip.decompress(packed).decode().splitlines()
    return {key: value for key, _, value in (line.rpartition("\t") for line in lines)}


def lemmas() -> Iterator[tuple[str, str]]:
    """Each lemma and part of speech that has a synonym or an antonym."""
    for key in _table("wordnet") | _table("antonyms"):
        lemma, _, pos = key.partition("\t")
        yield lemma, pos


def senses(lemma: str, pos: str) -> list[list[str]]:
    """The words of each sense of a lower-case lemma: commonest sense first, head word first."""
    entry = _table("wordnet").get(f"{lemma}\t{pos}")
    return [sense.split(",") for sense in entry.split("|")] if entry else []


def antonyms(lemma: str, pos: str) -> list[str]:
    """The words of every sense that is opposed to one of the lemma's."""
    entry = _table("antonyms").get(f"{lemma}\t{pos}")
    return entry.split(",") if entry else []
