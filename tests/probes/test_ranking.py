"""The recommendation, and plausibility against marked spans."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robustkit
from robustkit import InputError
from robustkit.probes.attribution.faithfulness import rank, recommend
from robustkit.probes.attribution.plausibility import by_chance, match
from tests import toys
from tests.toys import only

ALONE = {"methods": "leave-one-out"}
MODEL = toys.Keywords({"good": 2, "warm": 1, "dull": -0.5}, bias=0)


def ranked(rows, gap, noise):
    rng = np.random.default_rng(0)
    best, wobble = rng.uniform(0.2, 0.8, rows), noise * (-1) ** np.arange(rows)
    columns = {"poor": best / 3, "slow": best, "fast": best - gap + wobble, "random": 0 * best}
    seconds = [{"poor": 0.1, "slow": 9, "fast": 1}]
    return rank(pd.DataFrame(columns).to_dict("records"), seconds), columns


def test_gaps_are_paired_and_a_faster_method_must_be_shown_to_be_close():
    found, columns = ranked(100, 0.01, 0.1)
    assert [each.method for each in found] == ["slow", "fast", "poor"]
    expected = stats.ttest_rel(columns["slow"], columns["fast"]).confidence_interval()
    assert (found[1].behind_best.low, found[1].behind_best.high) == pytest.approx(expected)
    assert recommend(found).method == "fast"
    assert recommend(ranked(6, 0.01, 0.1)[0]).method == "slow"  # too few rows to show it
    assert recommend(ranked(100, 0.1, 0.01)[0]).method == "slow"


def test_nothing_is_recommended_unless_it_beats_random():
    rows = [{"a": 0.1 + (-1) ** row, "never": None, "random": 0} for row in range(10)]
    found = rank([*rows, {"a": None, "never": None, "random": 0}])
    assert [(each.method, each.over_random.count) for each in found] == [("a", 10)]
    assert recommend(found) is None


def test_an_audit_ends_with_the_ranking(bilstm):
    options = {"parts": "typo,faithfulness", "budget": 5, "progress": False, "out": "audit"}
    result = robustkit.audit(bilstm, toys.reviews(12), set="faithfulness.steps=4", **options)
    summary = result.parts["faithfulness"].summary
    best = max(summary.figures, key=lambda name: summary.figures[name]["comprehensiveness"].value)
    assert (summary.ranking[0].method, len(summary.ranking)) == (best, 5)
    assert all(each.seconds > 0 for each in summary.ranking)
    assert summary.verdict.startswith(f"To explain this model, use {summary.recommended}:")
    for shown in (str(result), Path("audit/report.html").read_text()):
        assert f"1. {best}" in shown.partition("Which explanation to trust")[2]


def test_the_random_baseline_is_the_mean_over_every_order():
    marks = np.array([True, False, True, False, False])
    orders = [match(marks, np.array(each, float)) for each in itertools.permutations(range(5))]
    assert by_chance(5, 2) == pytest.approx(np.mean(orders, axis=0))
    assert match(marks, np.zeros(5)) == pytest.approx((0.4, 0.4))


def marked(text, spans, label="1"):
    return {"text": text, "label": label, "rationale": spans}


def test_plausibility_names_the_methods_that_tie_with_the_best(probe):
    rows = [marked(f"a good film {'too ' * more}", [[2, 6]]) for more in range(4)]
    verdict = probe(
        "plausibility", MODEL, rows, {"methods": "leave-one-out,shapley"}
    ).summary.verdict
    assert verdict.startswith("People marked 100% of the top words by leave-one-out")
    assert "more rows are needed to tell it from shapley." in verdict


def test_plausibility_by_hand(probe):
    rows = [
        marked("a good warm dull", [[2, 6], [12, 16]]),
        marked("a good warm dull", [(12, 16)], "0"),  # the label is explained
        marked("a good film", []),
        marked("a good film", [[0, 11]]),
        marked("a good film", [[3, 6]]),
    ]
    result = probe("plausibility", MODEL, rows, ALONE)
    first, second, *_ = result.rows()
    assert first.marked == [1, 3]
    assert (first.auprc["leave-one-out"], first.f1["leave-one-out"]) == ((1 + 2 / 4) / 2, 0.5)
    assert (second.prediction, second.auprc["leave-one-out"]) == ("1", 1)
    assert (result.summary.counts["unmarked"], result.summary.counts["split word"]) == (2, 1)
    assert result.summary.figures["random"]["f1"].value == pytest.approx(
        (1 / 2 + 1 / 4 + 1 / 3) / 3
    )
    assert result.plot.exists()


@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx", "arrays"])
def test_spans_are_read_from_any_kind_of_data(kind, probe):
    frame = pd.DataFrame([marked(" 🙂 a good,\nwarm film", [[5, 9], [11, 15]])])
    if kind == "arrays":
        frame["rationale"] = [np.array([np.array([5, 9]), np.array([11, 15])])]
    elif kind == "jsonl":
        frame.to_json("rows.jsonl", orient="records", lines=True)
    else:
        (frame.to_csv if kind == "csv" else frame.to_excel)(f"rows.{kind}", index=False)
    row = only(probe("plausibility", MODEL, frame if kind == "arrays" else f"rows.{kind}", ALONE))
    assert (row.marked, row.splits_word, row.f1["leave-one-out"]) == ([2, 3], False, 1)


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([[2, 12]], r"span \[2, 12\] is outside its text of 11"),
        ([[-1, 2]], "outside"),
        ([[4, 2]], "does not end after"),
        ([2, 3, 4], "not a list of spans"),
        ([[0.5, 2]], "not a list of spans"),
        ("good", "not a list of spans"),
    ],
)
def test_a_bad_span_is_refused_with_its_row_though_it_is_not_sampled(spans, message, probe):
    rows = [marked("a good film", [[2, 6]])] * 20 + [marked("a good film", spans)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match=f"line 21: .*{message}"):
        probe("plausibility", MODEL, "rows.jsonl", ALONE, limit=1)
    assert not Path("probe0").exists()


def test_other_spans_are_another_run_and_missing_ones_are_named(probe):
    probe("plausibility", MODEL, [marked("a good film", [[2, 6]])], ALONE, out="run")
    with pytest.raises(InputError, match="the data changed"):
        probe("plausibility", MODEL, [marked("a good film", [[0, 6]])], ALONE, out="run")
    with pytest.raises(InputError, match="one column named 'rationale'"):
        probe("plausibility", MODEL, ["a good film"], ALONE)


@pytest.mark.parametrize(
    ("text", "span", "cause"),
    [
        ("so\r\n\r\na good film", [6, 10], "Windows line break"),
        ("🙂 a good film", [5, 9], "emoji as two"),
        ("cafe\u0301 a good film", [7, 11], "accent"),
        (" a good film", [2, 6], "spaces that start"),
    ],
)
def test_shifted_offsets_are_refused_with_their_cause(text, span, cause, probe):
    with pytest.raises(InputError, match=f"row 1: .*{cause}"):
        probe("plausibility", MODEL, [marked("a film", []), marked(text, [span])], ALONE)
    right = marked(text, [[text.index("good"), text.index(" film")]])
    result = probe("plausibility", MODEL, [right, marked(text, [span]), right], ALONE)
    assert result.summary.counts["split word"] == 1
