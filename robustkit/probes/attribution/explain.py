"""The `explain` probe, which saves each word's scores, and how far an attack shifts them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np

from robustkit.core.errors import count, listing
from robustkit.models import Ability
from robustkit.models.logits import Array
from robustkit.probes.attribution.methods import (
    AttributionProbe,
    Explained,
    Method,
    Methods,
    fits,
    needs_of,
)
from robustkit.probes.base import OUTDATED, Findings
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import Target, contenders, is_constant, kendall, shares, tvd
from robustkit.runs.probe import Edited, ExplainRow, Figures, Intervals, ProbeRun, Shift, ShiftedRow
from robustkit.runs.stats import mean
from robustkit.text import Variant

MOST_FAITHFUL: tuple[Method, ...] = ("decomposition", "leave-one-out", "attention-gradient")
"""The best methods in the study of faithfulness, except `shapley`, which is five times as slow."""


@dataclass(frozen=True)
class Explain(AttributionProbe[ExplainRow]):
    """Scores each word by several attribution methods. Also available as `robustkit explain`."""

    methods: Methods = MOST_FAITHFUL
    """By default, those of these three that fit the model."""
    target: Target = "log-odds"

    name = "explain"
    line = ExplainRow
    compared_measures = frozenset()
    takes = AttributionProbe.takes | {"target"}
    follows_attacks = True

    @property
    def needs(self) -> frozenset[Ability]:
        return needs_of(() if self.methods is MOST_FAITHFUL else self.methods)

    def fitted_to(self, subject: Subject) -> Self:
        """Integrated gradients take the place of a decomposition that the network rules out."""
        if self.methods is not MOST_FAITHFUL:
            return self
        able = [method for method in self.methods if fits(subject, method)]
        if "decomposition" not in able and fits(subject, "integrated-gradients"):
            able.insert(0, "integrated-gradients")
        return replace(self, methods=tuple(able))

    def notes(self, subject: Subject) -> list[str]:
        classes, target = subject.model.classes, subject.target
        explained = "the predicted class" if target is None else f'"{classes[target]}"'
        notes = [f"Signed scores explain the {self.target} of {explained}."]
        if unfit := [m for m in MOST_FAITHFUL if m not in self.methods and not fits(subject, m)]:
            notes.append(f"This model rules out {listing(unfit)}.")
        if subject.model.multilabel_classes:
            notes.append(
                "A label is explained by its own logit. Where none fires, a positive score holds "
                "back the label that is nearest to firing."
            )
        if "integrated-gradients" in self.methods:
            notes.append(
                f"Integrated gradients take {self.steps} steps from a text of "
                f"{subject.model.traits.baseline_token}."
            )
        if "rollout" in self.methods and subject.model.traits.is_additive:
            notes.append("With one layer of attention, rollout is attention.")
        return notes

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        score = partial(self._for_class, subject, target=self.target)
        found = score(cases)
        named = None if subject.target is None else subject.model.classes[subject.target]
        records = [dict(each.record()) | {"target": named} for each in found]
        followed = steady = follow(subject, found, score)
        is_margin = self.target == "margin" or (
            self.target == "log-odds" and all(contenders(case).sum() == 2 for case in cases)
        )
        if any(followed) and not is_margin:  # the verdict must not depend on the logits' scale
            by_margin = partial(self._for_class, subject)
            steady = follow(subject, by_margin(cases), by_margin)
        for record, shown, moved in zip(records, followed, steady, strict=True):
            if shown and moved:
                after = shown.after
                record["shift"], record["flipped"] = moved.shift, moved.flipped
                record["adversarial"] = Edited(
                    text=list(after.case.text.fields),
                    prediction=subject.model.classes[after.case.predicted],
                    probability=after.case.probabilities[after.case.predicted],
                    **dict(after.record()),
                )
        return records

    def _for_class(
        self, subject: Subject, cases: Sequence[Case], target: Target = "margin"
    ) -> list[Explained]:
        """The methods explain a case's prediction, so `--target` takes its place for a while."""
        aim = subject.target
        aimed = [case if aim is None else replace(case, predicted=aim) for case in cases]
        found = self.explained(subject, aimed, target)
        return [replace(each, case=case) for each, case in zip(found, cases, strict=True)]

    def conclude(self, run: ProbeRun, lines: list[ExplainRow]) -> Findings:
        figures, counts = outside_figures([row.outside for row in lines]), {}
        if "integrated-gradients" in lines[0].scores:
            texts = [*lines, *(row.adversarial for row in lines if row.adversarial)]
            errors = mean((each.convergence_error for each in texts), 0)
            figures["integrated-gradients"] = {"convergence_error": errors}
            counts["unconverged"] = sum(
                not (row.converged and (row.adversarial or row).converged) for row in lines
            )
        if "shapley" in lines[0].scores:
            figures["shapley"] = {"sampling_error": mean((r.sampling_error for r in lines), 0)}
        verdict = (
            "Each method points at the words that it credits for the answer. That need not be "
            "what the model relies on: the faithfulness probe says which method to trust."
        )
        if run.attack:
            figures |= shift_figures(lines)
            verdict = shift_verdict(lines, figures) or verdict
        return Findings(figures, verdict, counts=counts, plot=shift_panels(figures))


