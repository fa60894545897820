"""Edits on spans of an original, and the texts that they make."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from robustkit.text.words import Fields, Text, Word

T = TypeVar("T")


class _once(Generic[T]):
    """A `cached_property` without its lock, which in Python 3.11 costs more than a variant."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, kind: Any = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner.__dict__[self._compute.__name__] = self._compute(owner)
        return value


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
        by_span = {edit[:3]: edit for edit in self.edits + edits}
        return Variant(self.text, tuple(sorted([e for e in by_span.values() if e.new != e.old])))

    def without(self, edit: Edit) -> "Variant":
        return Variant(self.text, tuple(kept for kept in self.edits if kept != edit))

    @_once
    def fields(self) -> Fields:
        """The edited strings. Every character outside the edits is the original's."""
        originals = self.text.fields
        fields, last_field, last_start = list(originals), len(originals), 0
        for edit in reversed(self.edits):
            field, start, end, old, new, _ = edit
            in_order = field < last_field or (field == last_field and end <= last_start)
            if not (in_order and 0 <= start <= end <= len(originals[field])):
                raise ValueError(f"{edit} overlaps another edit or lies outside the text")
            if originals[field][start:end] != old:
                raise ValueError(f"{edit} does not match the original text")
            string = fields[field]
            fields[field] = f"{string[:start]}{new}{string[end:]}"
            last_field, last_start = field, start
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

    @_once
    def positions(self) -> frozenset[int]:
        """The original words that the edits touch."""
        places = self.text.places
        try:
            return frozenset([places[edit[:3]] for edit in self.edits])
        except KeyError:  # an edit that is not of one whole word
            return frozenset(p for edit in self.edits for p in self.text.positions(*edit.span))

    @_once
    def size(self) -> int:
        """How many words of the original changed. An edit between words counts as one."""
        places = self.text.places
        others = [edit for edit in self.edits if edit[:3] not in places]
        if not others:
            return len(self.positions)
        return len(self.positions) + sum(not self.text.positions(*edit.span) for edit in others)
