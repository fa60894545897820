import json
from math import comb
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest

import robustkit
from robustkit import InputError
from robustkit.runs.stats import mcnemar
from tests.toys import Keywords

ROWS = [(f"w{n}", 1) for n in range(30)]


@pytest.fixture(autouse=True)
def _synonyms():
    Path("s.json").write_text(json.dumps({f"w{n}": [f"x{n}"] for n in range(30)}))


@pytest.fixture
def run(attack):
    def breaking(rows, data=ROWS, **options):
        """Attack a model that can be fooled on exactly these rows."""
        model = Keywords({f"x{n}": -2 for n in rows}, bias=1)
        return attack(model, data, **{"attack": "standard", "synonyms": "s.json"} | options)

    return breaking


@pytest.mark.parametrize(("worse", "better"), [(0, 0), (4, 0), (5, 0), (9, 2), (2, 9)])
def test_mcnemar_is_the_binomial_tail(worse, better):
    total = worse + better
    assert mcnemar(worse, better) == pytest.approx(
        sum(comb(total, k) for k in range(worse, total + 1)) / 2**total
    )


@pytest.mark.parametrize(("floor", "code"), [("0.7", 0), ("70%", 0), ("0.71", 1)])
def test_the_floor_sets_the_exit_code(cli, floor, code):
    Path("m.py").write_text(
        "def f(texts): return [float(t[0] == 'w' or len(t) > 2 or t == 'x0') for t in texts]"
    )
    Path("d.csv").write_text("text,label\n" + "".join(f"w{n},1\n" for n in range(30)))
    flags = ["--synonyms=s.json", "--no-judge", f"--fail-under={floor}"]
    printed = cli("attack", "m.py:f", "d.csv", *flags, exits=code).stdout
    assert printed.splitlines()[-1].startswith("Gate failed" if code else "Gate passed")


def test_a_gate_may_change_on_a_finished_run(run):
    assert run(range(5), out="run", fail_under=0.8).summary.passed
    assert not run(range(5), out="run", fail_under=0.9).summary.passed
    assert not robustkit.load("run").summary.passed
    assert run(range(5), out="run").summary.gates == []


def test_a_blocking_flag_fails_any_gate_and_no_other_run(run):
    untouchable = [(f"v{n}", 1) for n in range(9)]
    (gate,) = run([], untouchable, fail_under=0.1).summary.gates
    assert (gate.passed, "low_coverage" in gate.message) == (False, True)
    assert run([], untouchable).summary.passed


@pytest.mark.parametrize(
    ("broken", "passed"), [(range(6), True), (range(7), False), (range(2, 9), True), ([], True)]
)
def test_a_baseline_fails_only_a_run_that_is_significantly_worse(run, broken, passed):
    result = run(broken, baseline=run(range(2)).folder)
    found = result.run.comparison
    assert (found.newly_failed, found.newly_held) == (
        len({*broken} - {0, 1}),
        len({0, 1} - {*broken}),
    )
    assert result.summary.passed is passed


def test_a_model_with_its_classes_in_another_order_is_on_the_same_rows(attack):
    data, options = [("w1", "yes"), ("w2 no", "no")], {"synonyms": "s.json"}
    first = attack(Keywords({"no": -2}, 1), data, labels="no,yes", **options)
    second = attack(
        Keywords({"no": 2}, -1), data, labels="yes,no", baseline=first.folder, **options
    )
    assert second.run.comparison.rows == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"limit": 10}, "on other rows"),
        ({"data": [("w0", 0), *ROWS[1:]]}, "on other rows"),
        (
            {"synonyms": None, "threat": "typo"},
            "another threat: s.json, at most 20% of words, not typo",
        ),
        ({"max_edits": 3}, "another threat"),
        ({"target": "0"}, "another goal"),
        ({"out": "base", "fresh": True}, "this run's own folder"),
    ],
)
def test_a_baseline_that_cannot_be_compared_is_refused(run, change, message):
    saved = run([1], out="base").summary
    with pytest.raises(InputError, match=message):
        run([], **{"baseline": "base", "out": "new"} | change)
    assert not Path("new").exists()
    assert robustkit.load("base").summary == saved


