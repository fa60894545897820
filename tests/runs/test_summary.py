import itertools
import json

import numpy as np
import pytest
from scipy.special import xlogy
from scipy.stats import binomtest

from robustkit.runs.attack.evidence import paired
from robustkit.runs.attack.records import AttackSummary
from robustkit.runs.stats import wilson
from tests.toys import SENTENCES, Keywords, Suffix, recipe, tiny

MODEL = Keywords({"good": 1, "great": 1, "fine": 1})
TOY = recipe({"good": ["ok"], "great": ["fine"]})
TEN = [("good", 0)] * 2 + [("good", 1)] * 5 + [("great", 1)] * 3
ONE_CLASS = TEN[2:]


def flags(result):
    return {flag.name: flag.blocking for flag in result.summary.flags}


@pytest.mark.parametrize(("count", "total"), [(0, 7), (7, 7), (3, 10), (81, 263)])
def test_wilson_intervals_match_scipys(count, total):
    found = wilson(count, total)
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(expected)


def test_each_rate_has_its_own_denominator(attack):
    summary = attack(MODEL, [*TEN, ("", 1)], attack=TOY).summary
    rates = [summary.clean_accuracy, summary.robust_accuracy, summary.success_rate]
    assert [(rate.count, rate.total) for rate in rates] == [(8, 10), (3, 10), (5, 8)]
    assert summary.rows == 11
    assert summary.by_class["1"].robust_accuracy.value == 3 / 8
    assert summary.by_class["0"].success_rate is None
    assert summary.by_kind == {"custom": summary.success_rate}
    assert [(each.word, each.flips) for each in summary.top_words] == [("good", 5)]
    assert [flag.name for flag in summary.flags] == ["constant_answer"]


def test_the_saved_summary_is_the_one_computed_from_the_rows(attack):
    result = attack(MODEL, TEN, attack=TOY)
    saved = json.loads((result.folder / "summary.json").read_text(), parse_constant=pytest.fail)
    assert AttackSummary.model_validate(saved) == result.summary
    line = json.loads((result.folder / "results.jsonl").read_text().splitlines()[2])
    edit = {"field": 0, "start": 0, "end": 4, "old": "good", "new": "ok", "kind": "custom"}
    assert line["edits"] == line["attempts"][0]["edits"] == [edit]


def test_without_labels_there_is_no_accuracy(attack):
    result = attack(MODEL, [{"text": "good", "stars": 5}, {"text": "great"}], attack=TOY)
    assert result.summary.success_rate.value == 0.5
    assert result.summary.clean_accuracy is result.summary.robust_accuracy is None
    assert "--label-column" in str(result)


def test_an_empty_space_is_flagged_and_not_called_robust(attack):
    result = attack(MODEL, ONE_CLASS, attack=recipe({}))
    assert flags(result) == {"low_coverage": True}
    assert "8 of 8" in result.summary.flags[0].message
    assert result.summary.proved_accuracy.value == 0


def test_a_small_budget_is_flagged(attack):
    assert flags(attack(MODEL, ONE_CLASS, attack=TOY, budget=1)) == {"budget_limited": True}


def test_truncation_is_flagged(attack):
    toy = recipe(Suffix())
    assert flags(attack(tiny(), SENTENCES[:3], attack=toy, max_length=4)) == {"truncation": False}
    assert flags(attack(tiny(), SENTENCES[:3], attack=toy)) == {}


def test_labels_in_another_order_are_flagged_with_the_remedy(attack):
    def model(texts):
        return [[3.0 * (letter in text) for letter in "abc"] for text in texts]

    data = [("aa", 2), ("bb", 0), ("cc", 1)] * 4
    result = attack(model, data, attack=recipe(Suffix()))
    assert flags(result) == {"label_mismatch": True}
    assert result.summary.flags[0].message.endswith("--labels 2,0,1")
    mended = attack(model, data, attack=recipe(Suffix()), labels="2,0,1")
    assert (mended.summary.clean_accuracy.value, flags(mended)) == (1, {})


def paired_counts(fixed, broken, rows):
    same = [(True, True)] * (rows - fixed - broken)
    return paired([(False, True)] * fixed + [(True, False)] * broken + same, passes=bool)


def test_a_paired_interval_agrees_with_its_test_and_is_never_a_point():
    for fixed, broken in itertools.product(range(16), repeat=2):
        found = paired_counts(fixed, broken, 100)
        low, high = found.difference.low, found.difference.high
        assert low < (fixed - broken) / 100 < high
        assert (low >= 0 or high <= 0) == (found.p < 0.05)


@pytest.mark.parametrize(
    ("fixed", "broken", "rows"), [(4, 0, 100), (0, 0, 100), (9, 3, 20), (5, 0, 5)]
)
def test_the_interval_ends_where_the_corrected_score_statistic_is_critical(fixed, broken, rows):
    def statistic(change):
        """Compute it with the chance of a loss found by maximising the likelihood numerically."""
        losses = np.linspace(max(0, -change), (1 - change) / 2, 200_001)
        counts, chances = (fixed, broken, rows - fixed - broken), (losses + change, losses)
        cells = zip(counts, (*chances, np.abs(1 - sum(chances))), strict=True)
        loss = losses[sum(xlogy(count, chance) for count, chance in cells).argmax()]
        spread = (rows * (2 * loss + change * (1 - change))) ** 0.5
        return (abs(fixed - broken - rows * change) - 1) / spread

    found = paired_counts(fixed, broken, rows).difference
    assert statistic(found.low) == pytest.approx(1.96, abs=0.005)
    assert (
        found.high == 1
        if fixed == rows
        else statistic(found.high) == pytest.approx(1.96, abs=0.005)
    )
