"""Wiegreffe & Pinter (2019), test 3: do the weights help a model that sees no context?"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator

from robustkit.core.errors import InputError
from robustkit.probes.base import Findings, by_sign
from robustkit.probes.retraining.base import (
    ModelRecord,
    RetrainingProbe,
    TrainingPlan,
    f1_of,
    measured,
)
from robustkit.runs.probe import Figures, Intervals, ProbeRun
from robustkit.runs.settings import Amount, Count, split_names
from robustkit.runs.stats import Estimate

if TYPE_CHECKING:
    from robustkit.probes.retraining.model_cache import ModelCache, TrainedModel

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
        return {guide: measured(cache, partial(self._guided, cache, guide)) for guide in guides}

    def _guided(self, cache: "ModelCache", guide: str) -> "TrainedModel":
        from robustkit.probes.retraining import guide_weights
        from robustkit.probes.retraining.adversary_task import adversary

        name = f"the MLP with the {guide} guide"
        match guide:
            case "uniform" | "trained":
                return cache.mlp(name, "learned" if guide == "trained" else guide)
            case "base":
                weights = guide_weights.attention_of(cache.base_outputs)
            case "adversary":
                adversarial = adversary(cache, self.strength, self.epochs, self.patience)
                weights = guide_weights.attention_of(adversarial.read(cache.texts))
            case "shuffled":
                weights = guide_weights.shuffled(cache)
            case _:
                weights = guide_weights.explained(cache, "attention" if guide == "model" else guide)
        return cache.mlp(name, weights)

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        by_guide = {record.name: record for record in lines}
        uniform, base, adversarial = (by_guide[name] for name in ("uniform", "base", "adversary"))
        figures: Figures = {record.name: {"f1": f1_of(run, record)} for record in lines}
        for record in lines[1:]:
            figures[record.name]["over_uniform"] = f1_of(run, record, uniform)
        gain, gap = f1_of(run, base, uniform), f1_of(run, base, adversarial)
        figures["base less adversary"] = {"f1": gap}
        effect = by_sign(gain, "helps", "harms", "does not clearly help")
        verdict = (
            f"Telling a simpler model where this one looks {effect} it at the task. "
            f"As a guide, the base's attention is {_than(gain)} uniform weights, and {_than(gap)} "
            f"the adversary's: F1 differs by {gain:+.3f} and {gap:+.3f}. A good guide holds "
            "something about the task, maybe the label itself; it need not be how the base decides."
        )
        scores = {record.name: figures[record.name]["f1"] for record in lines}
        return Findings(figures, verdict, plot=[Intervals("MLP by guide", "F1", scores, "uniform")])


def _than(gain: Estimate) -> str:
    return by_sign(gain, "better than", "worse than", "level with")
