"""A row counts at its worst: flipped by any attack, with the fewest edits found."""

from collections.abc import Sequence

from robustkit.runs.attack.records import Attempt, Outcome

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


def worst(attempts: Sequence[Attempt], one_edit_set: bool) -> tuple[int, Outcome]:
    """The place of the attempt that stands for the row, and the row's outcome."""
    ranks = [(_WORST_FIRST.index(each.result), each.words_changed) for each in attempts]
    place = ranks.index(min(ranks))
    # One attack's proof says nothing of another's edit set, which may be unexplored.
    if attempts[place].result is Outcome.PROVED and not one_edit_set:
        return place, min((each.result for each in attempts), key=_LEAST_SURE.index)
    return place, attempts[place].result
