"""A reading of a text, and the signs of tampering that it has found."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple


class Tampering(StrEnum):
    """How a word was disguised."""

    HIDDEN = "hidden or encoded text"
    INVISIBLE = "invisible characters"
    LOOK_ALIKE = "look-alike letters"
    JUNK = "junk inside a word"
    DIGITS = "digits or signs for letters"
    SPLIT = "a split word"
    GLUED = "missing spaces"
    ADDED = "added letters"
    MISSPELLED = "a misspelling"


OFTEN_HONEST = (Tampering.MISSPELLED, Tampering.ADDED, Tampering.SPLIT, Tampering.GLUED)
"""Hasty writing has these too, and code and hashtags have many."""


class Sign(NamedTuple):
    at: int
    """Where the word starts in the reading."""
    kind: Tampering
    typed: str
    word: str


class View(NamedTuple):
    """One reading of a text."""

    text: str
    signs: Sequence[Sign] = ()


def joined(views: Iterable[View]) -> View:
    """One after the other, with spaces between them."""
    texts: list[str] = []
    signs: list[Sign] = []
    length = 0
    for text, own in views:
        signs += [sign._replace(at=length + min(sign.at, len(text))) for sign in own]
        if text:
            texts.append(text)
            length += len(text) + 1
    return View(" ".join(texts), signs)
