"""Computing an attack's summary from its header and its records alone."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from robustkit.runs.attack.counts import Count, RowCounts
from robustkit.runs.attack.evidence import Evidence
from robustkit.runs.attack.flags import CHECKS
from robustkit.runs.attack.gates import gates
from robustkit.runs.attack.imbalance import rare_classes
from robustkit.runs.attack.records import (
    AttackFigures,
    AttackRow,
    AttackRun,
    AttackSummary,
    CurvePoint,
    Outcome,
    Rates,
    SplitFlips,
    WordCount,
)
from robustkit.runs.attack.split_flips import positive_probability, split_threshold
from robustkit.runs.base import Schema
from robustkit.runs.folder import RunFolder
from robustkit.runs.stats import Fraction, wilson

_TOP_WORDS = 20


def summarize(run: AttackRun, rows: Iterable[AttackRow]) -> AttackSummary:
    """Compute the rates, the flags and the gates, in one pass over the records."""
    tally, threshold = RowCounts(), split_threshold(run)
    is_split: Counter[bool] = Counter()
    for row in rows:
        tally.add(row)
        if threshold and (together := positive_probability(run, row)) is not None:
            is_split[together >= threshold] += 1
    split = wilson(is_split[True], is_split.total())
    class_rows = run.data.class_rows or {k: v.outcomes.total() for k, v in tally.by_class.items()}
    overall = tally.overall
    rates, attacked = _rates(run, overall), overall.attacked
    flags = [flag for check in CHECKS if (flag := check(run, tally))]
    summary = AttackSummary(
        **dict(rates),
        status=run.status,
        queries=overall.queries,
        texts_sent=run.texts_sent,
        non_labels=tally.non_labels,
        seconds=run.seconds,
        edit_rate=overall.per_flip(overall.edit_rates),
        words_added=overall.per_flip(overall.words_added),
        characters_added=overall.per_flip(overall.characters_added),
        by_class={name: _rates(run, tally.by_class[name]) for name in run.model.classes},
        by_attack={name: _figures(tally.by_attack[name]) for name in run.settings.attack},
        by_kind=_by_kind(tally.kinds, attacked),
        by_kind_apart=_by_kind(tally.kinds_apart, attacked),
        by_edits=_curve(rates, tally.fewest_edits, chain(range(10), _round_numbers(10))),
        by_queries=_curve(rates, tally.fewest_queries, _round_numbers(1)),
        coverage=wilson(attacked - rates.outcomes[Outcome.NO_CANDIDATES], attacked),
        held_rate=_held_rate(rates, tally),
        untried=run.untried,
        top_words=[WordCount(word=w, flips=n) for w, n in _commonest(tally.words)[:_TOP_WORDS]],
        rare_classes=rare_classes(class_rows) if rates.robust_accuracy else (),
        split_flips=SplitFlips(threshold=threshold, rate=split) if threshold and split else None,
        flags=flags,
        gates=[],
    )
    return summary.model_copy(update={"gates": gates(run, summary)})


def _held_rate(rates: Rates, tally: RowCounts) -> Fraction | None:
    tested = tally.evidence.total() - tally.evidence[Evidence.UNTESTED]
    has_meaning = rates.robust_recall or rates.robust_accuracy
    return wilson(tally.evidence[Evidence.HELD], tested) if has_meaning else None


def _rates(run: AttackRun, count: Count) -> Rates:
    # A total of 0 makes a rate None. Without labels there is no accuracy. A targeted run has no
    # robust accuracy, because a row that resists one target may still flip to another class.
    labelled = run.data.label_column is not None
    positives, others = (count.counted, 0) if run.positive else (0, count.counted)
    untargeted = others * labelled * (run.settings.target is None)
    fooled, decided = (
        count.outcomes[Outcome.FOOLED],
        count.attacked - count.outcomes[Outcome.UNDECIDED],
    )
    held = decided - count.flipped
    false_positives = sum(count.negatives[name] for name in run.positive)
    return Rates(
        rows=count.outcomes.total(),
        outcomes=_every_outcome(count),
        clean_accuracy=wilson(count.attacked, others * labelled),
        robust_accuracy=wilson(held, untargeted),
        proved_accuracy=wilson(count.outcomes[Outcome.PROVED], untargeted or positives * labelled),
        success_rate=wilson(count.flipped, count.attacked),
        judged_robust_accuracy=wilson(decided - fooled, untargeted),
        judged_success_rate=wilson(fooled, count.attacked),
        recall=wilson(count.attacked, positives * labelled),
        robust_recall=wilson(held, positives * labelled),
        judged_robust_recall=wilson(decided - fooled, positives * labelled),
        false_positive_rate=wilson(false_positives, count.negatives.total() * labelled),
        negatives=count.negatives.total(),
    )


def _curve(rates: Rates, costs: Counter[int], limits: Iterable[int]) -> list[CurvePoint]:
    """Compute the headline rate at each limit, up to the first limit that covers every flip."""
    steps: list[CurvePoint] = []
    if (last := rates.headline_rate) is None:
        return steps
    for limit in limits:
        later = sum(rows for cost, rows in costs.items() if cost > limit)
        count = last.count + (-later if rates.headline == "success_rate" else later)
        if rate := wilson(count, last.total):
            steps.append(CurvePoint(within=limit, rate=rate))
        if not later:
            break
    return steps


def _round_numbers(first: int) -> Iterator[int]:
    return (first * digit * 10**power for power in itertools.count() for digit in (1, 2, 5))


def _figures(count: Count) -> AttackFigures:
    return AttackFigures(
        outcomes=_every_outcome(count),
        success_rate=wilson(count.flipped, count.attacked),
        queries=count.queries,
        edit_rate=count.per_flip(count.edit_rates),
        characters_added=count.per_flip(count.characters_added),
    )


def _by_kind(flips: Counter[str], attacked: int) -> dict[str, Fraction]:
    return {kind: rate for kind, rows in _commonest(flips) if (rate := wilson(rows, attacked))}


def _every_outcome(count: Count) -> dict[Outcome, int]:
    return {outcome: count.outcomes[outcome] for outcome in Outcome}


def _commonest(counts: Counter[str]) -> list[tuple[str, int]]:
    """Sort by count, breaking ties by name so that the order of the rows does not matter."""
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


ATTACK = Schema("attack", AttackRun, AttackRow, summarize)
AttackFolder = RunFolder[AttackRun, AttackRow, AttackSummary]
