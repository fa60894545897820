"""The bundled tables. A script in `scripts/` builds each one, and its licence is in this folder."""

import gzip
from functools import cache
from importlib.resources import files


def lines(name: str) -> list[str]:
    """Read the lines of a bundled, gzipped table."""
    return gzip.decompress((files(__package__) / name).read_bytes()).decode().splitlines()


@cache
def table(name: str) -> dict[str, str]:
    """Read a bundled table as a mapping from the start of each line to its last column."""
    return {key: value for key, _, value in (line.rpartition("\t") for line in lines(name))}
