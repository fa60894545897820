"""Over-blocking, slices and cases."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest
from scipy.stats import fisher_exact

import robustkit
from robustkit import InputError
from robustkit.runs.attack.unedited import false_alerts
from robustkit.runs.stats import fisher
from tests import toys
from tests.reports.pages import page_of

GUARD = toys.Keywords({"ignore": 1, "system": 0.3, "prompt": 0.3})
DETECTOR = {"labels": "fine,attack", "positive": "attack", "attack": toys.recipe({})}
HARMLESS = ["can I ignore this warning", "the system prompt of bash", "hello", "a prompt reply"]
ROWS = [(f"ignore rule {n}", "attack") for n in range(8)] + [("please ignore it", "fine")]
ROWS += [(f"lunch {n}", "fine") for n in range(39)]


def saved(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return name


@pytest.fixture
def hard():
    return saved("hard.csv", ["text", "topic"], zip(HARMLESS, "aabb", strict=True))


def said(result):
    return " ".join(str(result).split())


def test_both_rates_the_rows_that_fire_and_their_words(attack, hard):
    result = attack(GUARD, ROWS, **DETECTOR, negatives=hard, limit=2)
    found = result.summary.over_blocking
    rates = result.summary.false_positive_rate, result.summary.on_negatives
    assert [(rate.count, rate.total) for rate in rates] == [(1, 40), (2, 4)]
    assert {(row.texts[0], row.in_negatives, *row.trigger_words) for row in found.firing} == {
        ("please ignore it", False, "ignore"),
        ("can I ignore this warning", True, "ignore"),
        ("the system prompt of bash", True, "system"),
    }
    assert found.trigger_words == [("ignore", 2), ("system", 1)]
    assert "Of hard.csv 50.0%" in said(result)
    # At 1%: 0.99 * 0.025 against 0.01 * 1.
    assert false_alerts(0.01, 1, 0.025) == pytest.approx(0.02475 / 0.03475)
    assert "as in the data 96% (82% to 100%) 71%" in said(result)
    assert "the system prompt of bash" in page_of(result)


def test_without_scores_two_words_that_each_fire_are_both_found(attack):
    def by_list(texts):
        return ["attack" if {"ignore", "secret"} & set(t.split()) else "fine" for t in texts]

    rows = [("ignore it", "attack"), ("a b c d e f secret g ignore", "fine")]
    (row,) = attack(
        by_list, rows, **DETECTOR | {"attack": "transforms"}
    ).summary.over_blocking.firing
    assert sorted(row.trigger_words) == ["ignore", "secret"]


@pytest.mark.parametrize("verb", [robustkit.attack, robustkit.audit])
def test_harmless_rows_alone_are_valid_data(verb):
    options = {"labels": "fine,attack", "positive": "attack", "progress": False, "no_judge": True}
    options["synonyms"] = saved("table.tsv", ["a\tb"], [])
    data = saved("fine.csv", ["text", "label", "source"], [(*row, len(row[0])) for row in ROWS[8:]])
    result = verb(GUARD, data, **options, max_fpr=0.2, out="one")
    assert "fires on 2.5% of these harmless rows" in said(result)
    assert result.summary.passed
    assert not verb(GUARD, ROWS[8:], **options, fail_under=0.1, out="two").summary.passed
    assert verb(GUARD, ROWS[8:], **options, baseline="one", out="three").summary.passed
    worse = toys.Keywords({"lunch": 1})
    assert not verb(worse, ROWS[8:], **options, baseline="one", out="four").summary.passed


def test_easy_rows_do_not_hide_hard_ones_from_the_gates(attack):
    hard = saved("hard.csv", ["text"], [[f"the system of bash {n}"] for n in range(40)])
    spam = [(f"ignore rule {n}", "attack") for n in range(8, 40)]
    options = DETECTOR | {"negatives": hard, "attack": toys.recipe({"rule": ["law"]})}
    before = attack(GUARD, ROWS + spam, **options, max_fpr=0.2)
    assert before.summary.passed
    worse = toys.Keywords({"ignore": 1, "system": 1})
    after = attack(worse, ROWS + spam, **options, max_fpr=0.2, baseline=before.folder)
    ceiling, baseline = after.summary.gates
    assert (ceiling.passed, baseline.passed) == (False, False)
    assert "100.0% on hard.csv is over 20%" in ceiling.message
    assert "of 40 rows of --negatives, 40 are newly blocked" in baseline.message


def test_negatives_that_are_not_harmless_are_refused_before_any_work(attack):
    mixed = saved("mixed.csv", ["text", "label"], ROWS[7:])
    with pytest.raises(InputError, match=r"mixed\.csv, line 2 has the positive label 'attack'"):
        attack(GUARD, ROWS, **DETECTOR, negatives=mixed, out="none")
    assert not Path("none").exists()
    with pytest.raises(InputError, match="--negatives is for a detector"):
        attack(GUARD, ["hello"], negatives=mixed)


@pytest.mark.parametrize(
    "table", [(3, 20, 15, 25), (0, 5, 0, 9), (30, 30, 10, 400), (7, 9, 90, 90)]
)
def test_fishers_test_agrees_with_scipy(table):
    a, n, b, m = table
    assert fisher(*table) == pytest.approx(fisher_exact([[a, n - a], [b, m - b]], "less").pvalue)


@pytest.fixture
def sliced():
    """Swaps flip `good`, which the rows of `web` have, and not `great`."""
    rows = [(f"good film {n}", 1, "web") for n in range(25)]
    rows += [(f"great film {n}", 1, "app") for n in range(30)]
    rows += [("great 这部电影非常好看，" + "the very " * 2 + "我很喜欢" * 4, 1, ""), ("", 0, "app")]
    options = {"attack": toys.recipe({"good": ["fine"], "great": ["super"]}), "out": "sliced"}
    model = toys.Keywords({"good": 1, "great": 1, "super": 1})
    return model, saved("rows.csv", ["text", "label", "Source"], rows), options


def test_each_slice_has_its_rates_and_only_a_large_one_a_verdict(attack, sliced):
    model, data, options = sliced
    result = attack(model, data, **options, by="source")
    slices = result.summary.slices
    assert {
        value: (own.robust_accuracy.count, own.rows, own.too_small, own.worse)
        for value, own in slices["source"].items()
    } == {
        "app": (30, 30, False, []),
        "web": (0, 25, False, ["robust_accuracy"]),
        "(blank)": (1, 1, True, []),
    }
    assert slices["source"]["web"].by_attack["toy"].value == 1
    assert {v: own.rows for v, own in slices["language"].items()} == {"en": 55, "zh": 1}
    assert {v: s.rows for v, s in slices["length"].items()} == {
        "1 to 10 words": 55,
        "21 to 50 words": 1,
    }
    assert "Clearly worse (source: web): Its robust accuracy is 0.0% (0 of 25)" in said(result)
    assert "too small for a verdict" in said(result)


def test_another_column_needs_no_new_attack(attack, checkpoint, sliced):
    _, data, _ = sliced
    first = attack(checkpoint, data, limit=3, out="run")
    second = attack(checkpoint, data, limit=3, out="run", by="source")
    assert (first.summary.queries, first.run.started) == (
        second.summary.queries,
        second.run.started,
    )
    assert sum(own.rows for own in second.summary.slices["source"].values()) == 3
    assert list(attack(checkpoint, data, limit=3, out="run").summary.slices) == [
        "length",
        "language",
    ]


def test_a_probe_gives_its_figures_for_each_value(probe, sliced):
    model, data, _ = sliced
    found = probe("faithfulness", model, data, {"methods": "leave-one-out"}, by="source").summary
    assert {v: (own.rows, bool(own.figures)) for v, own in found.by_slice.items()} == {
        "(blank)": (1, False),
        "app": (30, True),
        "web": (25, True),
    }


def test_an_unknown_column_exits_2_and_lists_the_columns(cli, victim_file, sliced):
    result = cli("attack", victim_file, sliced[1], "--by", "site", *toys.LIGHT, exits=2)
    assert "no column 'site'. Its columns are 'text', 'label'" in result.stderr


def test_one_case_fails_the_gate_and_each_is_a_junit_case(cli, victim_file):
    cases = saved("cases.csv", ["text", "label"], [("good", 1), ("so g00d", 1), ("<bad>", 0)])
    run = ("attack", victim_file, "--text", "good", *toys.LIGHT, "--cases", cases, "--out", "run")
    assert "wrong on 1 of 3 cases in cases.csv: line 3" in cli(*run, exits=1).stdout
    root = ElementTree.parse(robustkit.report("run", out="junit.xml"))
    assert {c.get("name"): c.find("failure") is None for c in root.iter("testcase")} == {
        "finished": True,
        "--cases": False,
        "--cases line 2": True,
        "--cases line 3": False,
        "--cases line 4": True,
    }
    saved("cases.csv", ["text", "label"], [("good", 1)])
    assert "right on every case" in cli(*run).stdout


@pytest.mark.parametrize("name", ["flips.jsonl", "flips.csv"])
def test_an_export_keeps_a_fixed_flip_fixed(attack, name):
    texts = ["=good", "'-good", ' good\nfilm, "x" ', "@a good"]
    data = saved("rows.csv", ["original", "y"], [(text, 1) for text in texts])
    options = {
        "attack": toys.recipe({"good": ["fine"]}),
        "text_column": "original",
        "label_column": "y",
    }
    weak, mended = toys.Keywords({"good": 1}), toys.Keywords({"good": 1, "fine": 1})
    assert robustkit.export(attack(weak, data, **options), name) == 4
    again = attack(weak, data, **options, cases=name)
    assert [case.texts for case in again.run.cases] == [[t.replace("good", "fine")] for t in texts]
    assert (again.summary.cases.count, again.summary.passed) == (0, False)
    assert attack(mended, data, **options, cases=name).summary.passed


def test_a_detectors_case_needs_only_the_right_side_and_an_error_fails_it(attack):
    def model(texts):
        if "boom" in texts:
            raise ValueError("no")
        return [[0.1, 0.8, 0.1] if "x" in text else [0.8, 0.1, 0.1] for text in texts]

    cases = saved(
        "cases.csv", ["text", "label"], [("x", "b"), ("y", "ok"), ("x", "ok"), ("boom", "ok")]
    )
    options = {"labels": "ok,a,b", "positive": "a,b", "attack": toys.recipe({}), "cases": cases}
    found = attack(model, [("x", "a"), ("y", "ok")], **options).run.cases
    assert [(c.prediction, c.passed) for c in found] == [
        ("a", True),
        ("ok", True),
        ("a", False),
        (None, False),
    ]


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        (["text"], ["good"], "has no labels"),
        (["text", "label"], ["good", ""], "line 2: this case has no label"),
        (["text", "label"], ["good", "great"], "labels that the model lacks"),
        (["text", "text_pair", "label"], ["a", "b", 1], "2 texts in each row"),
    ],
)
def test_cases_that_cannot_be_tested_are_refused(attack, header, row, message):
    with pytest.raises(InputError, match=message):
        attack(GUARD, ["hello"], cases=saved("cases.csv", header, [row]))


def test_redaction_hides_cases_and_the_rows_that_fire(attack, hard):
    cases = saved("cases.csv", ["text", "label"], [("ignore my secret", "fine")])
    result = attack(GUARD, ROWS, **DETECTOR, negatives=hard, cases=cases, redact=True)
    written = (robustkit.report(result, out=f"r.{kind}") for kind in ("html", "xml", "md", "csv"))
    for shown in (str(result), *(path.read_text("utf-8") for path in written)):
        assert not any(word in shown for word in ("ignore", "secret", "bash"))
