"""Showing an adversarial text as the original text with its edits marked."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from robustkit.core.errors import count
from robustkit.runs.attack.records import AttackRow, Outcome
from robustkit.text import Edit

SHORT = 110  # characters: on a terminal, a text up to this length is shown whole


class Segment(NamedTuple):
    role: Literal["same", "old", "new", "added"]
    text: str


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
            yield from (Segment("old", edit.old), Segment("new", shortened(_legible(edit))))
        else:
            before, words, after = edit.new.partition(edit.new.strip(" ") or edit.new)
            yield from (Segment("same", before), Segment("added", shortened(words)))
            yield Segment("same", after)
        end = edit.end
    if more := len(edits) - len(shown):
        yield Segment("same", f" … and {count(more, 'more edit')}")
    else:
        yield context(original[end:], end > 0, False)


def _legible(edit: Edit) -> str:
    """Write a homoglyph as an escape. Otherwise the edit would seem to change nothing."""
    if edit.kind not in ("homoglyph", "look-alike"):
        return edit.new
    return "".join(new if new in edit.old else ascii(new)[1:-1] for new in edit.new)


def clearest_flips(rows: Iterable[AttackRow], number: int) -> list[AttackRow]:
    """Pick flips to show, preferring accepted ones, then fewer edits, then short texts."""

    def order(row: AttackRow) -> tuple[bool, int, bool, int]:
        long = sum(map(len, row.original)) > SHORT
        return row.outcome is Outcome.SUSPECT, row.words_changed + row.words_added, long, row.index

    return heapq.nsmallest(number, (row for row in rows if row.outcome.flipped), key=order)


def caption(row: AttackRow) -> str:
    if not row.outcome.flipped:
        return f"Row {row.index}, labelled {row.label}, classified {row.prediction_before}"
    doubt = ", suspect" if row.outcome is Outcome.SUSPECT else ""
    return f"Row {row.index}, predicted {row.prediction_before} → {row.prediction_after}{doubt}"
