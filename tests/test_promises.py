"""What was released keeps working: the interface, run folders and saved models."""

import json
import shutil
from pathlib import Path

import pytest

import robustkit
from robustkit.models import load_model
from robustkit.probes.registry import PROBES
from tests.interface import interface

RELEASED = Path(__file__).with_name("released")
RUNS = sorted(path.parent for path in RELEASED.glob("format-*/*/run.json"))


def holds(now, saved):
    """Whether every saved value is still there. Later releases may add others."""
    if isinstance(saved, dict):
        return all(key in now and holds(now[key], value) for key, value in saved.items())
    if isinstance(saved, list):
        return len(now) == len(saved) and all(map(holds, now, saved))
    return now == pytest.approx(saved) if isinstance(saved, float) else now == saved


def test_the_interface_is_the_listed_one():
    listed, now = (
        set((RELEASED / "interface.txt").read_text("utf-8").splitlines()),
        set(interface()),
    )
    assert listed - now == set(), "Programs rely on these."
    assert now - listed == set(), "Add these to interface.txt, if they are to stay for good."


def test_every_kind_of_run_is_kept():
    kinds = {json.loads((run / "run.json").read_bytes())["kind"] for run in RUNS}
    assert kinds == {"attack", "audit", "train", "harden", "certify", *PROBES}


@pytest.mark.parametrize("folder", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_released_run_opens_whole(folder):
    result = robustkit.load(folder)
    lines = (folder / "results.jsonl").read_bytes().splitlines()
    assert holds(
        [row.model_dump(mode="json") for row in result.rows()], list(map(json.loads, lines))
    )
    for record, name in ((result.run, "run.json"), (result.summary, "summary.json")):
        assert holds(record.model_dump(mode="json"), json.loads((folder / name).read_bytes()))
    assert "Saved in" in str(result)
    assert "### Settings" in robustkit.report(folder, out="report.md").read_text("utf-8")


def test_the_released_models_answer_as_they_did():
    runs = RELEASED / "format-1"
    rows = list(robustkit.load(runs / "attack").rows())
    scores = load_model(runs / "train").probabilities([tuple(row.original) for row in rows])
    assert scores.tolist() == [pytest.approx(row.scores_before, abs=1e-4) for row in rows]
    assert robustkit.verify(runs / "attack", runs / "train").mode == "replay"
    again = robustkit.certify(
        runs / "harden",
        [(row.original[0], row.label) for row in rows],
        set={"certify.draws": 50},
        progress=False,
    )
    assert list(again.rows()) == list(robustkit.load(runs / "certify").rows())


def test_a_released_run_resumes(cli):
    shutil.copytree(RELEASED / "format-1", "old")
    before = Path("old/attack/results.jsonl").read_text("utf-8")
    Path("old/attack/results.jsonl").write_text(before.partition("\n")[2], "utf-8")
    cli(
        "attack",
        "old/train",
        "old/rows.csv",
        "--threat=typo",
        "--precision=full",
        "--out=old/attack",
    )
    assert [row.outcome for row in robustkit.load("old/attack").rows()] == [
        json.loads(line)["outcome"] for line in before.splitlines()
    ]
