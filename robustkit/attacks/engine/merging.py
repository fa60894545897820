"""Merging a word's candidates that the model cannot tell apart.

Every allowed text then gives the model the same input as some text of the merged candidates, with
no more edits. So trying those is a proof about all.
"""

from collections.abc import Collection, Hashable, Iterator

from robustkit.attacks.spaces.base import Candidates
from robustkit.models.outputs import WordReader
from robustkit.text import Edit, Text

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
        original = next(readings)
        first: dict[Hashable, Edit] = {}
        for edit, reading in zip(candidates[position], readings, strict=False):
            if edit.kind in apart:
                first[edit] = edit
            elif reading != original:
                first.setdefault((edit.kind, reading), edit)
        kept[position] = list(first.values())
    return {position: edits for position, edits in kept.items() if edits}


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
