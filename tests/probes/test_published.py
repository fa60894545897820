"""Zhao & Bethard's stored runs, put through our statistics, give the tables that they print."""

from functools import cache

import pytest

from probes.published import MEASURES, RUNS, findings, read_runs
from robustkit.probes.heads.scores import named_for

# Precision, recall and F1: before fine-tuning, after the control task, after the scope task.
AVERAGE_HEAD = {  # tables 3 and A3
    "bert-base": [(49.5, 5.2, 9.0), (48.6, 5.3, 9.0), (52.2, 6.6, 11.1)],
    "bert-large": [(45.4, 3.3, 5.9), (44.8, 4.6, 8.3), (46.0, 4.8, 8.0)],
    "roberta-base": [(56.0, 6.9, 12.1), (53.7, 7.0, 12.0), (55.5, 7.9, 13.4)],
    "roberta-large": [(50.2, 5.3, 9.4), (48.2, 7.0, 11.5), (54.2, 8.0, 13.2)],
}
BEST_HEAD = [(76.2, 41.5, 53.8), (65.0, 47.5, 53.1), (82.3, 58.6, 67.7)]  # table 3
CONSISTENCY = {  # tables 4 and A5
    "bert-base": [(0.440, 0.418, 0.415), (0.438, 0.406, 0.409), (0.469, 0.519, 0.516)],
    "bert-large": [(0.295, 0.487, 0.482), (0.0005, 0.007, 0.006), (0.474, 0.523, 0.530)],
    "roberta-base": [(0.438, 0.472, 0.471), (0.456, 0.502, 0.487), (0.521, 0.538, 0.531)],
    "roberta-large": [(0.377, 0.504, 0.493), (0.389, 0.579, 0.561), (0.516, 0.593, 0.584)],
}
# For precision, recall and F1: the mean tau, the significant runs, and the positive ones of those.
RICH_GET_RICHER = {  # table A4
    "bert-base": [(-0.065, 3, 0), (0.096, 5, 5), (0.085, 5, 5)],
    "bert-large": [(-0.098, 7, 2), (-0.132, 7, 0), (-0.132, 8, 0)],
    "roberta-base": [(-0.134, 7, 0), (-0.107, 5, 0), (-0.113, 6, 0)],
    "roberta-large": [(-0.155, 8, 0), (-0.142, 8, 0), (-0.144, 8, 0)],
}
MODELS = list(AVERAGE_HEAD)


@cache
def every_models_findings(path):
    return {model: findings(runs) for model, runs in read_runs(path).items()}


@pytest.fixture
def found(public_data):
    return every_models_findings(public_data(RUNS))


def points(figures, head, change):
    """A head's scores as the paper prints them, from the pretrained ones and their changes."""
    starts = [figures[named_for(m, head)]["pretrained"].value for m in MEASURES]
    changes = [[0, 0, 0]] + [
        [figures[named_for(m, change)][task].value for m in MEASURES]
        for task in ("control", "scope")
    ]
    return [
        tuple(round(100 * (a + b), 1) for a, b in zip(starts, row, strict=True)) for row in changes
    ]


@pytest.mark.parametrize("model", MODELS)
def test_only_the_base_models_beat_the_control(model, found):
    figures = found[model].figures
    assert points(figures, "average head", "change of the average head") == AVERAGE_HEAD[model]
    assert figures["change of the average head"]["scope"].above(0)
    meaning = "does more than" if model.endswith("base") else "does not clearly do more than"
    assert f"negation {meaning} a meaningless task" in found[model].verdict


def test_berts_best_head_and_the_three_p_values_in_the_text(found):
    figures = found["bert-base"].figures
    assert points(figures, "best head 8-4", "change of head 8-4") == BEST_HEAD
    names = ("change of the average head", "change of head 8-4", "tuned tau across corpora")
    printed = [7.578e-5, 0.002089, 1.083e-5]
    assert [figures[name]["p"].value for name in names] == pytest.approx(printed, rel=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_the_consistency_across_corpora(model, found):
    figures = found[model].figures
    for measure, *printed in zip(MEASURES, *CONSISTENCY[model], strict=True):
        name = named_for(measure, "tuned tau across corpora")
        before = figures[named_for(measure, "tau across corpora")]["pretrained"]
        ours = [each.value for each in (before, figures[name]["control"], figures[name]["scope"])]
        assert ours == pytest.approx(printed, abs=6e-4)
        control = (3 if measure == "precision" else 1) if model == "bert-large" else 10
        assert [each.value for each in figures[f"{name}: p < 0.05"].values()] == [10, control]
    change = figures["change of tau across corpora"]
    assert (change["scope"].above(0) and change["p"].value < 0.05) == model.endswith("base")


@pytest.mark.parametrize("model", MODELS)
def test_the_rich_do_not_get_richer(model, found):
    figures = found[model].figures
    for measure, (tau, *runs) in zip(
        ("precision", "recall", "F1"), RICH_GET_RICHER[model], strict=True
    ):
        name = f"tau of {measure} and gain"
        assert figures[name]["scope"].value == pytest.approx(tau, abs=6e-4)
        counted = (figures[f"{name}: p < 0.05{which}"] for which in ("", ", positive"))
        assert [row["significant_scope_runs"].value for row in counted] == runs


def test_of_berts_layers_6_to_10_gain_most_over_the_control(found):
    rows = {n: found["bert-base"].figures[f"change of layer {n}"] for n in range(1, 13)}
    leads = {n: row["scope"].value - row["control"].value for n, row in rows.items()}
    assert sorted(sorted(leads, key=leads.get)[-5:]) == [6, 7, 8, 9, 10]
