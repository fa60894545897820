"""Showing an adversarial text as the original text with its edits marked."""

import heapq
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from robustkit.core.errors import count, listing
from robustkit.core.redaction import REDACTED
from robustkit.runs.attack.records import AttackRow, Outcome
from robustkit.runs.redacted import RedactedRow
from robustkit.text import Edit

SHORT = 110  # characters: on a terminal, a text up to this length is shown whole

_CONSIDERED, _FEW_EDITS, _PLAIN_SHARE, _SHORT_WORD = 200, 3, 0.2, 4


class Segment(NamedTuple):
    role: Literal["same", "old", "new", "added", "note"]
    text: str


def fields(row: AttackRow, whole: int = SHORT) -> list[list[Segment]]:
    """The segments of each of the row's texts. A redacted row has only the number of its edits."""
    if isinstance(row, RedactedRow):
        edits = f" {count(len(row.edits), 'edit')}" * bool(row.edits)
        return [[Segment("same", REDACTED + edits)]]
    return [list(segments(row, field, whole)) for field in range(len(row.original))]


def segments(row: AttackRow, field: int, whole: int = SHORT) -> Iterator[Segment]:
    """Split one field into unchanged text and the old and new text of each edit.

    A text of over `whole` characters is shortened to a quarter of `whole` on each side of an edit.
    It shows one edit for every ten characters of `whole`, and counts the rest.
    """
    original, end, reach = row.original[field], 0, -(-whole // 4)

    def context(part: str, after_edit: bool, before_edit: bool) -> Segment:
        head, tail = reach * (after_edit or not before_edit), reach * before_edit
        if len(original) > whole and len(part) > head + tail + 1:
            part = part[:head] + "…" + part[len(part) - tail :]
        return Segment("same", part)

    def shortened(new: str) -> str:
        return new if len(new) <= whole else f"{new[:reach]}… ({len(new):,} characters)"

    edits = [edit for edit in row.edits if edit.field == field]
    shown = edits if len(original) <= whole else edits[: whole // 10]
    for edit in shown:
        yield context(original[end : edit.start], end > 0, True)
        if edit.old:
            yield from (Segment("old", edit.old), Segment("new", shortened(edit.new)))
            yield from [Segment("note", note)] if (note := _foreign_letters(edit)) else []
        else:
            before, words, after = edit.new.partition(edit.new.strip(" ") or edit.new)
            yield from (Segment("same", before), Segment("added", shortened(words)))
            yield Segment("same", after)
        end = edit.end
    if more := len(edits) - len(shown):
        yield Segment("same", f" … and {count(more, 'more edit')}")
    else:
        yield context(original[end:], end > 0, False)


def _foreign_letters(edit: Edit) -> str:
    """Name a homoglyph's script. Otherwise the edit would seem to change nothing."""
    letters = [new for new in dict.fromkeys(edit.new) if new not in edit.old]
    if edit.kind not in ("homoglyph", "look-alike") or not letters:
        return ""
    scripts = (unicodedata.name(letter, "other").split()[0].capitalize() for letter in letters)
    return f" ({listing(map(' '.join, zip(scripts, letters, strict=True)), _FEW_EDITS)})"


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


def kinds(row: AttackRow) -> list[str]:
    return sorted({edit.kind for edit in row.edits})


def caption(row: AttackRow) -> str:
    if not row.outcome.flipped:
        return f"Row {row.index}, labelled {row.label}, classified {row.prediction_before}"
    doubt = ", suspect" if row.outcome is Outcome.SUSPECT else ""
    return f"Row {row.index}, predicted {row.prediction_before} → {row.prediction_after}{doubt}"