_SHUFFLES = 20
_FLIPPED, _UNFLIPPED = " shift", " shift, same answer"


class Followed(NamedTuple):
    """The explanation of a case's adversarial text, and each method's shift."""

    after: Explained
    shift: dict[str, Shift]
    flipped: bool


def follow(
    subject: Subject,
    before: Sequence[Explained],
    explain: Callable[[Sequence[Case]], list[Explained]],
) -> list[Followed | None]:
    """Explain each case's adversarial text, and measure how each method's scores shifted.

    The adversarial text is explained for its own prediction. Cases without one get None.
    """
    edited = [(each, each.case.edited) for each in before if each.case.edited]
    if not edited:
        return [None] * len(before)
    after = explain(subject.cases([variant.fields for _, variant in edited]))
    return [
        Followed(
            new,
            _shifts(old, new, variant, subject.rng(old.case)),
            new.case.predicted != old.case.predicted,
        )
        for (old, variant), new in zip(edited, after, strict=True)
    ]


def _shifts(old: Explained, new: Explained, variant: Variant, rng: Random) -> dict[str, Shift]:
    """Compare each method's scores before and after the attack.

    Absolute scores are compared, since the two texts' signs may refer to different classes. A
    word of the adversarial text is aligned with the word that it replaced, and an inserted word
    with none.
    """
    columns = {position: column for column, position in enumerate(old.case.seen)}
    grid = np.zeros((len(new.case.seen), len(columns) + 1))
    for row, word in enumerate(new.case.words):
        sources = old.case.text.positions(*variant.origin(word.field, word.start, word.end))
        places = [columns[position] for position in sources if position in columns] or [-1]
        grid[row, places] = 1 / len(places)
    edited = [column for position, column in columns.items() if position in variant.positions]
    shuffles = [[*rng.sample(range(len(columns)), len(columns)), -1] for _ in range(_SHUFFLES)]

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


def outside_figures(rows: Sequence[dict[str, float]]) -> Figures:
    """Each method's mean share of weight on special tokens and punctuation."""
    return {method: {"outside": mean((row[method] for row in rows), 0, 1)} for method in rows[0]}


def shift_figures(rows: Sequence[ShiftedRow]) -> Figures:
    """Average each method's shifts, apart for the rows whose answer changed and for the others."""
    groups = {
        _FLIPPED: [row.shift for row in rows if row.flipped is not False],
        _UNFLIPPED: [row.shift for row in rows if row.flipped is False],
    }
    least = dict.fromkeys(Shift.model_fields, 0) | {"tau": -1}
    return {
        method + suffix: {
            name: mean((getattr(row[method], name) for row in group), low, 1)
            for name, low in least.items()
        }
        for suffix, group in groups.items()
        for method in (group[0] if group else ())
    }


def shift_verdict(rows: Sequence[ShiftedRow], figures: Figures) -> str:
    """Describe the methods that the attack moved least and most. Empty if none was measured."""
    if any(row.flipped is None for row in rows):
        return OUTDATED
    flipped = sum(bool(row.flipped) for row in rows)
    sentences = []
    if moved := _moved(figures, _FLIPPED):
        sentences.append(
            f"On the {flipped:,} of {count(len(rows), 'row')} where the edits change this model's "
            f"answer, {moved} A faithful explanation may move with the answer, so that measures "
            "stability, not truth."
        )
    if moved := _moved(figures, _UNFLIPPED):
        sentences.append(
            f"On the {len(rows) - flipped:,} of {count(len(rows), 'row')} where this model's "
            f"answer stays the same, {moved}"
        )
    return " ".join(sentences)


def _moved(figures: Figures, suffix: str) -> str:
    moved = {
        name.removesuffix(suffix): (tvd, row["shuffled_tvd"])
        for name, row in figures.items()
        if name.endswith(suffix) and (tvd := row["tvd"])
    }
    if not moved:
        return ""
    order = sorted(moved, key=lambda name: moved[name][0].value)
    parts = [
        f"{moved[name][0]:.2f} of the weight of {name}, where a shuffle moves {chance.value:.2f}"
        for name in dict.fromkeys([order[0], order[-1]])
        if (chance := moved[name][1])
    ]
    steadiest = ", by the steadiest method" if order[1:] else ""
    return (
        f"{moved[order[0]][0].value:.0%} of the explanation shifts to other words{steadiest}. The "
        f"attack moves {', and '.join(parts)}."
    )


def shift_panels(figures: Figures) -> list[Intervals]:
    moved = {n: row["tvd"] for n, row in figures.items() if n.endswith((_FLIPPED, _UNFLIPPED))}
    return [Intervals("Moved by the attack", "TVD between explanations", moved)] if moved else []
