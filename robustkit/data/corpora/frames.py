"""Sentences in which some words stand in a relation to others."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Frame(NamedTuple):
    """One relation, such as a negation's cue and its scope, as word positions counted from 0."""

    anchor: tuple[int, ...]
    related: tuple[int, ...]


class Sentence(NamedTuple):
    words: tuple[str, ...]
    frames: tuple[Frame, ...]
    where: str
    """Where the sentence is in its file, for error messages."""


@dataclass
class Corpus:
    """The sentences of a corpus that have at least one frame."""

    name: str
    sentences: list[Sentence] = field(default_factory=list)
    affixal: int = 0
    """How many frames were left out because their cue is only part of a word."""

    def add(self, words: list[str], frames: list[tuple[set[int], set[int]]], where: str) -> None:
        kept = tuple(Frame(tuple(sorted(a)), tuple(sorted(r))) for a, r in frames if a)
        if kept:
            self.sentences.append(Sentence(tuple(words), kept, where))
