"""The commands that a report suggests."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import robustkit
from robustkit.attacks import Threat
from tests import toys
from tests.reports.pages import commands_of, page_of
from tests.serving import mocks

SWAPS = toys.recipe({"good": ["okay"]})
MAIL = [f"claim your prize number {n} today,spam\nlunch at {n} as usual,ham\n" for n in range(24)]


@pytest.fixture
def mail():
    Path("filter.py").write_text(
        "def predict(texts):\n"
        "    starts = (' '.join(text.split()[:80]) for text in texts)\n"
        "    return [0.9 if 'prize' in s.lower() else 0.1 + len(s) / 4e3 for s in starts]\n"
    )
    Path("test.csv").write_text("text,label\n" + "".join(MAIL[:8]))
    Path("train.csv").write_text("text,label\n" + "".join(MAIL[8:]))
    return {"labels": "ham,spam", "positive": "spam"}


def test_a_blocking_flag_is_cleared_before_anything_else(attack):
    swapped = [("good", 0), ("dull", 1)] * 10
    step, _ = commands_of(attack(toys.Keywords({"good": 1}), swapped, attack=SWAPS))
    assert "labels=['1', '0']" in step


def test_typos_call_for_the_repair_and_then_for_hardening(attack, checkpoint):
    Path("test.csv").write_text("text,label\n" + "".join(f"{t},{y}\n" for t, y in toys.reviews(20)))
    steps = commands_of(attack(checkpoint, "test.csv", attack="standard", threat="typo", out="a"))
    assert "--preprocess repair --out a-repaired" in steps[0]
    assert steps[1] == f"robustkit harden {checkpoint} TRAIN --threat typo --out a-hardened"
    assert steps[2].startswith("robustkit attack a-hardened test.csv")
    assert "--preprocess a-hardened/repair.py:repair" in steps[2]
    assert "--baseline a-after" in steps[4]
    assert not any("--dev" in step for step in steps)


def test_word_swaps_call_for_training(attack, checkpoint):
    Path("table.json").write_text('{"good": ["bad", "dull"], "bad": ["good"], "film": ["cast"]}')
    result = attack(checkpoint, toys.reviews(40), attack="standard", synonyms="table.json")
    assert result.summary.success_rate.count
    assert commands_of(result)[0].startswith(f"robustkit harden {checkpoint} TRAIN --synonyms")
    assert "calls for a repair" not in page_of(result)


def test_a_function_is_trained_by_its_owner_on_flips_of_the_training_data(attack):
    Path("table.json").write_text('{"good": ["okay"]}')
    steps = commands_of(attack(toys.Keywords({"good": 1}), [("good", 1)], synonyms="table.json"))
    assert steps[0].startswith("robustkit attack MODEL TRAIN")
    assert steps[1] == "robustkit export runs/training --out examples.jsonl"


@pytest.mark.parametrize(
    "objects",
    [
        {"attack": SWAPS},
        {"attack": replace(SWAPS, name="pwws")},
        {"attack": "standard", "threat": Threat("mine", SWAPS.space)},
        {"attack": "deepwordbug", "preprocess": str.lower},
    ],
    ids=["recipe", "built-in name", "threat", "function"],
)
def test_the_steps_after_a_run_with_objects_are_calls_that_run(attack, objects):
    model, rows = toys.Keywords({"good": 1}), [("good", 1)]
    given = {name.upper(): value for name, value in objects.items()}
    given |= {"robustkit": robustkit, "MODEL": model, "DATA": rows, "TRAIN": rows}
    result = attack(model, rows, **objects)
    *_, reproduced = [eval(line, given) for line in commands_of(result)]
    assert reproduced.run.fingerprints.edit_set == result.run.fingerprints.edit_set
    assert Path("examples.jsonl").read_text().count("\n") == 1


def test_a_bypass_calls_for_a_shield_though_no_row_flips(cli, attack, mail):
    options = {"attack": "transforms", "set": {"transforms.kinds": "case"}, "out": "a"}
    result = attack("filter.py:predict", "test.csv", **mail | options)
    assert "but long padding gets texts past it" in page_of(result)
    for step in commands_of(result)[:2]:
        cli(*shlex.split(step.replace("TRAIN", "train.csv"))[1:])
    assert not robustkit.load("a-after").run.has_bypass


def test_no_gate_is_suggested_against_a_baseline_that_would_be_refused(attack):
    Path("repair.py").write_text("def repair(text): return text")
    options = {"attack": "deepwordbug", "preprocess": "repair.py:repair"}
    result = attack(toys.Keywords({"good": 1}), [("good", 1)], **options)
    assert not any("--baseline" in line for line in commands_of(result))


def test_truncation_behind_a_users_own_cleaning_calls_for_windows(attack, mail):
    Path("clean.py").write_text("def clean(text): return text")
    options = {"attack": "transforms", "set": {"transforms.kinds": "overflow"}}
    options["preprocess"] = "clean.py:clean"
    result = attack("filter.py:predict", "test.csv", **mail | options)
    assert "Long padding hides 8 rows" in page_of(result)
    assert "--windows" in commands_of(result)[0]
    assert "--preprocess clean.py:clean" in commands_of(result)[0]


@pytest.mark.checkpoint
@pytest.mark.slow
def test_the_suggested_commands_close_the_loop(cli, mail):
    options = {"parts": "typo,transforms,repair", "set": {"transforms.kinds": "overflow,homoglyph"}}
    found = robustkit.audit(
        "filter.py:predict", "test.csv", out="a", progress=False, **mail | options
    )
    assert found.summary.robust_recall.value == 0
    steps = commands_of(found)[:4]
    assert [step.split()[1] for step in steps] == ["harden", "audit", "report", "audit"]
    said = [cli(*shlex.split(step.replace("TRAIN", "train.csv"))[1:]).stdout for step in steps]
    assert robustkit.load("a-after").summary.by_kind["overflow"].count == 0
    assert "robustkit report EARLIER a-after" in said[1]
    assert "--baseline a-after" in said[1]
    assert "robustkit harden" not in said[1]
    assert "Gate passed" in said[-1]
    assert "Next:" not in said[-1]
    assert "prize" not in said[-1]


def test_a_servers_batch_size_carries_over_and_may_change_on_resuming(attack, mail):
    server = mocks.Endpoint().start()
    options = {"api": "huggingface", "positive": "spam", "threat": "typo"}
    result = attack(server.url, "test.csv", attack="standard", batch_size=64, **options)
    (hardening,) = (step for step in commands_of(result) if step.startswith("robustkit harden"))
    assert "--batch-size 64" in hardening
    options |= {
        "dev": "test.csv",
        "out": "repaired",
        "progress": False,
        "set": {"evaluation.budget": 2},
    }
    runs = [robustkit.harden(server.url, "train.csv", batch_size=n, **options) for n in (4, 64)]
    server.stop()
    assert "+0.0" not in str(runs[1])  # the budget ran out, which is not the same as no change
    assert "graded scores" not in str(runs[1])


def test_the_gate_of_a_run_in_its_default_folder_runs(cli, checkpoint):
    Path("test.csv").write_text("text\n" + "".join(f"{t}\n" for t, _ in toys.reviews(6)))
    Path("repair.py").write_text("def repair(text): return text[:1]")
    options = {"threat": "typo", "preprocess": "repair.py:repair", "progress": False}
    steps = commands_of(robustkit.attack(checkpoint, "test.csv", **options))
    assert "Not significantly worse" in cli(*shlex.split(steps[1])[1:], exits=(0, 1)).stdout


def test_a_flags_remedy_is_a_command_that_runs(cli, attack, mail):
    Path("numbers.csv").write_text("text,label\n" + "1,ham\n2,ham\n")
    untouched = attack("filter.py:predict", "numbers.csv", attack="transforms", labels="ham,spam")
    options = mail | {"attack": "standard", "threat": "typo", "budget": 2}
    baseline = attack("filter.py:predict", "test.csv", **options).folder
    starved = attack("filter.py:predict", "test.csv", baseline=baseline, **options)
    assert [each.summary.flags[0].blocking for each in (untouched, starved)] == [True, True]
    assert "--threat" not in commands_of(untouched)[0]
    cli(*shlex.split(commands_of(starved)[0])[1:])


def test_in_a_language_without_synonyms_hardening_gets_another_threat(attack):
    rows = [("ваш приз здесь", 1)]
    result = attack(toys.Keywords({"приз": 1}), rows, attack="transforms")
    (step,) = (line for line in commands_of(result) if line.startswith("robustkit harden"))
    assert "--threat unicode,evasion" in step
