import json
from math import comb
from pathlib import Path

import pytest

import robustkit
from robustkit import InputError
from robustkit.runs.stats import mcnemar
from tests.toys import Keywords

ROWS = [(f"w{n}", 1) for n in range(20)]


@pytest.fixture(autouse=True)
def _synonyms():
    Path("s.json").write_text(json.dumps({f"w{n}": [f"x{n}"] for n in range(20)}))


@pytest.fixture
def run(attack):
    def breaking(rows, data=ROWS, **options):
        """A run on a model that falls on just these rows."""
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
    Path("m.py").write_text("def f(texts): return [float(t not in 'x1 x2 x3') for t in texts]")
    Path("d.csv").write_text("text,label\n" + "".join(f"w{n},1\n" for n in range(10)))
    flags = ["--synonyms=s.json", "--no-judge", f"--fail-under={floor}"]
    printed = cli("attack", "m.py:f", "d.csv", *flags, exits=code).stdout
    assert printed.splitlines()[-1].startswith("Gate failed" if code else "Gate passed")


def test_a_gate_may_change_on_a_finished_run(run):
    assert run(range(5), out="run", fail_under=0.7).summary.passed
    assert not run(range(5), out="run", fail_under=0.8).summary.passed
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
    data, options = [("w1", "yes"), ("w2", "no")], {"synonyms": "s.json"}
    first = attack(Keywords({}, 1), data, labels="no,yes", **options)
    second = attack(Keywords({}, -1), data, labels="yes,no", baseline=first.folder, **options)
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
