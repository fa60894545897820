"""Fingerprints, and the random generators that are derived from them."""

import hashlib
import json
from pathlib import Path
from random import Random


def fingerprint(*parts: object) -> str:
    """Sixteen hex digits that stand for JSON-like values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def checksum(path: Path) -> str:
    """Sixteen hex digits that stand for a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def seeded(*parts: object) -> Random:
    """A generator that depends on `parts` alone, so that order and batching cannot move it."""
    return Random(fingerprint(*parts))
