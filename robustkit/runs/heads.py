"""The records of the probes of single attention heads. Layers and heads count from 1."""

from typing import Literal

from robustkit.runs.base import Line, Record
from robustkit.runs.probe import ProbeSummary


class Counts(Record):
    """Numbers of words, [layer][head].

    `predicted` counts the words that attend most to an anchor, and `correct` those among them that
    are related to it.
    """

    predicted: list[list[int]]
    correct: list[list[int]]


class RegressionSums(Record):
    """The sums that a least-squares fit needs, over the words outside each frame's anchor.

    For a word, y is its attention on the anchor. x holds 1, whether it is related, its distance in
    words from the anchor, and the inverse of that distance.
    """

    xx: list[list[float]]
    xy: list[list[list[float]]]
    """[layer][head][term]"""
    yy: list[list[float]]
    """[layer][head]"""


class HeadExample(Record):
    """One sentence's attention, saved for the plot."""

    words: list[str]
    anchor: list[int]
    related: list[int]
    attention: list[list[list[float]]]
    """[layer][head][word]: each word's weight on the anchor."""
    pointing: list[list[list[int]]]
    """[layer][head][word]: the index of the word that each word attends to most."""


class SentenceRow(Line):
    """One sentence's counts, summed over its frames. A sentence past the length limit has none."""

    corpus: str
    where: str
    frames: int
    related: int
    truncated: bool = False
    heads: Counts | None = None
    tuned: Counts | None = None
    baselines: Counts | None = None
    regression: RegressionSums | None = None
    example: HeadExample | None = None


class HeadScore(Record):
    layer: int
    head: int
    precision: float
    recall: float
    f1: float


class CorpusScores(Record):
    name: str
    sentences: int
    frames: int
    heads: list[HeadScore]
    tuned: list[HeadScore] | None = None


class HeadsSummary(ProbeSummary):
    corpora: list[CorpusScores] = []


class TunedModel(Line):
    """The head scores of the pretrained model, or of a model that was fine-tuned from it."""

    task: Literal["pretrained", "scope", "control"]
    name: str
    best_epoch: int | None = None
    test: dict[str, float] = {}
    corpora: list[CorpusScores]
    too_long: int = 0
