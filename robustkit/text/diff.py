"""Recovering the edits from an original text and a string that another program made from it."""

from collections.abc import Iterator
from itertools import pairwise

import regex
from rapidfuzz.distance import Indel, Postfix, Prefix

from robustkit.text.edits import Edit, Variant
from robustkit.text.words import Fields, Span, SpanSet, Text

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


_Change = tuple[int, int, str]


def diff(text: Text, edited: Fields, kind: str) -> Variant:
    """Build the variant whose fields are `edited`, with one edit per changed word if possible."""
    after = Text(edited)
    edits = (
        Edit(field, start, end, old[start:end], new, kind)
        for field, old in enumerate(text.fields)
        for start, end, new in _changes(_parts(text, field), _parts(after, field))
    )
    return Variant(text, tuple(edits))


def _parts(text: Text, field: int) -> list[tuple[str, str]]:
    """Split a field into pairs of a word and the gap that follows it.

    The first pair has an empty word, and holds whatever comes before the first word.
    """
    string, words = text.fields[field], text.words_of(field)
    starts = [*(word.start for word in words), len(string)]
    rest = ((w.text, string[w.end : end]) for w, end in zip(words, starts[1:], strict=True))
    return [("", string[: starts[0]]), *rest]


def _changes(old: list[tuple[str, str]], new: list[tuple[str, str]]) -> Iterator[_Change]:
    """Yield the changed spans.

    Only words are aligned, because spaces match anywhere and would distort the alignment.
    """
    blocks = Indel.opcodes([word for word, _ in old], [word for word, _ in new])
    same = [
        (i, i - block.src_start + block.dest_start)
        for block in blocks
        if block.tag == "equal"
        for i in range(block.src_start, block.src_end)
    ]
    at = 0
    for (i, j), (next_i, next_j) in pairwise([*same, (len(old), len(new))]):
        at += len(old[i][0])
        # Gaps and words alternate from the end of one unchanged word to the start of the next.
        before = [part for pair in old[i:next_i] for part in pair][1:]
        after = [part for pair in new[j:next_j] for part in pair][1:]
        yield from _between(at, before, after)
        at += sum(map(len, before))


def _between(at: int, before: list[str], after: list[str]) -> Iterator[_Change]:
    if len(before) != len(after):
        if before[0] == after[0]:
            at, before, after = at + len(before[0]), before[1:], after[1:]
        if before and after and before[-1] == after[-1]:
            before, after = before[:-1], after[:-1]
        before, after = ["".join(before)], ["".join(after)]
    for old, new in zip(before, after, strict=True):
        if old != new:
            yield at, at + len(old), new
        at += len(old)