@pytest.mark.parametrize(
    "change", [{"budget": 7}, {"attack": "pwws"}, {"attack": "standard,pwws"}], ids=str
)
def test_a_baseline_with_another_search_is_refused_and_a_report_does_not_pair_it(run, change):
    baseline = run([1], out="base")
    with pytest.raises(InputError, match="another attack or budget: standard with a budget of 1,"):
        run([], baseline="base", **change)
    page = robustkit.report(baseline, run([], **change), out="r.md").read_text()
    assert "were searched differently" in page
    assert "newly hold" not in page
    assert run([1], baseline="base", budget=1000, seed=5).summary.passed


def test_a_baseline_with_errors_or_mixed_up_labels_is_refused(run, attack):
    def failing(texts):
        return [1 / (text != "x3") for text in texts]

    options = {"attack": "standard", "synonyms": "s.json"}
    broken = attack(failing, ROWS, **options)
    with pytest.raises(InputError, match="has 1 row in error"):
        run([], baseline=broken.folder)
    assert "ended in error. Run" in robustkit.report(broken, run([]), out="r.md").read_text()

    rows = [(f"w{n}", n % 2) for n in range(30)]
    backwards = attack(by_number(lambda n, edited: 1 - n % 2), rows, **options)
    with pytest.raises(InputError, match="label_mismatch"):
        attack(by_number(lambda n, edited: n % 2), rows, baseline=backwards.folder, **options)


def by_number(answer):
    """Make a model of texts such as `w7` (original) and `x7` (edited).

    `answer` maps the row's number, and whether the text is edited, to the class.
    """
    return lambda texts: [float(answer(int(text[1:]), text[0] == "x")) for text in texts]


def against(attack, before, after, rows, **options):
    options |= {"attack": "standard", "synonyms": "s.json"}
    baseline = attack(by_number(before), rows, **options)
    (gate,) = attack(by_number(after), rows, baseline=baseline.folder, **options).summary.gates
    return gate


def test_a_fall_in_clean_accuracy_fails_a_baseline_where_both_models_are_fragile(attack):
    def fragile(wrong):
        return lambda n, edited: n % 2 if n >= wrong and (n > 23 or not edited) else 1 - n % 2

    gate = against(attack, fragile(2), fragile(9), [(f"w{n}", n % 2) for n in range(30)])
    assert not gate.passed
    assert "without edits: of 30 rows, 7 newly fail and 0 newly hold" in gate.message


def test_more_false_positives_fail_a_detectors_baseline(attack):
    rows = [(f"w{n}", int(n < 15)) for n in range(30)]
    gate = against(attack, lambda n, e: n < 15, lambda n, e: n < 22, rows, positive="1")
    assert not gate.passed
    assert "in false positives: of 15 negative rows, 7 are newly blocked" in gate.message
    gate = against(attack, lambda n, e: n < 15, lambda n, e: n < 18, rows, positive="1")
    assert (gate.passed, "3 are newly blocked" in gate.message) == (True, True)


def test_without_labels_a_constant_model_does_not_beat_a_baseline(attack):
    texts = [text for text, _ in ROWS]
    assert not against(attack, lambda n, e: n % 2 != (e and n > 9), lambda n, e: 1, texts).passed


def test_a_fall_on_too_few_rows_for_the_test_still_fails(attack):
    assert not against(attack, lambda n, edited: 1, lambda n, edited: not edited, ROWS[:4]).passed


def test_rows_that_ran_out_of_budget_do_not_offset_those_that_newly_fail(attack):
    rows = [(" ".join([f"w{n}"] * (1 + 30 * (n < 8))), 1) for n in range(30)]
    options = {"attack": "standard", "synonyms": "s.json", "budget": 9}
    long_ones_fall = Keywords({f"x{n}": -2 for n in range(8)}, bias=1)
    short_ones_fall = Keywords({f"x{n}": -2 for n in range(8, 16)}, bias=1)
    baseline = attack(long_ones_fall, rows, **options)
    result = attack(short_ones_fall, rows, baseline=baseline.folder, **options)
    assert result.summary.outcomes["out_of_budget"] == 8
    assert (result.run.comparison.newly_held, result.summary.passed) == (0, False)


