"""The parts of two texts that the judge's models read, each short enough to be read whole."""

from collections.abc import Iterator

import regex
from rapidfuzz.distance import Levenshtein, Postfix, Prefix

from robustkit.text.sentences import SENTENCE_END

# Characters; a longer text is judged sentence by sentence, or one swap would go unnoticed.
_WHOLE = 300
_LONGEST = 330  # the most characters in a passage, so that two fit the model even in Chinese
_MARGIN = 80  # characters kept on each side of the changes in a longer passage
_BANDED = 10_000  # characters; longer texts use a banded alignment, to avoid quadratic time
_NEAR = 150  # characters on each side of a swap
_CUT_WORD = regex.compile(r"^\S*\s")


def sentences(text: str) -> list[str]:
    """Split a text after each sentence, keeping every character."""
    return SENTENCE_END.split(text)


def surroundings(text: str, start: int, end: int) -> tuple[str, str]:
    """Return what comes before and after a span within its sentence, up to a limit."""
    before = sentences(text[max(start - _NEAR, 0) : start])[-1]
    after = sentences(text[end : end + _NEAR])[0]
    if len(before) == _NEAR:
        before = _CUT_WORD.sub("", before)
    if len(after) == _NEAR:
        after = after.rpartition(" ")[0] or after
    return before.lstrip(), after.rstrip()


def extensions(original: str, before: str, after: str) -> Iterator[tuple[str, str]]:
    """Pair each end of a text, extended by the words that were added there, with that end alone."""
    start, end = original[:_WHOLE], original[-_WHOLE:]
    for at in range(0, len(before) if before.strip() else 0, _WHOLE):
        yield before[at : at + _WHOLE] + start, start
    for at in range(0, len(after) if after.strip() else 0, _WHOLE):
        yield end + after[at : at + _WHOLE], end


def passages(original: str, edited: str) -> Iterator[tuple[str, str]]:
    """Yield the passages that differ, each as a pair of its original and its edited text."""
    pairs = [(original, edited)]
    if max(len(original), len(edited)) > _WHOLE:
        before, after = sentences(original), sentences(edited)
        if len(before) == len(after):
            pairs = list(zip(before, after, strict=True))
    for old, new in pairs:
        yield from _windows(old, new)


def _windows(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Trim a long passage to its changes, and halve it until it fits the model.

    Otherwise the model would read only the start, and accept any change after that.
    """
    if old == new:
        return
    if max(len(old), len(new)) > _LONGEST:
        head = Prefix.similarity(old, new)
        tail = Postfix.similarity(old[head:], new[head:])
        start, cut = max(head - _MARGIN, 0), max(tail - _MARGIN, 0)
        old, new = old[start : len(old) - cut], new[start : len(new) - cut]
    if max(len(old), len(new)) <= _LONGEST:
        yield old.strip(), new.strip()
        return
    blocks = Levenshtein.opcodes(old, new, score_hint=_LONGEST if len(old) > _BANDED else None)
    half = (len(old) + len(new)) // 2
    block = next(b for b in blocks if b.src_end + b.dest_end >= half)
    steps = (block.src_end > block.src_start) + (block.dest_end > block.dest_start)
    inside = (half - block.src_start - block.dest_start) // steps
    at_old = min(block.src_start + inside, block.src_end)
    at_new = min(block.dest_start + inside, block.dest_end)
    yield from _windows(old[:at_old], new[:at_new])
    yield from _windows(old[at_old:], new[at_new:])
