"""What a row shows about a model. Gates and comparisons rest on this, and not on the headline."""

from enum import Enum, auto

from robustkit.runs.attack.records import AttackRow, Outcome


class Evidence(Enum):
    HELD = auto()
    """The model is right, and a search that ran its course found no flip."""
    FAILED = auto()
    """The model is wrong, before any edit or after one."""
    OPEN = auto()
    """The search was cut short, or the model's answer was too close to call."""
    UNTESTED = auto()
    """The attack had nothing to try, or could not edit a part of what the model reads."""


def evidence(row: AttackRow) -> Evidence:
    """For a row that counts."""
    if row.outcome is Outcome.WRONG or row.outcome.flipped:
        return Evidence.FAILED
    if row.outcome in (Outcome.OUT_OF_BUDGET, Outcome.UNDECIDED):
        return Evidence.OPEN
    untested = row.outcome is Outcome.NO_CANDIDATES or row.foreign or row.long_words
    return Evidence.UNTESTED if untested else Evidence.HELD
