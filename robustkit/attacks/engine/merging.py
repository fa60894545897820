"""Merging a word's candidates that the model cannot tell apart.

Every allowed text then gives the model the same input as some text of the merged candidates, with
no more edits. So trying those is a proof about all.
"""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import islice, pairwise

from robustkit.attacks.spaces.base import Candidates
from robustkit.models.outputs import WordReader
from robustkit.text import Edit, Text

_MOST_IN_CONTEXT = 200  # edits; with more, no proof is in reach
_PIECE = re.compile(r"\S+")
_LONGEST_PIECE = 200  # characters
_SPACES = " \t\n\r"  # some tokenizers delete other white space, and so join its neighbours


def merged(
    text: Text,
    candidates: Candidates,
    reader: WordReader,
    editable: Collection[int],
    apart: Collection[str],
) -> Candidates:
    """Keep the first edit of each kind for each reading, and none that reads as the original.

    A word that shares its piece of text with another `editable` word keeps all its edits. So do the
    kinds in `apart`, on whose spelling more than the model decides.
    """
    frames = dict(_frames(text, candidates, reader.separators, editable))
    pieces = [
        before + word + after
        for position, (before, after) in frames.items()
        for word in (text.words[position].text, *(edit.new for edit in candidates[position]))
    ]
    readings = iter(reader.read(pieces) if pieces else ())
    kept = dict(candidates)
    for position in frames:
        own = list(islice(readings, 1 + len(candidates[position])))
        kept[position] = _one_for_each(own, candidates[position], apart)
    return {position: edits for position, edits in kept.items() if edits}


def merged_in_context(
    text: Text, candidates: Candidates, reader: WordReader, apart: Collection[str]
) -> Candidates:
    """Merge further, given all the edits that the text will ever be offered."""
    if reader.in_context is None or sum(map(len, candidates.values())) > _MOST_IN_CONTEXT:
        return candidates
    kept = dict(candidates)
    for field, string in enumerate(text.fields):
        spans = [match.span() for match in _PIECE.finditer(string)]
        owners = [[p for p in text.positions(field, *span) if p in candidates] for span in spans]
        if any(len(each) > 1 for each in owners):
            continue
        spellings = [
            [string[start:end]]
            + [
                string[start : e.start] + e.new + string[e.end : end]
                for p in own
                for e in candidates[p]
            ]
            for (start, end), own in zip(spans, owners, strict=True)
        ]
        spaces = [string[a[1] : b[0]] for a, b in pairwise(spans)]
        for own, readings in zip(owners, reader.in_context(spellings, spaces), strict=True):
            for position in own:
                kept[position] = _one_for_each(readings, candidates[position], apart)
    return {position: edits for position, edits in kept.items() if edits}


def _one_for_each(
    readings: Sequence[Hashable], edits: Sequence[Edit], apart: Collection[str]
) -> list[Edit]:
    """The first reading is the original word's."""
    first: dict[Hashable, Edit] = {}
    for edit, reading in zip(edits, readings[1:], strict=True):
        if edit.kind in apart:
            first[edit] = edit
        elif reading != readings[0]:
            first.setdefault((edit.kind, reading), edit)
    return list(first.values())


def replace_whole_words(text: Text, candidates: Candidates) -> bool:
    """Whether every edit replaces just its word, and so leaves the bounds of all pieces alone."""
    return all(e.span == text.words[p][:3] for p, edits in candidates.items() for e in edits)


def _frames(
    text: Text, candidates: Candidates, separators: Collection[str], editable: Collection[int]
) -> Iterator[tuple[int, tuple[str, str]]]:
    """What stands before and after each word within its piece, if no other edit can change that."""
    bounds = {*_SPACES, *separators}
    for position in candidates:
        field, start, end, _ = text.words[position]
        string, first, last = text.fields[field], start, end
        while first and string[first - 1] not in bounds and start - first <= _LONGEST_PIECE:
            first -= 1
        while last < len(string) and string[last] not in bounds and last - end <= _LONGEST_PIECE:
            last += 1
        # The bounds are included, since a word such as "don't" may hold a separator.
        others = set(text.positions(field, max(first - 1, 0), last + 1)) - {position}
        if last - first <= _LONGEST_PIECE and not any(other in editable for other in others):
            # A tokenizer may treat the ends of a text in its own way, so the frame shows them.
            before = f"a{string[first - 1]}" if first else ""
            after = f"{string[last]}a" if last < len(string) else ""
            yield position, (before + string[first:start], string[end:last] + after)
