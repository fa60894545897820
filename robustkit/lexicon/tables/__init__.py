"""The bundled tables. `scripts/` builds each one, and its licence lies beside it."""

import gzip
from functools import cache
from importlib.resources import files


def lines(name: str) -> list[str]:
    return gzip.decompress((files(__package__) / name).read_bytes()).decode().splitlines()


@cache
def table(name: str) -> dict[str, str]:
    """Each line's last column, by all that stands before it."""
    return {key: value for key, _, value in (line.rpartition("\t") for line in lines(name))}
