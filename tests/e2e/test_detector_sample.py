"""With `--positive`, `--limit` counts the positive rows, and every negative one is scored."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

import robustkit
from robustkit import InputError
from robustkit.attacks.running.plan import plan_attack
from robustkit.tasks.detector.bound import BoundDetector
from tests import toys
from tests.serving import mocks

# One row in ten is spam, and the filter catches each of those.
MAIL = [(f"a prize {n}", "spam") if n % 10 == 0 else (f"lunch at {n}", "ham") for n in range(400)]
TEXTS = [text for text, _ in MAIL]
FILTER = {"labels": "ham,spam", "positive": "spam"}


def filter_(**more):
    return toys.Keywords({"prize": 1} | more)


@pytest.fixture
def detect(attack):
    def run(data=MAIL, model=None, **options):
        usual = FILTER | {"attack": toys.recipe({"prize": ["award"]})}
        return attack(model or filter_(), data, **usual | options)

    return run


@pytest.fixture
def earlier(detect, monkeypatch):
    """Makes a run whose limit counted all rows, as in 0.1.0."""

    def run(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(BoundDetector, "sample", lambda *arguments: [])
            return detect(*arguments, **options)

    return run


def labels(result):
    return Counter(row.label for row in result.rows())


def indices(result):
    return {row.index for row in result.rows()}


def shown(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(("limit", "spam"), [(1, 1), (25, 25), (399, 40)])
def test_the_limit_counts_the_positive_rows_alone(detect, limit, spam):
    result, ham = detect(limit=limit), 360
    assert result.summary.robust_recall.total == spam
    assert result.summary.false_positive_rate.total == ham
    line = f"{spam} of 40 positive and {ham} of 360 negative rows"
    assert line in shown(result)
    assert line in robustkit.report(result, out="r.md").read_text()
    assert f"{ham} negative (scored, not attacked)" in shown(result)


def test_data_of_one_side(detect):
    assert labels(detect(MAIL[::10], limit=5)) == {"spam": 5}
    assert labels(detect(MAIL[1:10], limit=5)) == {"ham": 9}


@pytest.mark.parametrize("data", [MAIL, TEXTS], ids=["labelled", "unlabelled"])
def test_a_larger_limit_extends_a_smaller_one_and_any_start_of_it_is_balanced(data):
    def order(**options):
        options |= FILTER | {"attack": "deepwordbug"}
        return [row.index for row in plan_attack(filter_(), data, options).rows]

    assert order(limit=20)[:14] == order(limit=7)[:14] != order(limit=7, sample_seed=1)[:14]
    assert [index % 10 == 0 for index in order(limit=20)[:40]] == [True, False] * 20


@pytest.mark.parametrize("data", [MAIL, TEXTS], ids=["labelled", "unlabelled"])
def test_a_killed_run_resumes_on_the_same_rows(detect, data):
    whole = list(detect(data, limit=10, out="run").rows())
    header, records = Path("run/run.json"), Path("run/results.jsonl")
    header.write_text(json.dumps(json.loads(header.read_text()) | {"status": "running"}))
    records.write_text("".join(records.read_text().splitlines(keepends=True)[:6]))
    assert f"6 of {len(whole)} rows done" in shown(robustkit.load("run"))
    assert list(detect(data, limit=10, out="run").rows()) == whole


def test_a_row_with_any_positive_label_of_a_multi_label_detector_counts(detect):
    def moderator(texts):
        return [[0.9 if word in t else 0.2 for word in ("idiot", "kill", "prize")] for t in texts]

    kinds = ["idiot,1,0,0", "kill,0,1,0", *["prize,0,0,1", "hello,0,0,0"] * 9]
    Path("rows.csv").write_text("\n".join(["text,insult,threat,spam", *kinds * 10]))
    options = {"labels": "insult,threat,spam", "positive": "insult,threat", "limit": 15}
    result = detect("rows.csv", moderator, **options)
    assert (result.summary.recall.count, result.summary.false_positive_rate.total) == (15, 180)
    assert "15 of 20 positive and 180 of 180 negative rows" in shown(result)


def test_rows_without_a_label_take_no_place_and_still_block_a_gate(detect):
    result = detect(MAIL + [("lunch", "")] * 100, limit=30, max_fpr=0.5)
    assert labels(result) == {"spam": 30, "ham": 360}
    assert result.summary.flags[0].message.startswith("100 of 500 rows have no label")
    assert not result.summary.passed


def test_without_labels_the_limit_counts_the_rows_on_which_the_detector_fires(detect):
    model = filter_()
    result = detect(TEXTS, model, limit=5)
    assert result.summary.success_rate.total == 5
    assert "5 predicted positive and 5 negative of 400 rows" in shown(result)
    assert len(set(model.seen) & set(TEXTS)) < 200


def test_an_unlabelled_row_on_which_the_model_fails_is_reported(detect):
    def fragile(texts):
        assert "lunch at 7" not in texts
        return filter_()(texts)

    errors = [row.index for row in detect(TEXTS, fragile, limit=50).rows() if row.is_error]
    assert errors == [7]


def test_a_stochastic_detector_does_not_choose_unlabelled_rows(detect):
    rng = Random(0)

    def noisy(texts):
        return [[a, b + rng.gauss(0, 0.01)] for a, b in filter_()(texts)]

    assert "5 of 400 rows" in shown(detect(TEXTS, noisy, limit=5))


@pytest.mark.parametrize("data", [MAIL, TEXTS], ids=["labelled", "unlabelled"])
def test_another_detector_is_compared_on_the_rows_of_its_baseline(detect, data):
    baseline = detect(data, filter_(award=1), limit=20)
    assert detect(data, filter_(award=1), limit=20, baseline=baseline.folder).summary.passed
    blind = {str(number): -5 for number in range(0, 400, 20)}
    worse = detect(data, filter_(award=1, **blind), limit=20, baseline=baseline.folder)
    assert indices(worse) == indices(baseline)
    assert worse.run.comparison.newly_failed == sum(i % 20 == 0 for i in indices(worse))
    assert not worse.summary.passed
    with pytest.raises(InputError, match="with --limit 20 --sample-seed 0"):
        detect(data, limit=10, baseline=baseline.folder)


@pytest.mark.parametrize("data", [MAIL, TEXTS], ids=["labelled", "unlabelled"])
def test_a_run_whose_limit_counted_all_rows_is_neither_a_baseline_nor_resumed(
    detect, earlier, data
):
    old = earlier(data, limit=30)
    for use in ("baseline", "out"):
        with pytest.raises(InputError, match="its --limit counted all rows"):
            detect(data, limit=30, **{use: old.folder})
    whole = earlier(data, filter_(award=1), limit=400)
    assert detect(data, filter_(award=1), limit=400, baseline=whole.folder).summary.passed


def test_a_baseline_with_other_positive_labels_is_refused_for_its_goal(detect):
    with pytest.raises(InputError, match="another goal"):
        detect(limit=5, baseline=detect(limit=5, positive="ham").folder)


@pytest.mark.parametrize("data", [MAIL, TEXTS], ids=["labelled", "unlabelled"])
def test_an_audits_attacks_share_the_sample_and_its_probes_take_the_first_rows(data):
    options = FILTER | {"parts": "typo,transforms,explain", "limit": 12, "progress": False}
    result = robustkit.audit(filter_(), data, out="audit", **options)
    assert labels(result) == {"spam": 12, "ham": 360 if data is MAIL else 12}
    parts = {name: robustkit.load(f"audit/{name}") for name in ("typo", "transforms", "explain")}
    assert indices(parts["typo"]) == indices(parts["transforms"]) > indices(parts["explain"])
    assert Counter(row.prediction for row in parts["explain"].rows()) == {"spam": 4, "ham": 4}
    assert result.run.parts[-1].note.startswith("On at most 4 positive rows, and as many negative")
    again = robustkit.audit(filter_(), data, out="again", baseline="audit", **options)
    assert again.summary.passed


EAGER = {str(number): 1 for number in range(1, 400, 25)}  # blocks 16 of the 360 harmless rows


def test_false_positives_are_gated_on_every_negative_row(detect):
    careful = detect(model=filter_(award=1), limit=5, max_fpr=0.03)
    eager = detect(model=filter_(award=1, **EAGER), limit=5, max_fpr=0.03, baseline=careful.folder)
    assert careful.summary.passed
    assert [gate.passed for gate in eager.summary.gates] == [False, False]
    change = eager.run.comparison.negatives
    assert (change.rows, change.newly_failed) == (360, 16)


def test_on_a_sample_of_them_the_interval_must_clear_the_ceiling(detect):
    def gate(max_fpr):
        return detect(limit=5, max_queries=400, max_fpr=max_fpr).summary.gates[0]

    # 0 of 100 has an interval up to 3.7%.
    assert (gate(0.03).passed, gate(0.04).passed) == (False, True)
    assert "a sample of 100 negative rows" in gate(0.03).message


def test_a_servers_budget_limits_the_negative_rows(attack):
    server = mocks.Endpoint().start()
    options = {"api": "huggingface", "positive": "spam", "attack": "deepwordbug", "limit": 2}
    found = attack(server.url, MAIL, **options).summary
    server.stop()
    assert found.false_positive_rate.total == 2 * 200 // 4


def test_a_baseline_with_fewer_or_other_negative_rows_is_refused(detect):
    options = {"model": filter_(award=1), "limit": 5}
    with pytest.raises(InputError, match="different numbers of the negative ones"):
        detect(baseline=detect(max_queries=400, **options).folder, **options)
    baseline = detect(**options)
    last = plan_attack(filter_(), MAIL, FILTER | {"attack": "deepwordbug", "limit": 5}).rows[-1]
    changed = [("supper", "ham") if n == last.index else row for n, row in enumerate(MAIL)]
    with pytest.raises(InputError, match="on other rows"):
        detect(changed, baseline=baseline.folder, **options)
