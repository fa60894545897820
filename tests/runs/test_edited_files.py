"""No command destroys a file of its folder that the user has edited."""

import json
import shutil
from pathlib import Path

import pytest

import robustkit
from robustkit import InputError
from robustkit.defenses.hardening import run as hardening
from robustkit.runs.session import Interrupted
from tests import toys

ROWS, EDIT = toys.reviews(20), b"\n# my edit\n"
MODEL = toys.Keywords({"good": 1, "warm": 1, "fine": 1})
USUAL = {"out": "run", "progress": False}
FUNCTION = USUAL | {"labels": "negative,positive"}
TRAINING = USUAL | {"vectors": "random", "epochs": 1}


def audit(parts="typo", **options):
    return robustkit.audit(MODEL, ROWS, parts=parts, limit=2, budget=5, **FUNCTION | options)


def probe(**options):
    own = {"faithfulness.methods": "leave-one-out"}
    return robustkit.probe("faithfulness", MODEL, ROWS[:2], set=own, **FUNCTION | options)


def edit(name):
    path = Path("run", name)
    path.write_bytes(path.read_bytes() + EDIT)
    return path


def contents():
    files = (path for path in Path("run").rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (audit, "report.html"),
        (lambda **more: audit("typo,faithfulness", **more), "faithfulness/plot.png"),
        (probe, "plot.png"),
        (
            lambda **more: robustkit.harden(MODEL, ROWS, threat="typo", **FUNCTION | more),
            "repair.py",
        ),
        (lambda **more: robustkit.train("average", ROWS, **TRAINING | more), "config.json"),
    ],
)
def test_a_rerun_is_refused_and_fresh_keeps_the_edit(command, name):
    command()
    path, before = edit(name), contents()
    with pytest.raises(InputError, match=f"{name} changed after the run wrote it"):
        command()
    assert contents() == before
    command(fresh=True)
    assert path.with_suffix(f".kept{path.suffix}").read_bytes() == before[path]
    assert not path.read_bytes().endswith(EDIT)


def test_a_repair_is_protected_before_its_run_has_finished(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(hardening, "_compare", interrupt)
        with pytest.raises(Interrupted):
            robustkit.harden("average", ROWS, defense="none", **TRAINING)
    edit("repair.py")
    with pytest.raises(InputError, match=r"repair\.py changed"):
        robustkit.harden("average", ROWS, defense="none", **TRAINING)


def test_an_unedited_report_is_replaced_on_another_machine_too(monkeypatch):
    audit(out="elsewhere")
    shutil.move("elsewhere", "run")
    monkeypatch.setenv("ROBUSTKIT_CACHE", "empty")
    audit()
    robustkit.report("run", out="run/report.html", redact=True)
    audit()
    assert [path.name for path in Path("run").glob("*.html")] == ["report.html"]


def test_a_report_without_a_checksum_is_kept_each_time():
    audit()
    for kept in ("report.kept.html", "report.kept-2.html"):
        header = json.loads(Path("run/run.json").read_bytes())
        del header["checksums"]  # as in a folder of the last release
        Path("run/run.json").write_text(json.dumps(header))
        edit("report.html")
        audit()
        assert Path("run", kept).read_bytes().endswith(EDIT)
