"""The `negation-finetune` probe (Zhao & Bethard, 2020).

It asks whether fine-tuning on negation scope strengthens the heads that track scope more than
fine-tuning on a control task does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from robustkit.models import Ability
from robustkit.models.logits import Array
from robustkit.probes.base import Findings, Probe
from robustkit.probes.heads.scores import MEASURES, best_head, head_name, named_for, score_grid
from robustkit.probes.measures import Correlation, kendall
from robustkit.runs.heads import TunedModel
from robustkit.runs.probe import Figures, HeadMap, Intervals, Panel, ProbeRun
from robustkit.runs.settings import Count
from robustkit.runs.stats import SIGNIFICANT, Estimate, exact, mean

TASKS = ("scope", "control")

_AVERAGE, _TAU_OF_GAIN = "change of the average head", "tau of F1 and gain"
_CONSISTENCY = "tuned tau across corpora"
_TEST_FIGURES = {
    "f1": "own task's F1",
    "precision": "own task's precision",
    "recall": "own task's recall",
    "accuracy": "own task's accuracy",
    "scope_f1": "F1 on scope",
    "scope_precision": "precision on scope",
    "scope_recall": "recall on scope",
}

T = TypeVar("T")
ByTask = dict[str, list[TunedModel]]


@dataclass(frozen=True)
class NegationFinetune(Probe[TunedModel]):
    """Fine-tunes on negation scope and on a control task, and compares what the heads gain."""

    runs: Count = 10

    name = "negation-finetune"
    line = TunedModel
    takes = frozenset({"train", "epochs", "tuned", "control"})
    unit = "model"
    needs = frozenset({Ability.ATTENTION, Ability.TRAINING})

    def conclude(self, run: ProbeRun, lines: list[TunedModel]) -> Findings:
        before, *others = lines
        f1, rows = _grid(before), sum(corpus.sentences for corpus in before.corpora)
        best = best_head(f1)
        by_task = {task: own for task in TASKS if (own := [m for m in others if m.task == task])}
        figures = _changes(before, by_task, best)
        for key, name in _TEST_FIGURES.items():
            if any(key in model.test for model in others):
                figures[name] = {
                    task: mean((model.test.get(key) for model in own), 0, 1)
                    for task, own in by_task.items()
                }
        if len(lines) < (run.lines or 0):
            figures = {name: row for name, row in figures.items() if row}
            return Findings(figures, "There is no verdict until all runs are done.", rows=rows)
        gains = {t: np.array([_grid(model) - f1 for model in own]) for t, own in by_task.items()}
        counts, verdict = {"too long": before.too_long}, _verdict(figures, head_name(best))
        plot = _plot(gains, figures)
        return Findings(figures, verdict, counts=counts, plot=plot, rows=rows + before.too_long)


def rank_sum(a: list[float | None], b: list[float | None]) -> float | None:
    """Return the p-value of the exact two-sided rank-sum test, which the paper calls "Wilcoxon"."""
    from scipy.stats import mannwhitneyu

    known = [[value for value in side if value is not None] for side in (a, b)]
    return float(mannwhitneyu(*known, method="exact").pvalue) if all(known) else None


def _changes(before: TunedModel, by_task: ByTask, best: tuple[int, int]) -> Figures:
    """Tabulate the pretrained model's figures, and what each task does to them."""
    head = head_name(best)
    scores: dict[tuple[str, str], Callable[[str, TunedModel], float | None]] = {
        (f"best head {head}", f"change of head {head}"): lambda m, model: _grid(model, m)[best],
        ("average head", _AVERAGE): lambda m, model: _grid(model, m).mean(),
    }
    if len(before.corpora) > 1:
        scores["tau across corpora", "change of tau across corpora"] = lambda m, model: (
            _across_corpora(m, model).tau
        )
    starts: Figures = {}
    changes: Figures = {}
    for (name, change), score in scores.items():
        for measure in MEASURES:
            starts[named_for(measure, name)] = {"pretrained": exact(score(measure, before))}
            gain = partial(_change, partial(score, measure), before)
            changes[named_for(measure, change)] = _compared(_each(by_task, gain))
    taus: dict[str, Callable[[TunedModel], Correlation]] = {
        _TAU_OF_GAIN if m == "f1" else f"tau of {m} and gain": partial(_rich_get_richer, m, before)
        for m in MEASURES
    }
    if len(before.corpora) > 1:
        taus |= {named_for(m, _CONSISTENCY): partial(_across_corpora, m) for m in MEASURES}
    significant: Figures = {}
    for name, correlation in taus.items():
        tests = _each(by_task, correlation)
        changes[name] = _compared({task: [tau for tau, _ in own] for task, own in tests.items()})
        significant[f"{name}: p < 0.05"] = _significant_runs(tests)
        significant[f"{name}: p < 0.05, positive"] = _significant_runs(tests, above=0)
    for layer in range(len(_grid(before))):
        gain = partial(_change, partial(_layer_f1, layer), before)
        changes[f"change of layer {layer + 1}"] = _compared(_each(by_task, gain))
    return starts | changes | significant


