"""Ranking attribution methods on the same rows, and choosing one to recommend."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from robustkit.core.errors import listing
from robustkit.runs.probe import RankedMethod
from robustkit.runs.stats import Estimate, mean

RANDOM = "random"

_MARGIN = 0.1  # the share of the best method's lead over random that a faster one may give up


def rank(
    rows: Sequence[Mapping[str, float | None]], seconds: Sequence[Mapping[str, float]] = ()
) -> list[RankedMethod]:
    """Rank the methods by a measure of which more is better. Each row also has it for `RANDOM`.

    Only the rows on which every method is defined count, so that all differences are paired. A
    method that no row defines is left out.
    """
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    whole = [row for row in rows if all(row[name] is not None for name in names)]
    if not whole or RANDOM not in names:
        return []

    def lead(ahead: str, behind: str) -> Estimate:
        found = mean((row[ahead] or 0) - (row[behind] or 0) for row in whole)
        assert found is not None
        return found

    gains = {name: lead(name, RANDOM) for name in names if name != RANDOM}
    order = sorted(gains, key=lambda name: -gains[name].value)
    timed = [row for row in seconds if row]
    return [
        RankedMethod(
            method=name,
            over_random=gains[name],
            behind_best=lead(order[0], name),
            seconds=fmean(row[name] for row in timed) if timed else None,
        )
        for name in order
    ]


def recommend(ranked: Sequence[RankedMethod]) -> RankedMethod | None:
    """Choose the fastest method that is shown to be nearly as good as the best.

    The whole interval of its gap must be within the margin. A gap that is merely not significant
    would let a few rows recommend a poor method.
    """
    if not ranked or not ranked[0].over_random.above(0):
        return None
    allowed = _MARGIN * ranked[0].over_random.value
    close = [each for each in ranked if each.behind_best.below(allowed)]
    return min(close, key=lambda each: each.seconds or 0)


def close_methods_clause(ranked: Sequence[RankedMethod]) -> str:
    """Return a clause that names the methods not clearly behind the best, if there are any."""
    close = [each.method for each in ranked[1:] if not each.behind_best.above(0)]
    return f", though more rows are needed to tell it from {listing(close)}" if close else ""