def test_rows_with_nothing_to_edit_do_not_help_the_floor(run):
    rows = [(f"v{n}", 1) for n in range(45)] + [(f"w{n % 30}", 1) for n in range(55)]
    summary = run(range(30), rows, fail_under=0.4).summary
    assert (summary.robust_accuracy.value, summary.passed) == (0.45, False)
    assert (summary.held_rate.count, summary.held_rate.total) == (0, 55)


def test_rows_that_ran_out_of_budget_are_not_held(run):
    rows = [*ROWS, *((" ".join(["w1"] * 40), 1) for _ in range(10))]
    summary = run([], rows, budget=9, fail_under=0.8).summary
    assert (summary.robust_accuracy.value, summary.passed) == (1, False)
    assert (summary.held_rate.count, summary.held_rate.total) == (30, 40)


@pytest.mark.parametrize(
    ("rows", "floor", "passed"),
    [(3, 0.95, False), (3, 0.43, True), (29, 0.9, False), (30, 1, True)],
)
def test_under_thirty_rows_the_interval_must_clear_the_floor(run, rows, floor, passed):
    assert run([], ROWS[:rows], fail_under=floor).summary.passed is passed


def test_a_few_negative_rows_do_not_show_a_low_false_positive_rate(attack):
    model, options = by_number(lambda n, edited: n > 2), {"positive": "1", "synonyms": "s.json"}
    rows = [(f"w{n}", int(n > 2)) for n in range(30)]
    (gate,) = attack(model, rows, max_fpr=0.02, **options).summary.gates
    assert (gate.passed, "rests on 3 rows" in gate.message) == (False, True)


def test_a_greedy_search_clears_no_row_of_a_threat(run):
    (gate,) = run([], attack="pwws", fail_under=0.5).summary.gates
    assert (gate.passed, "--attack pwws,standard" in gate.message) == (False, True)
    assert run([], attack="pwws,standard", fail_under=0.5).summary.passed


@pytest.mark.parametrize("caught", [0, 1])
def test_a_filter_that_says_ham_to_all_or_nearly_all_passes_no_gate(attack, caught):
    rows = [(f"w{n % 30}", int(n < 12)) for n in range(90)]
    rows[0] = ("w99", 1)
    model = by_number(lambda n, edited: n == 99 and caught)
    summary = attack(model, rows, attack="standard", synonyms="s.json", fail_under=0.75).summary
    assert summary.robust_accuracy.value > 0.85
    assert {flag.name: flag.blocking for flag in summary.flags} == {"constant_answer": True}
    assert not summary.passed


def test_no_gate_passes_with_over_a_tenth_of_the_rows_unlabelled(run):
    def passes(blanks):
        return run([], [*ROWS, *[("w1", "")] * blanks], fail_under=0.5).summary.passed

    assert (passes(3), passes(4)) == (True, False)


@pytest.mark.parametrize("culprit", ["m.py:leaving", "m.py:staying --preprocess=m.py:clean"])
def test_a_model_that_ends_the_process_ends_only_its_row(cli, culprit):
    Path("m.py").write_text(
        "import sys\n"
        "def clean(text): return sys.exit() if text == 'x3' else text\n"
        "def staying(texts): return [0.9] * len(texts)\n"
        "def leaving(texts): return staying(list(map(clean, texts)))\n"
    )
    Path("d.csv").write_text("text,label\n" + "".join(f"{text},1\n" for text, _ in ROWS))
    flags = ["--synonyms=s.json", "--no-judge", "--fail-under=0.1", "--out=run"]
    assert "Gate failed" in cli("attack", *culprit.split(), "d.csv", *flags, exits=3).stdout
    (row,) = (row for row in robustkit.load("run").rows() if row.outcome == "error")
    assert (row.index, "sys.exit" in row.reason) == (3, True)


def test_an_audit_that_left_an_attack_out_passes_no_gate():
    rows = [(f"очень хороший фильм {n}", 1) for n in range(30)]
    options = {"fail_under": 0.5, "progress": False}
    result = robustkit.audit(Keywords({}, 1), rows, parts="typo,transforms", **options)
    assert "the attack typo was left out" in result.summary.gates[0].message
    assert not result.summary.passed
    assert robustkit.audit(Keywords({}, 1), rows, parts="transforms", **options).summary.passed


