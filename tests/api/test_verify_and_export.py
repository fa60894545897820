import csv
import json
from pathlib import Path

import pytest

import robustkit
from robustkit import InputError
from robustkit.data.dataset import load_dataset
from tests.toys import LIGHT, SENTENCES, Keywords, recipe, save, tiny

AWKWARD = ['good, "quoted"\r\n[[brackets]]\u2028', "=SUM(A1) good", " @good", "good é"]


@pytest.fixture
def result(attack):
    data = [(text, "yes") for text in [*AWKWARD, "great"]]
    model = Keywords({"good": 1, "great": 1})
    return attack(model, data, attack=recipe({"good": ["ok"]}), labels="no,yes")


def test_successes_replay_from_another_directory(cli, monkeypatch):
    save(tiny(), "model")
    result = robustkit.attack("model", SENTENCES, out="run", attack="deepwordbug", progress=False)
    count = result.summary.success_rate.count
    monkeypatch.chdir("run")
    assert count > 0
    assert f"Replayed {count} of {count} saved successes" in cli("verify", ".").stdout

    save(tiny(seed=1), "../model")
    assert "not those that the run attacked" in cli("verify", ".", exits=1).stdout


def test_a_record_that_was_tampered_with_fails(cli, victim_file):
    cli("attack", victim_file, "--text", "good film", "--out", "run", *LIGHT)
    line = json.loads(Path("run/results.jsonl").read_text())
    Path("run/results.jsonl").write_text(json.dumps(line | {"adversarial": ["other"]}) + "\n")
    assert "edits do not give the saved text" in cli("verify", "run", exits=1).stdout


def test_a_function_that_changed_fails_the_replay(result):
    assert robustkit.verify(result, Keywords({"good": 1})).passed
    found = robustkit.verify(result, Keywords({"good": 1, "ok": 1}))
    assert (found.passed, [each.index for each in found.mismatches]) == (False, [0, 1, 2, 3])
    with pytest.raises(InputError, match="cannot be loaded again"):
        robustkit.verify(result)


def test_transfer_counts_the_rows_that_the_other_model_gets_right(result):
    def other(texts):
        return ["no" if "SUM" in text or text == " @ok" else "Yes" for text in texts]

    found = robustkit.verify(result, other)
    assert (found.mode, found.rate.count, found.rate.total) == ("transfer", 1, 3)
    assert found.passed


def test_transfer_matches_classes_by_name(result):
    def backwards(texts):
        return [row[::-1] for row in Keywords({"good": 1})(texts)]

    assert robustkit.verify(result, backwards, labels="YES,NO").rate.value == 1
    with pytest.raises(InputError, match="--labels"):
        robustkit.verify(result, backwards, labels="spam,ham")


def test_json_lines_are_exact_and_read_back_as_data(result):
    assert robustkit.export(result.folder, "out/examples.jsonl") == 4
    rows = load_dataset("out/examples.jsonl").rows
    assert [(r.fields, r.label) for r in rows] == [
        ((text.replace("good", "ok"),), "yes") for text in AWKWARD
    ]


def test_csv_holds_no_formula(result):
    robustkit.export(result, "examples.csv")
    with Path("examples.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["original"] for row in rows] == [AWKWARD[0], "'=SUM(A1) good", "' @good", "good é"]
    assert json.loads(rows[0]["edits"])[0]["new"] == "ok"


def test_pairs_export_as_pairs(attack):
    result = attack(Keywords({"good": 1}), [("so", "good", 1)], attack=recipe({"good": ["ok"]}))
    robustkit.export(result, "pairs.csv")
    assert load_dataset("pairs.csv").rows[0].fields == ("so", "ok")


def test_export_never_overwrites_its_sources(cli, victim_file):
    Path("data.csv").write_text("text\ngood film\n")
    cli("attack", victim_file, "data.csv", "--out", "run", *LIGHT)
    for target in ("data.csv", "run/results.jsonl", "examples.xlsx"):
        assert target in cli("export", "run", "--out", target, exits=2).stderr
    assert Path("data.csv").read_text() == "text\ngood film\n"
