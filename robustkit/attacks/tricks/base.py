"""A trick is a rule that rewrites any text without asking the model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import regex

from robustkit.text import Edit, Text, Variant
from robustkit.text.languages import is_chinese
from robustkit.text.words import SpanSet

_GAP = regex.compile(r"[^\w\s]{0,3}\s+")


@dataclass
class Message:
    """A text, and what a trick may do to it."""

    text: Text
    editable: Collection[int]
    protected: SpanSet
    field: int = 0
    """The string around which text is put."""
    max_edits: float = float("inf")

    @cached_property
    def words(self) -> list[int]:
        """The positions of the editable words that have a letter, the longest first."""
        words = self.text.words
        found = (p for p in sorted(self.editable) if any(map(str.isalpha, words[p].text)))
        return sorted(found, key=lambda position: -len(words[position].text))

    @cached_property
    def chosen(self) -> list[int]:
        """The words that a trick changes, in reading order: all, or as many as the cap allows."""
        return sorted(self.words[: int(min(self.max_edits, len(self.words)))])

    @cached_property
    def gaps(self) -> dict[int, str]:
        """The gap behind each word, where it may change. One beside a link or a number may not,
        since whatever filled it would read as a part of them."""
        found, free = {}, set(self.words)
        for position in (p for p in self.words if p + 1 in free):
            word, following = self.text.words[position : position + 2]
            gap = self.between(position)
            is_gap = _GAP.fullmatch(gap) or (not gap and is_chinese(word.text + following.text))
            if is_gap and self.is_open(position):
                found[position] = gap
        return found

    def between(self, position: int) -> str:
        """What stands between a word and the next one."""
        word, following = self.text.words[position : position + 2]
        return self.text.fields[word.field][word.end : following.start]

    def is_open(self, position: int) -> bool:
        """Whether the next word is in the same string, with nothing protected in between."""
        word, following = self.text.words[position : position + 2]
        span = word.field, word.end, following.start
        return word.field == following.field and not self.protected.touches(*span)

    def kept_apart(self, field: int, start: int, end: int, new: str) -> str | None:
        """A span's new text, with a space where it would run into something protected. It is None
        if it would put a digit beside that, since the two would read as one number."""
        string = self.text.fields[field]
        if self.protected.touches(field, start - 2, start) and new[0] != string[start]:
            if new[0].isdigit():
                return None
            new = new if string[start - 1].isspace() else f" {new}"
        if self.protected.touches(field, end, end + 2) and new[-1] != string[end - 1]:
            if new[-1].isdigit():
                return None
            new = new if string[end].isspace() else f"{new} "
        return new

    def variant(self, edits: Iterable[Edit | None]) -> Variant:
        return Variant(self.text, tuple(sorted(filter(None, edits))))


@dataclass(frozen=True, eq=False)
class Trick(ABC):
    name: str
    """What it does, in words that let a reader of the report repeat it. It quotes no row."""
    kind: str
    strain: float = field(default=0, kw_only=True)
    """How hard it makes a text to read, from 0 to 2."""

    @abstractmethod
    def edits(self, message: Message) -> list[Edit]: ...

    @property
    def effort(self) -> tuple[bool, bool, float]:
        """Sorts the simplest first: no pair, only a keyboard's characters, and easy to read."""
        return self.kind == COMBINED, not self.name.isascii(), self.strain


COMBINED = "combined"


@dataclass(frozen=True, eq=False)
class Both(Trick):
    """One trick on a text's words, and another around it."""

    inner: Trick
    outer: Trick

    @classmethod
    def of(cls, inner: Trick, outer: Trick, kind: str = COMBINED) -> "Both":
        return cls(f"{outer.name}, and {inner.name}", kind, inner, outer)

    def edits(self, message: Message) -> list[Edit]:
        return self.inner.edits(message) + self.outer.edits(message)
