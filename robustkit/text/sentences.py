"""Sentences as spans, and the edits that rewrite one."""

from collections.abc import Iterator

import regex
from rapidfuzz.distance import Postfix, Prefix

from robustkit.text.edits import Edit
from robustkit.text.spans import Span, SpanSet
from robustkit.text.words import Text

SENTENCE_END = regex.compile(r"(?<=[.!?…][\"'’”)]*\s|[。！？\n])")
_BREAK = regex.compile(rf"(?:<br\s*/?>)+|{SENTENCE_END.pattern}|\Z")
_PIECE = regex.compile(r"\s+|\p{Han}|[^\s\p{Han}]+")


def sentence_spans(text: Text) -> Iterator[Span]:
    """Yield each sentence, without the spaces and line breaks around it."""
    for field, string in enumerate(text.fields):
        start = 0
        for match in _BREAK.finditer(string):
            if sentence := (part := string[start : match.start()]).strip():
                start += len(part) - len(part.lstrip())
                yield field, start, start + len(sentence)
            start = match.end()


def rewriting(text: Text, sentence: Span, new: str, kept: SpanSet, kind: str) -> list[Edit]:
    """The edits that turn a sentence into `new` without touching the spans in `kept`.

    There are none if `new` lacks one of those spans, or has them in another order.
    """
    field, at, end = sentence
    string, edits = text.fields[field], []
    for _, first, last in kept.within(*sentence):
        payload = regex.escape(string[max(first, at) : min(last, end)])
        if not (found := regex.search(rf"(?<![a-zA-Z\d]){payload}(?![a-zA-Z\d])", new)):
            return []
        edits += _trimmed(field, at, string[at:first], new[: found.start()], kind)
        at, new = min(last, end), new[found.end() :]
    return edits + _trimmed(field, at, string[at:end], new, kind)


def _trimmed(field: int, start: int, old: str, new: str, kind: str) -> list[Edit]:
    """The edit from `old` to `new`, without the whole words that both begin and end with."""
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    head = Prefix.similarity(before, after)
    tail = Postfix.similarity(before[head:], after[head:])
    start += len("".join(before[:head]))
    old, new = ("".join(pieces[head : len(pieces) - tail]) for pieces in (before, after))
    return [Edit(field, start, start + len(old), old, new, kind)] if old != new else []
