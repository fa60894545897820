"""Which flips a page shows first."""

import heapq
from collections.abc import Iterable

from robustkit.reports.marks import SHORT, kinds
from robustkit.runs.attack.records import AttackRow, Outcome

_CONSIDERED, _FEW_EDITS, _PLAIN_SHARE, _SHORT_WORD = 200, 3, 0.2, 4


def clearest_flips(rows: Iterable[AttackRow]) -> list[AttackRow]:
    """Sort the flips to show: accepted ones first, then fewer edits, then short texts."""

    def order(row: AttackRow) -> tuple[bool, int, bool, int]:
        long = sum(map(len, row.original)) > SHORT
        return row.outcome is Outcome.SUSPECT, row.words_changed + row.words_added, long, row.index

    return sorted((row for row in rows if row.outcome.flipped), key=order)


def believable_flips(rows: Iterable[AttackRow], number: int) -> list[AttackRow]:
    """Pick the flips that best show a fault: few edits, of different kinds, to a text on which the
    model was sure. Flips that the judge doubts are taken only if there are no others."""

    def order(row: AttackRow) -> tuple[bool, bool, int, float, float, int]:
        size = row.words_changed + row.words_added
        # A word is much of a short text, a long text hides its edits, and a typo in a short word
        # may be read as another word.
        is_plain = size <= _PLAIN_SHARE * row.words and sum(map(len, row.original)) <= 2 * SHORT
        is_plain &= all(len(edit.old) > _SHORT_WORD for edit in row.edits if edit.kind == "typo")
        is_plain &= _can_be_shown(row)
        kept = round(row.judge_score or 1, 1)
        sure = max(row.scores_before or [0])
        return row.outcome is Outcome.SUSPECT, not is_plain, size, -kept, -sure, row.index

    best = heapq.nsmallest(_CONSIDERED, (row for row in rows if row.outcome.flipped), key=order)
    best = [row for row in best if row.outcome is Outcome.FOOLED] or best
    picked: list[AttackRow] = []
    while best and len(picked) < number:
        seen = {edit.kind for row in picked for edit in row.edits}
        small = (row for row in best if len(row.edits) <= _FEW_EDITS and _can_be_shown(row))
        picked.append(next((r for r in small if {e.kind for e in r.edits} - seen), best[0]))
        best = [row for row in best if row.index != picked[-1].index]
    return picked


def _can_be_shown(row: AttackRow) -> bool:
    """Reversed text looks unchanged to its reader, and garbled once its controls are marked."""
    return "bidi" not in kinds(row)
