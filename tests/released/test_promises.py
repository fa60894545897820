"""What was released keeps working: the interface, run folders and saved models."""

import importlib
import json
import pkgutil
import shutil
from collections import Counter
from pathlib import Path

import pytest

import robustkit
from robustkit.models import load_model
from robustkit.probes import PROBES
from robustkit.runs.attack.records import Skip
from robustkit.runs.base import FORMAT
from scripts import reference
from scripts.public_api import SECTIONS, is_importable
from tests.released.interface import interface

RELEASED = Path(__file__).parent
RUNS = sorted(path.parent for path in RELEASED.glob("format-*/**/run.json"))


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


def test_the_packages_export_only_what_the_manual_shows():
    packages = (m.name for m in pkgutil.iter_modules(robustkit.__path__, "robustkit.") if m.ispkg)
    exported = {
        f"{module.__name__}.{name}"
        for module in map(importlib.import_module, ["robustkit", *packages])
        for name in getattr(module, "__all__", ())
    }
    shown = {path for section in SECTIONS.values() for path in section if is_importable(path)}
    assert exported == shown | {"robustkit.__version__"}


def test_the_reference_is_up_to_date():
    """Rendering also fails on a promised name or argument that has no description."""
    assert reference.PAGE.read_text("utf-8") == reference.render(), "Run `make reference`."


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_every_kind_of_run_is_kept(number):
    headers = RELEASED.glob(f"format-{number}/*/run.json")
    kinds = {json.loads(header.read_bytes())["kind"] for header in headers}
    since_3 = {"shortcuts", "accuracy", "compare"}
    later = {1: {"plausibility", *since_3}, 2: since_3}.get(number, set())
    assert kinds == {"attack", "audit", "compare", "train", "harden", "certify", *PROBES} - later


@pytest.mark.parametrize("folder", RUNS, ids=lambda path: str(path.relative_to(RELEASED)))
def test_a_released_run_opens_whole(folder):
    result = robustkit.load(folder)
    lines = (folder / "results.jsonl").read_bytes().splitlines()
    assert holds(
        [row.model_dump(mode="json") for row in result.rows()], list(map(json.loads, lines))
    )
    for record, name in ((result.run, "run.json"), (result.summary, "summary.json")):
        assert holds(record.model_dump(mode="json"), json.loads((folder / name).read_bytes()))
    assert "Saved in" in str(result)
    assert "Method and settings" in robustkit.report(folder, out="report.html").read_text("utf-8")


@pytest.mark.parametrize(("number", "alpha"), [(1, 0.05), (2, 0.001), (3, 0.001)])
def test_the_released_models_answer_as_they_did(number, alpha):
    runs = RELEASED / f"format-{number}"
    rows = list(robustkit.load(runs / "attack").rows())
    scores = load_model(runs / "train").probabilities([tuple(row.original) for row in rows])
    assert scores.tolist() == [pytest.approx(row.scores_before, abs=1e-4) for row in rows]
    assert robustkit.verify(runs / "attack", runs / "train").mode == "replay"
    again = robustkit.certify(
        runs / "harden",
        [(row.original[0], row.label) for row in rows],
        set={"certify.draws": 50, "certify.alpha": alpha},
        progress=False,
    )
    assert list(again.rows()) == list(robustkit.load(runs / "certify").rows())


def test_the_command_of_a_format_1_run_measures_it_again_in_its_folder(cli):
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
    assert robustkit.load("old/attack").run.format == FORMAT


def test_an_unfinished_run_of_format_2_resumes_and_serves_as_a_baseline(cli):
    kept = robustkit.load(RELEASED / "format-2/attack")
    shutil.copytree(RELEASED / "format-2", "old")
    records = Path("old/attack/results.jsonl")
    records.write_bytes(b"".join(records.read_bytes().splitlines(keepends=True)[:2]))
    command = ["attack", "old/train", "old/rows.csv", "--threat=typo", "--precision=full"]
    done = cli(*command, "--out=old/attack", f"--baseline={kept.folder}")
    resumed = robustkit.load("old/attack")
    assert ("Resuming after 2" in done.stderr) == (resumed.run.versions == kept.run.versions)
    assert "Gate passed" in done.stdout
    assert [(row.outcome, row.edits, row.queries) for row in resumed.rows()] == [
        (row.outcome, row.edits, row.queries) for row in kept.rows()
    ]


def test_a_format_1_baseline_is_refused_since_its_threat_had_other_edits(cli):
    old = RELEASED / "format-1"
    command = ["attack", old / "train", old / "rows.csv", f"--baseline={old / 'attack'}"]
    said = " ".join(cli(*command, "--threat=typo", exits=2).stderr.split())
    assert "from an earlier robustkit, which had other edits for typo" in said
    assert "Give --threat typo to compare" in cli(*command, "--threat=unicode", exits=2).stderr


def test_hardening_names_its_own_option_for_a_larger_budget():
    shown = " ".join(str(robustkit.load(RELEASED / "format-2/harden")).split())
    assert "Raise --set evaluation.budget" in shown


def test_a_gate_of_format_1_is_shown_as_judged_by_earlier_rules():
    result = robustkit.load(RELEASED / "format-1/detector")
    assert "Gate passed by earlier rules" in str(result)
    assert {"typo", "evasion", "transforms"} & set(result.run.untried) == {"typo", "evasion"}


def test_the_repair_that_format_2_saved_runs_as_it_did():
    runs = RELEASED / "format-2"
    shutil.copytree(runs / "harden", "old")
    model = load_model(runs / "train", preprocess="old/repair.py:repair")
    # The present repair leaves the model number.
    assert model.before([("a fr33 Galaxy A55",)]) == [("a free Galaxy Ass",)]


def test_the_rows_of_format_2_say_why_they_were_skipped():
    folder = RELEASED / "format-2/detector"
    result = robustkit.load(folder)
    saved = json.loads((folder / "summary.json").read_bytes())
    assert Counter(row.skip for row in result.rows())[Skip.NEGATIVE] == 6
    assert result.summary.false_positive_rate.total == saved["false_positive_rate"]["total"] == 6
    assert result.summary.headline == "robust_recall"


def test_a_reply_that_a_flag_of_format_2_quotes_is_redacted():
    shutil.copytree(RELEASED / "format-2/attack", "old")
    saved = json.loads(Path("old/summary.json").read_bytes())
    message = "1 reply was none of the labels, such as 'my secret' on row 3. That is no flip."
    saved["flags"] = [{"name": "non_labels", "message": message, "blocking": False}]
    Path("old/summary.json").write_text(json.dumps(saved))
    assert "my secret" in robustkit.report("old", out="open.md").read_text("utf-8")
    hidden = robustkit.report("old", out="hidden.md", redact=True).read_text("utf-8")
    assert "none of the labels" in hidden
    assert "my secret" not in hidden
