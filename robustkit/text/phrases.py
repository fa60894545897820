"""Finding short phrases in a text, and putting one into it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from robustkit.text.edits import Edit, added
from robustkit.text.languages import is_chinese
from robustkit.text.words import Text, Word

INSERTED = "insertion"

Phrase = tuple[str, ...]
"""A few words in lower case."""


def phrase_of(string: str) -> Phrase:
    return tuple(word.text.lower() for word in Text((string,)).words)


def written(words: Sequence[str]) -> str:
    """The words with spaces between them, except beside a Chinese one."""
    spaced = (b if is_chinese(a) or is_chinese(b) else f" {b}" for a, b in pairwise(words))
    return words[0] + "".join(spaced)


def runs(text: Text, words: Sequence[Word], longest: int) -> Iterator[range]:
    """The indices of each run of up to `longest` of the words, with only spaces between them."""
    for first in range(len(words)):
        for last in range(first, min(first + longest, len(words))):
            a, b = words[last - 1], words[last]
            if last > first and (
                a.field != b.field or text.fields[a.field][a.end : b.start].strip()
            ):
                break
            yield range(first, last + 1)


def gaps(text: Text, visible: int) -> list[int]:
    """The places in the last field where words fit without splitting a word, a link or a number.
    All lie in its first `visible` characters."""
    string, words = text.fields[-1], text.words_of(len(text.fields) - 1)
    inner = (w.start for w in words if string[w.start - 1].isspace() or is_chinese(w.text))
    return sorted({0, *(at for at in (*inner, len(string)) if at <= visible)})


def insertion(text: Text, at: int, phrase: str) -> Edit:
    """The edit that puts a phrase into one of the text's `gaps`."""
    field, string = len(text.fields) - 1, text.fields[-1]
    if at == len(string):
        return added(text, field, phrase, INSERTED, in_front=False).edits[0]
    space = "" if is_chinese(phrase[-1]) and is_chinese(string[at]) else " "
    return Edit(field, at, at, "", phrase + space, INSERTED)