def _significant_runs(
    tests: dict[str, list[Correlation]], above: float = -np.inf
) -> dict[str, Estimate | None]:
    return {
        f"significant_{task}_runs": exact(
            sum(
                tau is not None and p is not None and p < SIGNIFICANT and tau > above
                for tau, p in own
            )
        )
        for task, own in tests.items()
    }


def _each(by_task: ByTask, figure: Callable[[TunedModel], T]) -> dict[str, list[T]]:
    return {task: [figure(model) for model in own] for task, own in by_task.items()}


def _compared(values: dict[str, list[float | None]]) -> dict[str, Estimate | None]:
    row = {task: mean(each, -1, 1) for task, each in values.items()}
    return row | ({"p": exact(rank_sum(*values.values()))} if len(values) == len(TASKS) else {})


def _change(
    score: Callable[[TunedModel], float | None], before: TunedModel, after: TunedModel
) -> float | None:
    start, end = score(before), score(after)
    return None if start is None or end is None else end - start


def _grid(model: TunedModel, measure: str = "f1", corpus: int = 0) -> Array:
    return score_grid(model.corpora[corpus].heads, measure)


def _layer_f1(layer: int, model: TunedModel) -> float:
    return float(_grid(model)[layer].mean())


def _across_corpora(measure: str, model: TunedModel) -> Correlation:
    return kendall(*(_grid(model, measure, corpus).ravel() for corpus in (0, 1)))


def _rich_get_richer(measure: str, before: TunedModel, after: TunedModel) -> Correlation:
    start = _grid(before, measure).ravel()
    return kendall(start, _grid(after, measure).ravel() - start)


def _verdict(figures: Figures, head: str) -> str:
    def change(name: str) -> str:
        row = figures[name]
        against = f" against the control's {row['control']:+.3f}" if row.get("control") else ""
        test = f", p = {p.value:.2g}" if (p := row.get("p")) else ""
        return f"{row['scope']:+.3f}{against}{test}"

    row = figures[_AVERAGE]
    scope, control, p = row["scope"], row.get("control"), row.get("p")
    if not (scope and control and p):
        meaning = "Without control models, this cannot show that the model must be taught negation"
    elif p.value >= SIGNIFICANT:
        meaning = "Teaching the model negation does not clearly do more than a meaningless task"
    else:
        more = "more" if scope.value > control.value else "less"
        meaning = f"Teaching the model negation does {more} than a meaningless task"
    tau = figures[_TAU_OF_GAIN]["scope"]
    correlation = f"; the tau between a head's F1 and its gain is {tau:+.2f}" if tau else ""
    return (
        f"{meaning} to make its attention follow negation. Fine-tuning changes the F1 of "
        f"head {head} by {change(f'change of head {head}')}, and the average head's by "
        f"{change(_AVERAGE)}{correlation}. This does not show that the model decides through "
        "these heads."
    )


def _plot(gains: dict[str, Array], figures: Figures) -> list[Panel]:
    means = {task: each.mean(axis=0) for task, each in gains.items()}
    most = max(abs(each).max() for each in means.values())
    panels: list[Panel] = [
        HeadMap(f"After the {task} task", "Mean change of F1", each.tolist(), True, most)
        for task, each in means.items()
    ]
    for task, each in means.items():
        layers = (f"layer {number}" for number in range(1, len(each) + 1))
        by_layer = {layer: figures[f"change of {layer}"][task] for layer in layers}
        panels.append(Intervals(f"The {task} task by layer", "Change of F1", by_layer))
    return panels
