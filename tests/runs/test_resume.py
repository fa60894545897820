import json
import subprocess
import sys
from pathlib import Path

import pytest

import robustkit
from robustkit import InputError
from robustkit.runs.attack.summary import ATTACK
from robustkit.runs.folder import RunFolder
from tests.toys import SENTENCES, Keywords, save, tiny

ROWS = [(f"good film {n}" if n % 3 else f"good good story {n}", 1) for n in range(90)]


def contents(folder):
    return {p.name: p.read_bytes() for p in Path(folder).iterdir() if p.name != ".lock"}


def lines(folder):
    return (Path(folder) / "results.jsonl").read_bytes()


class Failing(Keywords):
    """Raises `error` on the texts that `when` picks."""

    __name__ = "model"

    def __init__(self, when=lambda model, text: False, error=RuntimeError, weight=1):
        super().__init__({"good": weight})
        self.when, self.error = when, error

    def __call__(self, texts):
        if any(self.when(self, text) for text in texts):
            raise self.error
        return super().__call__(texts)


def run(model=None, data=ROWS, out="run", **options):
    options = {"attack": "deepwordbug", "progress": False, "no_judge": True} | options
    return robustkit.attack(model or Failing(), data, out=out, **options)


def test_ctrl_c_leaves_a_fair_sample_and_the_same_call_finishes_it():
    with pytest.raises(KeyboardInterrupt):
        run(Failing(lambda model, text: len(model.seen) > 500, KeyboardInterrupt))
    partial = robustkit.load("run")
    assert partial.summary.status == "interrupted"
    assert 0 < partial.summary.rows < len(ROWS)
    assert "The same command resumes" in str(partial)
    sample = run(out="sample", limit=partial.summary.rows)
    assert partial.summary.outcomes == sample.summary.outcomes

    assert run(batch_size=5).summary.status == "finished"
    assert lines("run") == lines(run(out="whole").folder)


@pytest.mark.parametrize("cut", [0, 1, 1500, -1, -40])
def test_a_file_cut_at_any_byte_resumes(cut):
    whole = lines(run().folder)
    shuffled = b"".join(reversed(whole.splitlines(keepends=True)))
    Path("run/results.jsonl").write_bytes(shuffled[:cut])
    Path("run/summary.json").unlink()
    assert lines(run().folder) == whole


def test_the_bar_of_a_resumed_run_counts_the_saved_flips(monkeypatch, capsys):
    whole = run()
    flips = len(list(whole.successes()))
    Path("run/results.jsonl").write_bytes(lines("run")[:-40])
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    run(progress=True)
    assert flips > 1
    assert f"rows, {flips} flipped" in capsys.readouterr().err


def test_a_finished_run_of_a_checkpoint_is_not_attacked_again(checkpoint, capsys):
    first = run(checkpoint, SENTENCES[:3])
    assert run(checkpoint, SENTENCES[:3], progress=True).run.started == first.run.started
    assert "Every row was done before" in capsys.readouterr().err


def test_rows_in_error_are_tried_again():
    assert run(Failing(lambda model, text: text.endswith(" 77"))).summary.outcomes["error"] == 1
    assert lines(run().folder) == lines(run(out="whole").folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "--seed was 0, now 1"),
        ({"limit": 5}, "--limit was not given, now 5"),
        ({"attack": "pwws"}, "--attack was deepwordbug, now pwws"),
        ({"data": [*ROWS[1:], ("good", 1)]}, "the data changed"),
        ({"model": Failing(weight=2)}, "scores the saved rows differently"),
    ],
)
def test_another_run_is_refused_and_nothing_is_overwritten(change, message):
    run()
    before = contents("run")
    with pytest.raises(InputError, match=f"{message}.*--fresh"):
        run(**change)
    assert contents("run") == before
    assert run(**change, fresh=True).summary.status == "finished"
    assert lines("run") == lines(run(**change, out="new").folder)


def test_other_weights_in_the_same_place_are_refused():
    run(save(tiny(seed=0), "model"), SENTENCES[:2])
    with pytest.raises(InputError, match="the model changed"):
        run(save(tiny(seed=1), "model"), SENTENCES[:2])


def test_fresh_discards_nothing_when_the_input_is_bad():
    run()
    before = contents("run")
    with pytest.raises(InputError):
        run(data=[("good", "unheard of")], fresh=True)
    assert contents("run") == before


@pytest.mark.parametrize("name", ["results.jsonl", "run.json", "thesis.tex"])
def test_a_folder_of_other_files_is_never_used(name):
    Path("run").mkdir()
    Path("run", name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match="--out"):
        run(fresh=True)
    assert [path.read_text() for path in Path("run").iterdir()] == ['{"mine": 1}']


def test_two_writers_cannot_share_a_folder():
    with RunFolder(Path("run"), ATTACK).lock(), pytest.raises(InputError, match="Another process"):
        run()


def test_damage_and_newer_formats_are_named():
    run()
    Path("run/results.jsonl").write_bytes(b"{oops\n" + lines("run"))
    with pytest.raises(InputError, match="line 1, is damaged"):
        run()
    Path("run/run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        robustkit.load("run")


def test_the_default_folder_follows_from_the_command():
    folders = [
        run(out=None, limit=limit, batch_size=size).folder
        for limit, size in [(3, 1), (3, 2), (4, 1)]
    ]
    assert folders[0] == folders[1] != folders[2]
    assert folders[0].parent == Path("runs")


KILLED = """
import os, signal, sys
import robustkit
from robustkit.runs.session import RunSession

append, left = RunSession.append, int(sys.argv[2])

def die_after_some_rows(self, row):
    global left
    append(self, row)
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

RunSession.append = die_after_some_rows
robustkit.attack(sys.argv[1], "rows.txt", out="run", threat="typo", no_judge=True)
"""


def test_a_killed_run_resumes_to_the_same_rows(checkpoint):
    Path("rows.txt").write_text("\n".join(SENTENCES))
    whole = run(checkpoint, "rows.txt", "whole", attack="standard", threat="typo")
    assert subprocess.run([sys.executable, "-c", KILLED, checkpoint, "7"]).returncode == -9
    assert robustkit.load("run").summary.rows == 7

    resumed = run(checkpoint, "rows.txt", attack="standard", threat="typo")
    assert resumed.run.arithmetic == whole.run.arithmetic
    assert [(r.outcome, r.adversarial, r.queries) for r in resumed.rows()] == [
        (r.outcome, r.adversarial, r.queries) for r in whole.rows()
    ]
