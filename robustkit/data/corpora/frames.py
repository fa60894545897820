"""Sentences in which some words stand in a relation to others."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Frame(NamedTuple):
    """Positions of words, from 0: a negation's cue and its scope, or the like."""

    anchor: tuple[int, ...]
    related: tuple[int, ...]


class Sentence(NamedTuple):
    words: tuple[str, ...]
    frames: tuple[Frame, ...]
    where: str
    """Its place in the file, for a message."""


@dataclass
class Corpus:
    """Only the sentences that have a frame."""

    name: str
    sentences: list[Sentence] = field(default_factory=list)
    affixal: int = 0
    """Frames left out because the cue is part of a word."""

    def add(self, words: list[str], frames: list[tuple[set[int], set[int]]], where: str) -> None:
        kept = tuple(Frame(tuple(sorted(a)), tuple(sorted(r))) for a, r in frames if a)
        if kept:
            self.sentences.append(Sentence(tuple(words), kept, where))
