"""What a row shows about a model. Gates and comparisons rest on this, and not on the headline."""

from collections.abc import Sequence
from enum import Enum, auto

from robustkit.runs.attack.records import AttackRow, Attempt, Outcome

_UNFINISHED = (Outcome.OUT_OF_BUDGET, Outcome.SURVIVED)
_WORST_FIRST = (
    Outcome.FOOLED,
    Outcome.SUSPECT,
    Outcome.UNDECIDED,
    Outcome.PROVED,
    *_UNFINISHED,
    Outcome.NO_CANDIDATES,
)
_LEAST_SURE = (*_UNFINISHED, Outcome.PROVED, Outcome.NO_CANDIDATES)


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


def worst(attempts: Sequence[Attempt], one_edit_set: bool) -> tuple[int, Outcome]:
    """The place of the attempt that stands for the row, and the row's outcome."""
    ranks = [(_WORST_FIRST.index(each.result), each.words_changed) for each in attempts]
    place = ranks.index(min(ranks))
    # One attack's proof says nothing of another's edit set, which may be unexplored.
    if attempts[place].result is Outcome.PROVED and not one_edit_set:
        return place, min((each.result for each in attempts), key=_LEAST_SURE.index)
    return place, attempts[place].result
