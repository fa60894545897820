"""Guessing from a column's values whether it holds labels.

These guesses decide when a command stops to ask, and what its message proposes. They never choose a
column.
"""

import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum

from robustkit.text.names import fold

FEW_CLASSES = 20
_MOST_CLASSES = 1000
_LONGEST, _MOST_WORDS = 60, 3  # the most characters and words that a label may have


class Form(Enum):
    """The forms that labels have in public data sets."""

    USUAL = re.compile(
        r"[+-]?\d{1,2}(\.0)?|true|false|yes|no|pos(itive)?|neg(ative)?|neutral|ham|spam|"
        r"(non?t?[-_ ]?)?(toxic|hate|offensive)|entailment|contradiction|(__)?label_+\w+"
    )
    """A small number or a common word, in any letter case."""
    INTENT = re.compile(r"[A-Za-z]+(_[A-Za-z]+)+\??")
    """As `lost_card`. Such data has so many classes that a small file may repeat none of them."""
    TREC = re.compile(r"[A-Z]+:[a-z]+")


def looks_like_label(value: str, form: Form = Form.USUAL) -> bool:
    return bool(form.value.fullmatch(fold(value) if form is Form.USUAL else value))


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
    usual = len(rows) <= FEW_CLASSES and all(map(looks_like_label, rows))
    intents = sum(count for value, count in rows.items() if looks_like_label(value, Form.INTENT))
    return list(rows) if repeated or usual or 2 * intents > rows.total() else []
