"""What a row shows about a model. Gates and comparisons use this, and not the headline rate."""

from collections.abc import Sequence
from enum import Enum, auto

from robustkit.runs.attack.records import AttackRow, Attempt, Outcome
from robustkit.text.edits import how_conspicuous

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
    """The model is right, and a search that ran to its end found no flip."""
    FAILED = auto()
    """The model is wrong, before any edit or after one."""
    OPEN = auto()
    """The search was cut short, or the model's answer was too close to call."""
    UNTESTED = auto()
    """The attack had nothing to try, or could not edit a part of what the model reads."""


def evidence(row: AttackRow) -> Evidence:
    """Classify what a row shows. The row must not be skipped or in error."""
    if row.outcome is Outcome.WRONG or row.outcome.flipped:
        return Evidence.FAILED
    if row.outcome in (Outcome.OUT_OF_BUDGET, Outcome.UNDECIDED):
        return Evidence.OPEN
    untested = row.outcome is Outcome.NO_CANDIDATES or row.foreign or row.long_words
    return Evidence.UNTESTED if untested else Evidence.HELD


def worst(attempts: Sequence[Attempt], one_edit_set: bool) -> tuple[int, Outcome]:
    """Return the index of the attempt that is worst for the model, and the row's outcome.

    Of several flips, that is the least conspicuous.
    """
    ranks = [(_WORST_FIRST.index(each.result), how_conspicuous(each.edits)) for each in attempts]
    index = ranks.index(min(ranks))
    # A proof covers only its own attack's edits. Another attack's edits may be unexplored.
    if attempts[index].result is Outcome.PROVED and not one_edit_set:
        return index, min((each.result for each in attempts), key=_LEAST_SURE.index)
    return index, attempts[index].result
