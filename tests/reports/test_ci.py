"""JUnit XML, and the manual's workflow."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import robustkit
from tests import toys
from tests.reports.pages import written

ROOT = Path(__file__).parents[2]
WORKFLOW = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text("utf-8"), re.S)[1]
LINTERS = ROOT / ".bench/actionlint/bin"
JUNIT_10 = {
    "testsuites": {"name", "time", "tests", "failures", "errors"},
    "testsuite": {"name", "time", "tests", "failures", "errors", "skipped", "timestamp"},
    "testcase": {"name", "time", "classname"},
    "property": {"name", "value"},
    **{tag: {"message", "type"} for tag in ("failure", "error", "skipped")},
    **{tag: set() for tag in ("properties", "system-out")},
}
"""Attributes that the schema of Jenkins' xUnit plugin, `junit-10.xsd`, allows on each element."""


def results(*runs):
    root = ElementTree.fromstring(written(*runs, to="junit.xml").encode())
    for element in (root, *root):
        assert int(element.get("tests")) == len(element.findall(".//testcase"))
        assert int(element.get("failures")) == len(element.findall(".//failure"))
        assert int(element.get("errors")) == len(element.findall(".//error"))
    for element in root.iter():
        assert element.attrib.keys() <= JUNIT_10[element.tag]
    return {case.get("name"): case[0].tag for case in root.iter("testcase")}


@pytest.mark.parametrize(
    ("body", "gate", "exits", "cases"),
    [
        ("'go' in t", ["--fail-under=0"], 0, {"--fail-under": "system-out"}),
        ("'good' in t", ["--fail-under=0.9"], 1, {"--fail-under": "failure"}),
        ("'good' in t", [], 0, {"gate": "skipped"}),
        ("1 // ('39' not in t) and 'good' in t", [], 3, {"finished": "error", "gate": "skipped"}),
    ],
)
def test_a_suite_is_red_exactly_when_its_command_failed(cli, body, gate, exits, cases):
    Path("m.py").write_text(f"def f(texts): return [0.9 if {body} else 0.1 for t in texts]")
    Path("rows.csv").write_text("text,label\n" + "".join(f"good {n},1\n" for n in range(40)))
    cli("attack", "m.py:f", "rows.csv", "--threat=typo", *gate, "--out=a", exits=exits)
    assert results("a") == {"finished": "system-out"} | cases


def test_an_unfinished_run_is_an_error_and_fails_its_gate(attack):
    rows, swaps = [("good", 1)] * 40, toys.recipe({"good": ["okay"]})
    run = attack(toys.Keywords({"good": 1}), rows, attack=swaps, fail_under=0).folder
    header = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(header | {"status": "running"}))
    (run / "summary.json").unlink()
    assert results(run) == {"finished": "error", "--fail-under": "failure"}


def test_users_text_stays_text_and_other_kinds_of_run_are_suites_too(attack, bilstm):
    root = ElementTree.fromstring(written(toys.hostile_run(attack), bilstm, to="r.xml").encode())
    assert [suite.get("name") for suite in root] == ["=1+1", bilstm]
    assert "</script>" in root.find(".//property[@name='model']").get("value")


@pytest.mark.slow
@pytest.mark.skipif(not LINTERS.exists(), reason="`make test-full` installs actionlint")
def test_actionlint_passes_the_workflow():
    Path("robustness.yml").write_text(WORKFLOW)
    command = [LINTERS / "actionlint", f"-shellcheck={LINTERS}/shellcheck", "robustness.yml"]
    found = subprocess.run(command, capture_output=True, text=True)
    assert (found.returncode, found.stdout) == (0, "")


@pytest.mark.slow
@pytest.mark.checkpoint
def test_the_workflow_fails_a_weak_model_and_shares_no_text():
    mail = [
        (f"{text} zanzibar", ["ham", "spam"][n % 2]) for n, (text, _) in enumerate(toys.reviews(8))
    ]
    Path("mail.csv").write_text("text,label\n" + "".join(f"{t},{y}\n" for t, y in mail))
    model = toys.tiny(id2label={0: "ham", 1: "spam"})
    options = {"positive": "spam", "threat": "typo", "epochs": 1, "progress": False}
    robustkit.harden(model, mail * 3, out="hardened", **options)
    steps = {s.get("name"): s.get("run") for s in yaml.safe_load(WORKFLOW)["jobs"]["gate"]["steps"]}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": "summary"}
    ran = [
        subprocess.run(["bash", "-ec", steps[name]], env=env, capture_output=True, text=True)
        for name in ("Attack", "Report")
    ]
    assert [each.returncode for each in ran] == [1, 0]
    assert "Gate failed" in Path("summary").read_text()
    shared = [file.read_text() for file in Path("reports").iterdir()]
    assert len(shared) == 3
    assert "zanzibar" not in "".join([*shared, *(each.stdout + each.stderr for each in ran)])
