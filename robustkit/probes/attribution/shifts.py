"""How much an explanation changes between an original text and its adversarial example."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from robustkit.models.logits import Array
from robustkit.probes.attribution.methods import Explained
from robustkit.probes.distances import is_constant, kendall, shares, tvd
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Figures, Intervals, Shift
from robustkit.runs.stats import mean
from robustkit.text import Variant

_SHUFFLES = 20


def follow(
    subject: Subject,
    before: Sequence[Explained],
    explain: Callable[[Sequence[Case]], list[Explained]],
) -> list[tuple[Explained, dict[str, Shift]] | None]:
    """Explain each case's adversarial text, and measure how each method's scores shifted.

    The adversarial text is explained for its own prediction. Cases without one get None.
    """
    edited = [(each, each.case.edited) for each in before if each.case.edited]
    if not edited:
        return [None] * len(before)
    after = explain(subject.cases([variant.fields for _, variant in edited]))
    return [
        (new, _shifts(old, new, variant, subject.rng(old.case)))
        for (old, variant), new in zip(edited, after, strict=True)
    ]


def _shifts(old: Explained, new: Explained, variant: Variant, rng: Random) -> dict[str, Shift]:
    """Compare each method's scores before and after the attack.

    Absolute scores are compared, because the signs of the two texts refer to different classes. A
    word of the adversarial text is aligned with the word that it replaced, and an inserted word
    with none.
    """
    columns = {position: column for column, position in enumerate(old.case.seen)}
    grid = np.zeros((len(new.case.seen), len(columns) + 1))
    for row, word in enumerate(new.case.words):
        sources = old.case.text.positions(*variant.origin(word.field, word.start, word.end))
        places = [columns[position] for position in sources if position in columns] or [-1]
        grid[row, places] = 1 / len(places)
    count = len(columns)
    edited = [column for position, column in columns.items() if position in variant.positions]
    shuffles = [[*rng.sample(range(count), count), -1] for _ in range(_SHUFFLES)]

    def shift(before: Array, after: Array) -> Shift:
        """The last entry of each array holds the weight on inserted words."""
        if is_constant(before[:-1]) or not after.any():
            return Shift()
        return Shift(
            tvd=tvd(before, after),
            shuffled_tvd=tvd(before, after[shuffles]).mean(),
            tau=kendall(before[:-1], after[:-1]).tau,
            edited_before=before[edited].sum(),
            edited_after=after[[*edited, -1]].sum(),
        )

    return {
        method: shift(np.append(shares(scores), 0), shares(new.scores[method]) @ grid)
        for method, scores in old.scores.items()
    }


def shift_figures(rows: Sequence[dict[str, Shift]]) -> Figures:
    """Average each method's shifts over the rows."""
    return {
        f"{method} shift": {
            name: mean((getattr(row[method], name) for row in rows), -(name == "tau"), 1)
            for name in Shift.model_fields
        }
        for method in rows[0]
    }


def shift_verdict(figures: Figures) -> str:
    """Describe the methods that the attack moved least and most. Empty if none was measured."""
    moved = {
        name.removesuffix(" shift"): (tvd, row["shuffled_tvd"])
        for name, row in figures.items()
        if name.endswith(" shift") and (tvd := row["tvd"])
    }
    if not moved:
        return ""
    order = sorted(moved, key=lambda name: moved[name][0].value)
    parts = [
        f"{moved[name][0]:.2f} of the weight of {name}, where a shuffle moves {chance.value:.2f}"
        for name in dict.fromkeys([order[0], order[-1]])
        if (chance := moved[name][1])
    ]
    least = moved[order[0]][0].value
    plain = (
        f"The edits that fool the model also shift {least:.0%} of its explanation to other words"
    )
    return (
        f"{plain}{', by the steadiest method' * (len(order) > 1)}. The attack moves "
        f"{', and '.join(parts)}. The answer changed too, so a faithful explanation may move: this "
        "measures stability, not truth."
    )


def shift_panels(figures: Figures) -> list[Intervals]:
    moved = {name: row["tvd"] for name, row in figures.items() if name.endswith(" shift")}
    return [Intervals("Moved by the attack", "TVD between explanations", moved)] if moved else []
