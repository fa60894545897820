"""The records of what a run finds on rows as they stand: cases, and harmless rows that fire."""

from typing import NamedTuple

from robustkit.runs.base import Record
from robustkit.runs.stats import Fraction


class CaseResult(Record):
    """One row of `--cases`."""

    place: str
    """Where it stands in the file, as in `line 3`."""
    texts: list[str]
    label: str
    prediction: str | None
    """None if the model gave no answer."""
    passed: bool


class FiringRow(Record):
    """A harmless row on which a detector fires."""

    index: int
    in_negatives: bool
    """Whether it is a row of `--negatives`, and not of the data."""
    texts: list[str]
    score: float | None
    """The probability of the label that fires."""
    trigger_words: list[str] | None = None
    """A few words without which it does not fire. Empty if there are none, and None if none were
    looked for."""


class TriggerWord(NamedTuple):
    word: str
    rows: int


class Negatives(Record):
    """What a detector does to the rows of `--negatives`."""

    name: str
    fingerprint: str
    false_positive_rate: Fraction
    by_slice: dict[str, Fraction] = {}
    """For each value in the column of `--by`, if the file has that column."""
    fired: list[int]
    """The indices of the rows that fire, or on which the model fails."""
    unanswered: int = 0


class OverBlocking(Record):
    negatives: Negatives | None = None
    firing: list[FiringRow] = []
    """Some of the rows that fire, those with the highest scores first."""
    trigger_words: list[TriggerWord] = []
    """Each with the number of those rows that it makes fire, the commonest first."""


def false_alerts(prevalence: float, recall: float, false_positive_rate: float) -> float:
    """The share of alerts that are false, if that share of all texts is positive."""
    false = (1 - prevalence) * false_positive_rate
    return false / (false + prevalence * recall) if false else 0.0
