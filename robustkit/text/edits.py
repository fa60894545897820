"""Edits on spans of an original, and the texts that they make."""

import hashlib
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from robustkit.text.words import Fields, Text, Word

T = TypeVar("T")

_SPAN = itemgetter(slice(3))
_HELD = 64  # long variants that keep their strings: as many as a search scores at once
_holding: deque["weakref.ref[Variant]"] = deque()
LONG_TEXT = 4096
"""In characters. A search tries thousands of copies of a row, and keeps none longer than this."""
Key = Fields | bytes


def is_long(fields: Fields) -> bool:
    return sum(map(len, fields)) > LONG_TEXT


def text_key(fields: Fields) -> Key:
    """Equal for equal texts: a short text itself, or the SHA-256 of a long one."""
    if not is_long(fields):
        return fields
    digest = hashlib.sha256(repr([len(field) for field in fields]).encode())
    for field in fields:
        digest.update(field.encode("utf-8", "surrogatepass"))
    return digest.digest()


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
        return Variant(self.text, tuple(filter(edit.__ne__, self.edits)))

    @_once
    def fields(self) -> Fields:
        """The edited strings. Every character outside the edits is the original's."""
        originals = self.text.fields
        fields, current, string, at = list(originals), -1, "", 0
        parts: list[str] = []
        for edit in self.edits:
            field, start, end, old, new, _ = edit
            if current < field < len(originals):
                if parts:
                    fields[current] = "".join(parts) + string[at:]
                current, string, at, parts = field, originals[field], 0, []
            if field != current or not at <= start <= end <= len(string):
                raise ValueError(f"{edit} overlaps another edit or lies outside the text")
            if string[start:end] != old:
                raise ValueError(f"{edit} does not match the original text")
            parts += string[at:start], new
            at = end
        if parts:
            fields[current] = "".join(parts) + string[at:]
        if is_long(edited := tuple(fields)):
            _hold(self)
        return edited

    @_once
    def key(self) -> Key:
        """Equal for variants that spell the same text, and small however long that is."""
        return text_key(self.fields)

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
        if (whole := self._whole_words) is not None:
            return whole
        return frozenset(p for edit in self.edits for p in self.text.positions(*edit.span))

    @_once
    def size(self) -> int:
        """How many words of the original changed. An edit between words counts as one."""
        if (whole := self._whole_words) is not None:
            return len(whole)
        return len(self.positions) + sum(not self.text.positions(*e.span) for e in self.edits)

    @_once
    def _whole_words(self) -> frozenset[int] | None:
        """The positions, if each edit is of one whole word."""
        try:
            return frozenset(map(self.text.places.__getitem__, map(_SPAN, self.edits)))
        except KeyError:
            return None


def _hold(variant: Variant) -> None:
    """Only the newest long variants keep what grows with the text. Older ones compute it again."""
    _holding.append(weakref.ref(variant))
    if len(_holding) > _HELD and (oldest := _holding.popleft()()):
        for name in ("fields", "positions", "_whole_words"):
            oldest.__dict__.pop(name, None)
