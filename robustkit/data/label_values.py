"""Guessing from a column's values whether it holds labels.

These guesses decide when a command stops to ask, and what its message proposes. They never choose a
column.
"""

import re
from collections import Counter
from collections.abc import Iterable

from robustkit.text.names import fold

FEW_CLASSES = 20
_MOST_CLASSES = 1000
_LONGEST, _MOST_WORDS = 60, 3  # the most characters and words that a label may have
_USUAL = re.compile(
    r"[+-]?\d{1,2}(\.0)?|true|false|yes|no|pos(itive)?|neg(ative)?|neutral|ham|spam|"
    r"(non?t?[-_ ]?)?(toxic|hate|offensive)|entailment|contradiction|(__)?label_+\w+"
)
_INTENT = re.compile(r"[A-Za-z]+(_[A-Za-z]+)+\??")


def is_usual_label(value: str) -> bool:
    """Whether the value is a small number, or a word that public data sets use as a label."""
    return bool(_USUAL.fullmatch(fold(value)))


def is_intent(value: str) -> bool:
    """Whether the value is words joined by `_`, such as `lost_card`.

    Data sets with such labels have so many classes that a small file may repeat none of them.
    """
    return bool(_INTENT.fullmatch(value))


def classes_in(values: Iterable[str]) -> list[str]:
    """Return the distinct values if they may be labels: short, and either usual or repeated."""
    rows: Counter[str] = Counter()
    for value in filter(None, map(str.strip, values)):
        if value not in rows and (
            len(value) > _LONGEST or len(value.split()) > _MOST_WORDS or len(rows) == _MOST_CLASSES
        ):
            return []
        rows[value] += 1
    repeated = 2 * len(rows) <= rows.total()
    usual = len(rows) <= FEW_CLASSES and all(map(is_usual_label, rows))
    intents = sum(count for value, count in rows.items() if is_intent(value))
    return list(rows) if repeated or usual or 2 * intents > rows.total() else []
