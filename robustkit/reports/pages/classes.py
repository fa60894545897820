"""What a headline hides about single classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from robustkit.core.errors import count, listing
from robustkit.data.columns import option
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary
from robustkit.runs.stats import Fraction, wilson


def class_rates(run: AttackRun, summary: AttackSummary) -> dict[str, Fraction]:
    """Each class's robust accuracy, if one is rare. Many classes are cut down to the commonest
    and the rest. The keys are for display."""
    if not summary.rare_classes:
        return {}
    sizes = _sizes(run, summary)
    rates = {name: rate for name in sizes if (rate := summary.by_class[name].robust_accuracy)}
    if len(sizes) <= FEW_CLASSES:
        return {f'"{name}"': rate for name, rate in rates.items()}
    commonest = next(iter(sizes))
    shown = {f'"{commonest}"': rates.pop(commonest, None)}
    shown[f"the other {len(sizes) - 1:,} classes"] = wilson(
        sum(rate.count for rate in rates.values()), sum(rate.total for rate in rates.values())
    )
    return {name: rate for name, rate in shown.items() if rate}


def rarest_label(run: AttackRun, summary: AttackSummary) -> str | None:
    """The label to propose for `--positive`. Among many classes, none stands out."""
    if not summary.rare_classes or len(_sizes(run, summary)) > FEW_CLASSES:
        return None
    return _typed(summary.rare_classes[0], run, ",")


def notes(run: AttackRun, summary: AttackSummary) -> Iterator[tuple[str, str]]:
    """Yield a title and a text for a rare class, and for flips that split the probability."""
    if summary.rare_classes:
        yield "Rare class", _rare(run, summary)
    if (split := summary.split_flips) and split.rate.count:
        total = "+".join(_typed(name, run, ",+") for name in run.positive)
        advice = option("--threshold", [f"{total}={split.threshold:g}"])
        names = " and ".join(f'"{name}"' for name in run.positive)
        yield (
            "Split between labels",
            f"In {split.rate.count:,} of {count(split.rate.total, 'flip')}, no label fires, but "
            f"the probabilities of {names} still add up to {split.threshold:g} or more. If your "
            f"detector acts on their sum, give {advice}.",
        )


def _rare(run: AttackRun, summary: AttackSummary) -> str:
    sizes, rarest = _sizes(run, summary), summary.rare_classes[0]
    label = rarest_label(run, summary)
    name = next(iter(sizes)) if label is None else rarest
    source = "data" if run.data.class_rows else "sample"
    share = f'"{name}" is the label of {sizes[name]:,} of {sum(sizes.values()):,} rows'
    share += f" in the {source}"
    if label is None:
        return (
            f"{share}, so the overall rate says little about the other classes. If the model is "
            "there to catch some of them, give --positive LABEL to measure its robust recall."
        )
    untested = "" if summary.by_class[rarest].robust_accuracy else " None of them was tested."
    return (
        f"{share}, so the overall rate says little about them.{untested} If the model is "
        f"there to catch them, give {option('--positive', [label])} to measure its robust recall."
    )


def _sizes(run: AttackRun, summary: AttackSummary) -> dict[str, int]:
    """The rows of each class that has any, commonest first."""
    rows = run.data.class_rows or {name: rates.rows for name, rates in summary.by_class.items()}
    return {name: rows[name] for name in sorted(rows, key=lambda n: (-rows[n], n)) if rows[name]}


def _typed(name: str, run: AttackRun, separators: str) -> str:
    """A class as an option takes it: by its index, if the name holds one of the `separators`."""
    return str(run.model.classes.index(name)) if set(name) & set(separators) else name


def weakest(summary: AttackSummary) -> list[str]:
    """The tested classes, weakest first. A class ranks by the end of its interval that favours
    it, so that one unlucky row does not put it ahead of a class with many broken rows."""

    def at_best(name: str) -> tuple[float, float]:
        rates = summary.by_class[name]
        rate = rates.headline_rate
        assert rate is not None
        if not rates.robust_rate:
            return 1 - rate.low, 1 - rate.value
        return rate.high, rate.value

    return sorted((n for n, rates in summary.by_class.items() if rates.headline_rate), key=at_best)


def destinations(rows: Iterable[AttackRow]) -> dict[str, str]:
    """For each class with flips, the answers that most of them went to."""
    flips: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row.outcome.flipped:
            flips[row.label or ""][row.prediction_after or ""] += 1
    ranked = {name: sorted(to.items(), key=lambda e: (-e[1], e[0])) for name, to in flips.items()}
    return {name: listing((f"{to} ({n:,})" for to, n in each), 3) for name, each in ranked.items()}
