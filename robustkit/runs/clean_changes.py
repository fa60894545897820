"""The record of what a repair changes in clean rows, which `harden` and `audit` both keep."""

from typing import NamedTuple

from robustkit.runs.base import Record
from robustkit.runs.stats import Fraction


class ChangedWord(NamedTuple):
    old: str
    new: str
    times: int


class CleanChanges(Record):
    """Clean rows are rows that no attack has edited. Of a detector's, only the negative ones count,
    since the positive ones may hold disguises of their own."""

    rows: Fraction
    """The share of the rows that the repair changes."""
    words: Fraction
    """The share of their words that it changes."""
    top_words: list[ChangedWord]
    """The most frequent changes, the most frequent first."""
