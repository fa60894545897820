"""The study's tables. A defense is the list of its trials, one for each seed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev

from defenses.trial import Trial
from robustkit.runs.attack.evidence import holds
from robustkit.runs.attack.records import Outcome
from robustkit.runs.stats import Estimate, mean

Line = dict[str, object]


def accuracy(trials: Sequence[Trial], attacks: Sequence[str], split: str) -> Line:
    cells: Line = {
        "Defense": _name(trials[0]),
        "Seeds": len(trials),
        "CPU-seconds": _spread([trial.train() for trial in trials], ".0f"),
    }
    clean = [trial.clean(split) for trial in trials]
    cells |= {name: _spread([100 * each[name] for each in clean]) for name in clean[0]}
    for name in attacks:
        cells[name] = _spread([100 * fmean(run.values()) for run in _held(trials, name, split)])
    return cells


def outcomes(trials: Sequence[Trial], attack: str, split: str) -> Line:
    """How much of a line's robustness is proved, and how much rests on the budget."""
    results = filter(None, (trial.attack(attack, split) for trial in trials))
    tallies = [Counter(r.outcome for r in each.rows() if r.outcome.counts) for each in results]
    return {"Defense": _name(trials[0]), "Attack": attack} | {
        outcome.value: _spread([100 * each[outcome] / each.total() for each in tallies])
        for outcome in (Outcome.PROVED, Outcome.SURVIVED, Outcome.OUT_OF_BUDGET)
    }


def gains(
    trials: Sequence[Trial], baseline: Sequence[Trial], attacks: Sequence[str], split: str
) -> Line:
    cost = fmean(trial.train() for trial in trials) / fmean(trial.train() for trial in baseline)
    cells: Line = {"Defense": _name(trials[0]), "Over": _name(baseline[0]), "Cost": f"{cost:.1f}×"}
    for name in attacks:
        points = gain(_held(baseline, name, split), _held(trials, name, split))
        cells[name] = f"{points:+.1f}" if points else ""
    return cells


def _name(trial: Trial) -> str:
    return f"`{trial.name}` behind its repair" if trial.is_repaired else f"`{trial.name}`"


def agreement(trial: Trial, split: str) -> Line:
    taus = {pair: f"{tau:.2f}" for pair, tau in trial.agreement(split).items()}
    return {"Defense": f"`{trial.name}`", **taus}


def gain(
    before: Iterable[Mapping[int, bool]], after: Iterable[Mapping[int, bool]]
) -> Estimate | None:
    """In points, on the rows that both sides attacked. A row counts once, at the share of the
    seeds under which it held, since the seeds' outcomes on it are not independent."""
    first, second = _shares(before), _shares(after)
    return mean((100 * (second[row] - first[row]) for row in second if row in first), -100, 100)


def _shares(runs: Iterable[Mapping[int, bool]]) -> dict[int, float]:
    outcomes = defaultdict[int, list[bool]](list)
    for run in runs:
        for row, held in run.items():
            outcomes[row].append(held)
    return {row: fmean(each) for row, each in outcomes.items()}


def _held(trials: Sequence[Trial], attack: str, split: str) -> list[dict[int, bool]]:
    """For each seed, whether each row held."""
    results = filter(None, (trial.attack(attack, split) for trial in trials))
    return [
        {row.index: holds(row) is not False for row in result.rows() if row.outcome.counts}
        for result in results
    ]


def _spread(values: Sequence[float], form: str = ".1f") -> str:
    """The mean over seeds, and their standard deviation."""
    if not values:
        return ""
    return f"{fmean(values):{form}}" + (f" ± {stdev(values):{form}}" if len(values) > 1 else "")
