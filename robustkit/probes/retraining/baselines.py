"""The first three tests of Wiegreffe & Pinter (2019).

Does the task need attention at all? How much does attention vary by chance? Do the weights help a
model that sees no context?
"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator

from robustkit.core.errors import InputError
from robustkit.probes.base import UNDEFINED, Findings, by_sign
from robustkit.probes.measures import MOST_JSD
from robustkit.probes.retraining.base import (
    BASE,
    ModelRecord,
    RetrainingProbe,
    TrainingPlan,
    distances_by_class,
    f1_of,
    mean_distances,
    pool,
    table,
)
from robustkit.runs.probe import Figures, Intervals, ProbeRun, Violins
from robustkit.runs.settings import Amount, Count, split_names
from robustkit.runs.stats import Estimate, mean

if TYPE_CHECKING:
    from robustkit.probes.retraining.model_cache import ModelCache, TrainedModel


@dataclass(frozen=True)
class Uniform(RetrainingProbe):
    """Trains the model again with its attention fixed at equal weights."""

    name = "uniform"

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        return {BASE: lambda: cache.base, "uniform": cache.uniform}

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        base, uniform = lines
        figures, cost = table(run, lines), f1_of(run, base, less=uniform)
        plot = [
            Intervals("With and without attention", "F1", {n: figures[n]["f1"] for n in figures})
        ]
        figures["base less uniform"] = {"f1": cost}
        meaning = by_sign(
            cost,
            "The model does better with attention than without, though that does not make "
            "attention an explanation",
            "The model does better without attention, so this task is a poor test of it",
            "The model is not clearly worse without attention, so this task is a poor test of it",
        )
        verdict = (
            f"{meaning}. F1 is {f1_of(run, base).value:.3f} with learned attention and "
            f"{f1_of(run, uniform).value:.3f} with uniform, a difference of {cost:+.3f} over test "
            "rows, for this one seed."
        )
        return Findings(figures, verdict, distances_by_class(run, lines), plot=plot)


def rerun_plan(cache: "ModelCache", count: int) -> TrainingPlan:
    """Plan `count` models that differ from the base only in their seed."""
    return {f"rerun {n}": partial(cache.rerun, n) for n in range(1, count + 1)}


@dataclass(frozen=True)
class SeedVariance(RetrainingProbe):
    """Retrains the model from other seeds, to show how much attention varies by chance."""

    reruns: Count = 8

    name = "seed-variance"

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        return {BASE: lambda: cache.base, **rerun_plan(cache, self.reruns)}

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        base, *reruns = lines
        # The paper's figure takes each row's largest distance; its code takes the median.
        pooled = [pool("mean of reruns", reruns), pool("farthest rerun", reruns, max)]
        figures = table(run, lines) | {each.name: mean_distances(each) for each in pooled}
        figures["uniform weights"] = {"jsd": (flat := mean(base.flat_jsd, 0, MOST_JSD))}
        typical, farthest = (figures[each.name]["jsd"] for each in pooled)
        verdict = UNDEFINED
        if flat and typical:
            words = "similar" if typical.value < flat.value / 2 else "noticeably different"
            verdict = (
                f"When the same model is trained again, it looks at {words} words. Another seed "
                f"moves attention by a JSD of {typical}, and the farthest of {len(reruns)} by "
                f"{farthest}, where uniform weights lie {flat} away. An adversary must go beyond "
                "this floor to show anything; stable attention need not be faithful."
            )
        rows = {
            name: [
                (peak, distance)
                for peak, distance, own in zip(base.peak, pooled[1].jsd, base.labels, strict=True)
                if own == label and distance is not None
            ]
            for label, name in enumerate(run.model.classes)
        }
        plot = [Violins("Other seeds", "Largest JSD from the base", (0, MOST_JSD), rows)]
        return Findings(figures, verdict, distances_by_class(run, pooled), plot=plot)


Extra = Literal["shuffled", "gradient"]
_GUIDES = ("uniform", "trained", "base", "adversary")


@dataclass(frozen=True)
class GuidedMlp(RetrainingProbe):
    """Trains an MLP that sees no context, under fixed attention weights from several sources."""

    strength: Amount = 2e-3
    """The lambda of the adversary whose attention is one of the guides."""
    epochs: Count = 80
    patience: Count = 10
    also: Annotated[tuple[Extra, ...], BeforeValidator(split_names)] = ("shuffled",)
    """The guides to try in addition to the standard ones."""

    name = "guided-mlp"

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        own = ["model"] if cache.frozen and cache.frozen.classes else []
        if "gradient" in self.also and cache.frozen and not own:
            raise InputError(
                f"The gradient guide needs a classifier, and {cache.frozen.name} is not one. "
                "Leave gradient out of --set guided-mlp.also."
            )
        guides = (*_GUIDES, *own, *self.also)
        return {guide: partial(self._guided, cache, guide) for guide in guides}

    def _guided(self, cache: "ModelCache", guide: str) -> "TrainedModel":
        from robustkit.probes.retraining import model_cache
        from robustkit.probes.retraining.model_cache import adversary

        name = f"the MLP with the {guide} guide"
        match guide:
            case "uniform" | "trained":
                return cache.mlp(name, "learned" if guide == "trained" else guide)
            case "base":
                weights = model_cache.attention_of(cache.base_outputs)
            case "adversary":
                adversarial = adversary(cache, self.strength, self.epochs, self.patience)
                weights = model_cache.attention_of(adversarial.read(cache.texts))
            case "shuffled":
                weights = model_cache.shuffled(cache)
            case _:
                weights = model_cache.explained(cache, "attention" if guide == "model" else guide)
        return cache.mlp(name, weights)

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        uniform, trained, base, adversarial = lines[: len(_GUIDES)]
        figures: Figures = {record.name: {"f1": f1_of(run, record)} for record in lines}
        for record in lines[1:]:
            figures[record.name]["over_uniform"] = f1_of(run, record, uniform)
        gain, lead, gap = (f1_of(run, base, other) for other in (uniform, trained, adversarial))
        figures |= {"base less trained": {"f1": lead}, "base less adversary": {"f1": gap}}
        effect = by_sign(gain, "helps", "harms", "does not clearly help")
        verdict = (
            f"Telling a simpler model where this one looks {effect} it at the task. "
            f"As a guide, the base's attention is {_than(gain)} uniform weights, {_than(lead)} "
            f"what the MLP learns by itself, and {_than(gap)} the adversary's: F1 differs by "
            f"{gain:+.3f}, {lead:+.3f} and {gap:+.3f}. A good guide holds something about the "
            "task, maybe the label itself; it need not be how the base decides."
        )
        scores = {record.name: figures[record.name]["f1"] for record in lines}
        return Findings(figures, verdict, plot=[Intervals("MLP by guide", "F1", scores, "uniform")])


def _than(gain: Estimate) -> str:
    return by_sign(gain, "better than", "worse than", "level with")
