"""Which words a repair changes in clean texts. That is its cost, so users get to see it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

_PUNCTUATION = ".,;:!?\"'()"


class ChangedWords(NamedTuple):
    changed_rows: int
    words: int
    changed: int
    """Of the words. Three parts that are joined count as three."""
    changes: Counter[tuple[str, str]]
    """How often each spelling became each other one."""


def changed_words(repair: Callable[[str], str], rows: Iterable[Sequence[str]]) -> ChangedWords:
    """A row is the fields of one text."""
    changes: Counter[tuple[str, str]] = Counter()
    changed_rows = words = changed = 0
    for row in rows:
        before, after = " ".join(row).split(), " ".join(map(repair, row)).split()
        words += len(before)
        changed_rows += before != after
        for old, new in _differences(before, after):
            changed += len(old)
            pairs = (
                zip(old, new, strict=True) if len(old) == len(new) else [map(" ".join, (old, new))]
            )
            changes.update(_bare(*pair) for pair in pairs)
    return ChangedWords(changed_rows, words, changed, changes)


def _differences(before: list[str], after: list[str]) -> Iterable[tuple[list[str], list[str]]]:
    """The runs of words that differ, between those that are the same."""
    if before == after:
        return
    old = new = 0
    for same in Indel.opcodes(before, after).as_matching_blocks():
        if (same.a, same.b) != (old, new):
            yield before[old : same.a], after[new : same.b]
        old, new = same.a + same.size, same.b + same.size


def _bare(old: str, new: str) -> tuple[str, str]:
    """A change without the punctuation around it, unless that is what changed."""
    bare = old.strip(_PUNCTUATION), new.strip(_PUNCTUATION)
    return bare if bare[0] != bare[1] else (old, new)
