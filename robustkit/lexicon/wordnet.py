"""WordNet 3.0's synonyms, from the table that `scripts/build_wordnet.py` makes."""

import gzip
from functools import cache
from importlib.resources import files

PARTS_OF_SPEECH = ("n", "v", "a", "r")


@cache
def _table() -> dict[str, str]:
    packed = (files(__package__) / "tables" / "wordnet.tsv.gz").read_bytes()
    lines = gzip.decompress(packed).decode().splitlines()
    return {key: value for key, _, value in (line.rpartition("\t") for line in lines)}


def senses(lemma: str, pos: str) -> list[list[str]]:
    """The words of each sense of a lower-case lemma: commonest sense first, head word first."""
    entry = _table().get(f"{lemma}\t{pos}")
    return [sense.split(",") for sense in entry.split("|")] if entry else []