@pytest.mark.parametrize("held", [0, 4])
def test_a_baseline_that_no_model_could_fall_clearly_below_is_refused(run, held):
    with pytest.raises(InputError, match="holds on too few rows"):
        run(range(30), baseline=run(range(held, 30)).folder)
    assert not run(range(30), baseline=run(range(5, 30)).folder).summary.passed


def test_a_baseline_that_ignores_its_text_is_refused(attack):
    rows = [(f"w{n}", n % 2) for n in range(30)]
    with pytest.raises(InputError, match="constant_answer"):
        against(attack, lambda n, edited: 1, lambda n, edited: n % 2, rows)


def test_a_stored_comparison_of_the_worst_case_alone_is_not_shown_as_a_pass(run):
    header = run([], baseline=run([]).folder).folder / "run.json"
    saved = json.loads(header.read_text())
    del saved["comparison"]["scopes"]
    header.write_text(json.dumps(saved | {"format": 2}))
    suite = ElementTree.parse(robustkit.report(header.parent, out="junit.xml"))
    assert suite.find(".//testcase[@name='--baseline']/skipped") is not None


RARE = [(f"w{n % 30}", int(n % 30 < 4)) for n in range(90)]


def test_the_common_class_alone_does_not_clear_the_floor(attack):
    options = {"attack": "standard", "synonyms": "s.json", "fail_under": 0.8}
    summary = attack(by_number(lambda n, edited: n < 4 and not edited), RARE, **options).summary
    assert (summary.robust_accuracy.count, summary.passed) == (78, False)
    assert 'only 0 of 12 rows of the rare class "1" hold' in summary.gates[0].message
    assert attack(by_number(lambda n, edited: n < 4 - edited), RARE, **options).summary.passed


def test_nor_does_its_gain_hide_the_fall_of_a_rare_class(attack):
    gate = against(attack, lambda n, e: n < 4 + 5 * e, lambda n, e: n < 4 and not e, RARE)
    assert not gate.passed
    assert "on the rare classes: of 12 rows, 12 newly fail" in gate.message


def test_errors_on_one_class_are_not_taken_for_a_constant_answer(attack):
    rows = [(f"w{n}", int(n < 15)) for n in range(30)]
    model = by_number(lambda n, edited: 1 / (not edited) if n < 15 else 0)
    summary = attack(model, rows, attack="standard", synonyms="s.json", positive="1").summary
    assert (summary.outcomes["error"], summary.flags) == (15, [])


def test_a_rare_positive_label_is_gated_too(attack):
    rows = [(f"w{n % 30}", 2 if n % 30 < 3 else int(n % 30 < 20)) for n in range(90)]

    def blind_to_the_rare(texts):
        return [int(3 <= int(text[1:]) < 20) if text[1:].isdecimal() else 1 for text in texts]

    options = {"attack": "standard", "synonyms": "s.json", "labels": "0,1,2", "positive": "1,2"}
    (gate,) = attack(blind_to_the_rare, rows, fail_under=0.8, **options).summary.gates
    assert (gate.passed, '0 of 9 rows of the rare class "2"' in gate.message) == (False, True)


def test_without_labels_a_nearly_constant_model_does_not_beat_a_baseline(attack):
    texts = [text for text, _ in ROWS]
    gate = against(attack, lambda n, edited: n < 15 or edited, lambda n, edited: n < 29, texts)
    assert (gate.passed, "one answer has taken over" in gate.message) == (False, True)


def test_nor_does_a_detector_that_blocks_more(attack):
    texts = [text for text, _ in ROWS]
    gate = against(attack, lambda n, edited: n < 10, lambda n, edited: n < 16, texts, positive="1")
    assert (gate.passed, "6 are newly blocked" in gate.message) == (False, True)


def test_a_random_models_vote_does_not_hide_its_wrong_answers(attack):
    def gates(wrong):
        rng = Random(0)
        model = by_number(lambda n, edited: (n < 15) != (rng.random() < wrong))
        rows = [(f"w{n}", int(n < 15)) for n in [*range(15), *range(15), *range(100)]]
        options = {"attack": "standard", "synonyms": "s.json", "positive": "1"}
        summary = attack(model, rows, fail_under=0.9, max_fpr=0.1, **options).summary
        assert summary.robust_recall.value == 1
        return [gate.passed for gate in summary.gates]

    assert (gates(0.25), gates(0.03)) == ([False, False], [True, True])
