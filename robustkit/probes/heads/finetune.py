"""The `negation-finetune` probe (Zhao & Bethard, 2020).

It asks whether fine-tuning on negation scope strengthens the heads that track scope more than
fine-tuning on a control task does.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robustkit.models import Ability
from robustkit.models.logits import Array
from robustkit.probes.base import Findings, Probe
from robustkit.probes.distances import kendall
from robustkit.probes.heads.scores import best_head, f1_grid, head_name
from robustkit.runs.heads import TunedModel
from robustkit.runs.probe import Figures, HeadMap, Intervals, Panel, ProbeRun
from robustkit.runs.settings import Count
from robustkit.runs.stats import exact, mean

TASKS = ("scope", "control")

_AVERAGE, _TAU_OF_GAIN = "change of the average head", "tau of F1 and gain"


@dataclass(frozen=True)
class NegationFinetune(Probe[TunedModel]):
    """Fine-tunes on negation scope and on a control task, and compares what the heads gain."""

    runs: Count = 10

    name = "negation-finetune"
    line = TunedModel
    takes = frozenset({"train", "epochs", "tuned", "control"})
    unit = "model"

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.ATTENTION, Ability.TRAINING})

    def conclude(self, run: ProbeRun, lines: list[TunedModel]) -> Findings:
        before, *others = lines
        f1, rows = _grid(before), sum(corpus.sentences for corpus in before.corpora)
        best = best_head(f1)
        named = f"change of head {head_name(best)}"
        by_task = {task: own for task in TASKS if (own := [m for m in others if m.task == task])}
        measures: dict[str, Callable[[TunedModel], float | None]] = {
            named: lambda model: (_grid(model) - f1)[best],
            _AVERAGE: lambda model: (_grid(model) - f1).mean(),
            _TAU_OF_GAIN: lambda model: kendall(f1.ravel(), (_grid(model) - f1).ravel()).tau,
        }
        figures: Figures = {
            f"best head {head_name(best)}": {"pretrained": exact(f1[best])},
            "average head": {"pretrained": exact(f1.mean())},
        }
        if len(before.corpora) > 1:
            figures["tau across corpora"] = {
                "pretrained": exact(start := _tau_across_corpora(before))
            }
            measures["change of tau across corpora"] = lambda model: (
                None
                if start is None or (tau := _tau_across_corpora(model)) is None
                else tau - start
            )
        for name, measure in measures.items():
            values = {task: [measure(model) for model in own] for task, own in by_task.items()}
            figures[name] = {task: mean(each, -1, 1) for task, each in values.items()}
            if len(values) == len(TASKS):
                figures[name]["p"] = exact(rank_sum(*values.values()))
        if any(model.test for model in others):
            for name, key in (("own task's F1", "f1"), ("own task's accuracy", "accuracy")):
                figures[name] = {t: mean((m.test[key] for m in by_task[t]), 0, 1) for t in by_task}
        if len(lines) < run.lines:
            figures = {name: row for name, row in figures.items() if row}
            return Findings(figures, "There is no verdict until all runs are done.", rows=rows)
        gains = {t: np.array([_grid(model) - f1 for model in own]) for t, own in by_task.items()}
        counts, verdict = {"too long": before.too_long}, _verdict(figures, named)
        return Findings(
            figures, verdict, counts=counts, plot=_plot(gains), rows=rows + before.too_long
        )


def rank_sum(a: list[float | None], b: list[float | None]) -> float | None:
    """Return the p-value of the exact two-sided rank-sum test, which the paper calls "Wilcoxon"."""
    from scipy.stats import mannwhitneyu

    known = [[value for value in side if value is not None] for side in (a, b)]
    return float(mannwhitneyu(*known, method="exact").pvalue) if all(known) else None


def _grid(model: TunedModel, corpus: int = 0) -> Array:
    return f1_grid(model.corpora[corpus].heads)


def _tau_across_corpora(model: TunedModel) -> float | None:
    return kendall(_grid(model).ravel(), _grid(model, 1).ravel()).tau


def _verdict(figures: Figures, named: str) -> str:
    def change(name: str) -> str:
        row = figures[name]
        against = f" against the control's {row['control']:+.3f}" if row.get("control") else ""
        test = f", p = {p.value:.2g}" if (p := row.get("p")) else ""
        return f"{row['scope']:+.3f}{against}{test}"

    row = figures[_AVERAGE]
    scope, control, p = row["scope"], row.get("control"), row.get("p")
    if not (scope and control and p):
        meaning = "Without control models, any fine-tuning might have done the same"
    elif p.value >= 0.05:
        meaning = "These runs do not set scope apart from the control"
    else:
        more = "more" if scope.value > control.value else "less"
        meaning = f"Scope strengthens the average head {more} than the control does"
    tau = figures[_TAU_OF_GAIN]["scope"]
    correlation = f"; the tau between a head's F1 and its gain is {tau:+.2f}" if tau else ""
    return (
        f"Fine-tuning changes the F1 of {named.removeprefix('change of ')} by {change(named)}, "
        f"and the average head's by {change(_AVERAGE)}{correlation}. {meaning}; this does not "
        "show that the model decides through these heads."
    )


def _plot(gains: dict[str, Array]) -> list[Panel]:
    means = {task: each.mean(axis=0) for task, each in gains.items()}
    most = max(abs(each).max() for each in means.values())
    maps = [
        HeadMap(f"After the {task} task", "Mean change of F1", each.tolist(), True, most)
        for task, each in means.items()
    ]
    layers = enumerate(gains["scope"].mean(axis=2).T.tolist(), 1)
    by_layer = {f"layer {number}": mean(runs) for number, runs in layers}
    return [*maps, Intervals("The scope task by layer", "Change of F1", by_layer)]
