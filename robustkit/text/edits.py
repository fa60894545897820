"""Edits on spans of an original, and the texts that they make."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from robustkit.text.words import Fields, Text, Word


class Edit(NamedTuple):
    """Writes `new` over `old`, which is `fields[field][start:end]` of the original."""

    field: int
    start: int
    end: int
    old: str
    new: str
    kind: str

    @classmethod
    def of(cls, word: Word, new: str, kind: str) -> "Edit":
        """The edit that replaces one whole word."""
        return cls(*word, new, kind)

    @property
    def span(self) -> tuple[int, int, int]:
        return self.field, self.start, self.end


@dataclass(frozen=True)
class Variant:
    """An original with some edits, which are in reading order and do not overlap."""

    text: Text
    edits: tuple[Edit, ...] = ()

    def edit(self, *edits: Edit) -> "Variant":
        """This variant with more edits. One on a span that is already edited replaces that edit."""
        by_span = {edit.span: edit for edit in (*self.edits, *edits)}
        kept = (edit for edit in by_span.values() if edit.new != edit.old)
        return Variant(self.text, tuple(sorted(kept)))

    def without(self, edit: Edit) -> "Variant":
        return Variant(self.text, tuple(kept for kept in self.edits if kept != edit))

    @cached_property
    def fields(self) -> Fields:
        """The edited strings. Every character outside the edits is the original's."""
        fields = list(self.text.fields)
        after = (len(fields), 0)
        for edit in reversed(self.edits):
            field, start, end = edit.span
            if (field, end) > after or not 0 <= start <= end <= len(self.text.fields[field]):
                raise ValueError(f"{edit} overlaps another edit or lies outside the text")
            if self.text.fields[field][start:end] != edit.old:
                raise ValueError(f"{edit} does not match the original text")
            fields[field] = fields[field][:start] + edit.new + fields[field][end:]
            after = (field, start)
        return tuple(fields)

    def origin(self, field: int, start: int, end: int) -> tuple[int, int, int]:
        """Where a span of the edited text comes from in the original."""
        shift = 0
        for edit in (edit for edit in self.edits if edit.field == field):
            if end <= edit.start + shift:
                break
            if start < edit.start + shift + len(edit.new):
                return edit.span
            shift += len(edit.new) - len(edit.old)
        return field, start - shift, end - shift

    @cached_property
    def positions(self) -> frozenset[int]:
        """The original words that the edits touch."""
        return frozenset(p for edit in self.edits for p in self.text.positions(*edit.span))

    @property
    def size(self) -> int:
        """How many words of the original changed. An edit between words counts as one."""
        between = sum(not self.text.positions(*edit.span) for edit in self.edits)
        return len(self.positions) + between
