"""Computing an attack's summary from its header and its records alone."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from robustkit.runs.attack.counts import (
    COLUMN,
    LANGUAGE,
    LENGTH,
    LENGTHS,
    SMALLEST_SLICE,
    Count,
    RowCounts,
    rare_classes,
)
from robustkit.runs.attack.evidence import Evidence
from robustkit.runs.attack.flags import CHECKS
from robustkit.runs.attack.gates import gates
from robustkit.runs.attack.records import (
    AttackFigures,
    AttackRow,
    AttackRun,
    AttackSummary,
    CurvePoint,
    Measure,
    Outcome,
    Rates,
    Slice,
    WordCount,
)
from robustkit.runs.attack.task import Task, task_of
from robustkit.runs.base import Schema
from robustkit.runs.folder import RunFolder
from robustkit.runs.stats import SIGNIFICANT, Fraction, fisher, wilson

_TOP_WORDS = 20


def summarize(run: AttackRun, rows: Iterable[AttackRow]) -> AttackSummary:
    """Compute the rates, the flags and the gates, in one pass over the records."""
    tally, task = RowCounts(), task_of(run)
    for row in rows:
        tally.add(row)
        tally.own.update(task.own_counts(row))
    class_rows = run.data.class_rows or {k: v.outcomes.total() for k, v in tally.by_class.items()}
    overall = tally.overall
    rates, attacked = task.rates(overall), overall.attacked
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
        by_class={name: task.rates(tally.by_class[name]) for name in run.model.classes},
        by_attack={name: _figures(tally.by_attack[name]) for name in run.settings.attack},
        by_kind=_shares(_commonest(tally.kinds), attacked),
        by_kind_apart=_shares(_commonest(tally.kinds_apart), attacked),
        apart_rate=wilson(tally.flipped_apart, attacked) if tally.kinds_apart else None,
        by_trick=_shares(tally.tricks.items(), attacked),
        trick_rate=wilson(tally.flipped_by_tricks, attacked) if tally.tricks else None,
        by_edits=_curve(rates, tally.fewest_edits, chain(range(10), _round_numbers(10))),
        by_queries=_curve(rates, tally.fewest_queries, _round_numbers(1)),
        coverage=wilson(attacked - rates.outcomes[Outcome.NO_CANDIDATES], attacked),
        held_rate=_held_rate(rates, tally),
        untried=run.untried,
        top_words=[WordCount(word=w, flips=n) for w, n in _commonest(tally.words)[:_TOP_WORDS]],
        rare_classes=rare_classes(class_rows) if rates.robust_accuracy else (),
        slices=_slices(task, tally, rates),
        over_blocking=run.over_blocking,
        cases=wilson(sum(case.passed for case in run.cases), len(run.cases)),
        flags=flags,
        gates=[],
    )
    summary = task.completed(summary, tally)
    return summary.model_copy(update={"gates": gates(run, summary)})


def _slices(task: Task, tally: RowCounts, whole: Rates) -> dict[str, dict[str, Slice]]:
    """Each slice is compared with all other rows, by Fisher's test and Bonferroni's correction."""
    column, attacks = task.run.settings.by or COLUMN, task.run.settings.attack
    names = {COLUMN: f"{column} ({COLUMN})" if column in (LENGTH, LANGUAGE) else column}
    found: dict[str, dict[str, Slice]] = {}
    tests: list[tuple[Slice, Measure, float]] = []

    def place(key: tuple[str, str]) -> tuple[int, int, str]:
        within = (
            LENGTHS.index(key[1]) if key[0] == LENGTH else -tally.by_slice[key].outcomes.total()
        )
        return (COLUMN, LENGTH, LANGUAGE).index(key[0]), within, key[1]

    for by, value in sorted(tally.by_slice, key=place):
        count = tally.by_slice[by, value]
        own = Slice(**dict(task.rates(count)), too_small=True)
        for name in attacks:
            flips = count.attempts[name, True]
            own.by_attack[name] = wilson(flips, flips + count.attempts[name, False])
        for measure in dict.fromkeys([task.clean, whole.headline, *task.costs]):
            if (part := own.rate(measure)) and part.total >= SMALLEST_SLICE:
                own.too_small = False
                is_cost = measure in (*task.costs, Measure.SUCCESS_RATE)
                if (p := _chance(part, whole.rate(measure), is_cost)) is not None:
                    tests.append((own, measure, p))
        found.setdefault(names.get(by, by), {})[value] = own
    for own, measure, p in tests:
        own.worse += [measure] if p * len(tests) < SIGNIFICANT else []
    return found


def _chance(part: Fraction, whole: Fraction | None, is_cost: bool) -> float | None:
    """The chance of a slice so much worse than the other rows, if there are enough of those."""
    if whole is None or whole.total - part.total < SMALLEST_SLICE:
        return None
    own, rest = (part.count, part.total), (whole.count - part.count, whole.total - part.total)
    return fisher(*rest, *own) if is_cost else fisher(*own, *rest)


def _held_rate(rates: Rates, tally: RowCounts) -> Fraction | None:
    tested = tally.evidence.total() - tally.evidence[Evidence.UNTESTED]
    return wilson(tally.evidence[Evidence.HELD], tested) if rates.robust_rate else None


def _curve(rates: Rates, costs: Counter[int], limits: Iterable[int]) -> list[CurvePoint]:
    """Compute the headline rate at each limit, up to the first limit that covers every flip."""
    steps: list[CurvePoint] = []
    if (last := rates.headline_rate) is None:
        return steps
    for limit in limits:
        later = sum(rows for cost, rows in costs.items() if cost > limit)
        count = last.count + (later if rates.robust_rate else -later)
        if rate := wilson(count, last.total):
            steps.append(CurvePoint(within=limit, rate=rate))
        if not later:
            break
    return steps


def _round_numbers(first: int) -> Iterator[int]:
    return (first * digit * 10**power for power in itertools.count() for digit in (1, 2, 5))


def _figures(count: Count) -> AttackFigures:
    return AttackFigures(
        outcomes=count.every_outcome,
        success_rate=wilson(count.flipped, count.attacked),
        queries=count.queries,
        edit_rate=count.per_flip(count.edit_rates),
        characters_added=count.per_flip(count.characters_added),
    )


def _shares(flips: Iterable[tuple[str, int]], attacked: int) -> dict[str, Fraction]:
    return {name: rate for name, rows in flips if (rate := wilson(rows, attacked))}


def _commonest(counts: Counter[str]) -> list[tuple[str, int]]:
    """Sort by count, breaking ties by name so that the order of the rows does not matter."""
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


ATTACK = Schema("attack", AttackRun, AttackRow, summarize)
AttackFolder = RunFolder[AttackRun, AttackRow, AttackSummary]
