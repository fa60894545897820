"""What a repair changes in clean rows. An audit asks too, and so this needs no torch."""

from collections.abc import Sequence

from robustkit.repair.tables import changed_words
from robustkit.repair.texts import Repair
from robustkit.runs.harden import ChangedWord, CleanChanges
from robustkit.runs.stats import wilson
from robustkit.text.words import Fields

MOST_ROWS = 5000
_MOST_WORDS = 200_000  # a few seconds' work
_LISTED, _LONGEST = 50, 60  # changes, and the characters of one


def clean_changes(repair: Repair, rows: Sequence[Fields], redact: bool) -> CleanChanges | None:
    """Return None if the rows have no words. With `redact`, only the shares are recorded."""
    taken, room = [], _MOST_WORDS
    for fields in rows[:MOST_ROWS]:
        taken.append(fields)
        if (room := room - sum(len(field.split()) for field in fields)) < 0:
            break
    found = changed_words(repair, taken)
    shares = wilson(found.changed_rows, len(taken)), wilson(found.changed, found.words)
    if shares[0] is None or shares[1] is None:
        return None
    listed = [] if redact else found.changes.most_common(_LISTED)
    top = [ChangedWord(old[:_LONGEST], new[:_LONGEST], times) for (old, new), times in listed]
    return CleanChanges(rows=shares[0], words=shares[1], top_words=top)
