"""Where the bundled tables go, and how they are written."""

import gzip
from collections.abc import Iterable
from pathlib import Path

TABLES = Path(__file__).parents[1] / "robustkit" / "lexicon" / "tables"


def write(name: str, lines: Iterable[str]) -> None:
    """Without a time stamp, so that the same source gives the same bytes."""
    (TABLES / name).write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
