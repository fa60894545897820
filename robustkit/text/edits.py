"""Edits on spans of an original text, and the variants that result from them."""

import hashlib
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from rapidfuzz.distance import OSA

from robustkit.text.kinds import KINDS, KindTable
from robustkit.text.languages import is_chinese
from robustkit.text.words import Fields, Text, Word, count_words

T = TypeVar("T")

_SPAN = itemgetter(slice(3))
# How many long variants cache their strings, which is as many as a search scores at once.
_CACHED_VARIANTS = 64
_cached: deque["weakref.ref[Variant]"] = deque()
LONG_TEXT = 4096
"""The number of characters above which a text counts as long.

A search tries thousands of variants of a row, so it does not keep the strings of long ones.
"""
Key = Fields | bytes


def is_long(fields: Fields) -> bool:
    return sum(map(len, fields)) > LONG_TEXT


def text_key(fields: Fields) -> Key:
    """Return a key that is equal for equal texts: a short text itself, or a long one's SHA-256."""
    if not is_long(fields):
        return fields
    digest = hashlib.sha256(repr([len(field) for field in fields]).encode())
    for field in fields:
        digest.update(field.encode("utf-8", "surrogatepass"))
    return digest.digest()


class _once(Generic[T]):
    """A `cached_property` without the lock, which in Python 3.11 costs more than a new variant."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, kind: Any = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner.__dict__[self._compute.__name__] = self._compute(owner)
        return value


class Edit(NamedTuple):
    """The replacement of one span of the original text."""

    field: int
    """The index of the edited string in `Text.fields`: 0, or 1 for the second text of a pair."""
    start: int
    """Where the span starts in the original string, in code points."""
    end: int
    """Where the span ends, exclusive. It equals `start` for an insertion."""
    old: str
    """The text that is replaced, which is `fields[field][start:end]` of the original."""
    new: str
    """The text that replaces it. It is empty for a deletion."""
    kind: str
    """What sort of edit this is, such as `synonym` or `typo`. Reports group edits by kind."""

    @classmethod
    def of(cls, word: Word, new: str, kind: str) -> "Edit":
        """Make the edit that replaces one whole word.

        Args:
            word: A word of the original text.
            new: The text that replaces it.
            kind: What sort of edit this is, such as `synonym`.

        Returns:
            An edit on the word's span.
        """
        return cls(*word, new, kind)

    @property
    def span(self) -> tuple[int, int, int]:
        """The edit's field, start and end."""
        return self.field, self.start, self.end


def characters_added(edits: Iterable[Edit]) -> int:
    """By how many code points the edits are longer than what they replace. An edit that shortens
    the text makes no room for another."""
    return sum(max(len(edit.new) - len(edit.old), 0) for edit in edits)


def words_added(edits: Iterable[Edit]) -> int:
    """The words that the edits put before or after the text, or by which a rewrite is longer."""
    growing = (edit for edit in edits if KINDS[edit.kind].change in ("addition", "rewrite"))
    return sum(max(count_words(edit.new) - count_words(edit.old), 0) for edit in growing)


class Conspicuousness(NamedTuple):
    """How much a reader notices some edits. Of two values, the smaller is less conspicuous."""

    visible: int
    """The characters that visibly change in respelled words, plus the words that are swapped,
    rewritten or added."""
    edits: int
    characters: int
    """The characters that change in respelled words, visibly or not."""


def how_conspicuous(edits: Sequence[Edit], kinds: KindTable = KINDS) -> Conspicuousness:
    visible = characters = 0
    for edit in edits:
        if (change := kinds[edit.kind].change) in ("invisible", "respelling"):
            characters += (distance := OSA.distance(edit.old, edit.new))
            visible += 0 if change == "invisible" else distance
        else:
            visible += max(1, count_words(edit.old), count_words(edit.new))
    return Conspicuousness(visible, len(edits), characters)


@dataclass(frozen=True)
class Variant:
    """An original text with some edits applied. Variants are immutable."""

    text: Text
    """The original text."""
    edits: tuple[Edit, ...] = ()
    """The edits, which are in reading order and do not overlap."""

    def edit(self, *edits: Edit) -> "Variant":
        """Add edits to a copy of this variant.

        Args:
            *edits: Edits on spans of the original. An edit on a span that is already edited
                replaces the earlier edit. If its `new` equals its `old`, it restores the span.

        Returns:
            The new variant.
        """
        by_span = {edit[:3]: edit for edit in self.edits + edits}
        return Variant(self.text, tuple(sorted([e for e in by_span.values() if e.new != e.old])))

    def without(self, edit: Edit) -> "Variant":
        """Remove one edit from a copy of this variant.

        Args:
            edit: The edit to undo. If the variant does not have it, nothing changes.

        Returns:
            The new variant.
        """
        return Variant(self.text, tuple(filter(edit.__ne__, self.edits)))

    @_once
    def fields(self) -> Fields:
        """The edited strings. Every character outside the edits is the same as in the original."""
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
            _limit_cache(self)
        return edited

    @_once
    def key(self) -> Key:
        """A small key that is equal for variants that spell the same text, however long it is."""
        return text_key(self.fields)

    def origin(self, field: int, start: int, end: int) -> tuple[int, int, int]:
        """Map a span of the edited text to the span of the original that it comes from."""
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
        """The positions of the original words that the edits touch."""
        if (whole := self._whole_words) is not None:
            return whole
        return frozenset(p for edit in self.edits for p in self.text.positions(*edit.span))

    @_once
    def size(self) -> int:
        """How many words of the original changed. An edit between words counts as one, unless it
        is a built-in addition such as `append`, which is measured by what it adds."""
        if (whole := self._whole_words) is not None:
            return len(whole)
        changes = (edit for edit in self.edits if KINDS[edit.kind].change != "addition")
        return len(self.positions) + sum(not self.text.positions(*e.span) for e in changes)

    @_once
    def _whole_words(self) -> frozenset[int] | None:
        """The edited positions if every edit replaces one whole word, and otherwise None."""
        try:
            return frozenset(map(self.text.places.__getitem__, map(_SPAN, self.edits)))
        except KeyError:
            return None


def _limit_cache(variant: Variant) -> None:
    """Let only the newest long variants cache their large values. Older ones recompute them."""
    _cached.append(weakref.ref(variant))
    if len(_cached) > _CACHED_VARIANTS and (oldest := _cached.popleft()()):
        for name in ("fields", "positions", "_whole_words"):
            oldest.__dict__.pop(name, None)


class Padding(NamedTuple):
    """What is put before and after the first text of a row."""

    before: str
    after: str

    @property
    def characters(self) -> int:
        return len(self.before) + len(self.after)

    def around(self, text: Text) -> Variant:
        places = ((0, self.before), (len(text.fields[0]), self.after))
        edits = (Edit(0, at, at, "", new, "overflow") for at, new in places if new)
        return Variant(text, tuple(edits))


def added(text: Text, field: int, words: str, kind: str, in_front: bool) -> Variant:
    """Put words before or after one field. A space separates them from the text, so that they
    never extend a link or a number, except next to a Chinese character."""
    string, words = text.fields[field], words.strip()
    neighbour = string[:1] if in_front else string[-1:]
    space = "" if neighbour.isspace() or _is_written_close(neighbour, words) else " "
    at, new = (0, words + space) if in_front else (len(string), space + words)
    return Variant(text, (Edit(field, at, at, "", new, kind),))


def _is_written_close(neighbour: str, words: str) -> bool:
    return is_chinese(words) and (is_chinese(neighbour) or neighbour in "。！？，")
