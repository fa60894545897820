"""Two processes under a launcher, on loopback, and a batch that does not fit in memory."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import robustkit
from robustkit.training.task import TrainingTask
from tests import toys

ATTACK = ["--threat=typo", "--budget=40", "--precision=full"]


def launch(*arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes=2",
    ]
    launcher += ["--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    return subprocess.run(
        [*launcher, "-m", "robustkit", *arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=500,
    )


def outcomes(folder):
    return [
        (row.index, row.outcome, row.adversarial, row.queries)
        for row in robustkit.load(folder).rows()
    ]


def same_weights(one, other):
    ours, theirs = (load_file(Path(folder, "model.safetensors")) for folder in (one, other))
    # Attention ignores the bias of its keys, whose gradient is therefore rounding alone.
    names = [name for name in ours if not name.endswith("key.bias")]
    return max((ours[name] - theirs[name]).abs().max() for name in names) < 2e-5


@pytest.fixture
def steady():
    """Without dropout, whose draws follow the split."""
    Path("rows.csv").write_text("text,label\n" + "".join(f"{t},{y}\n" for t, y in toys.reviews(28)))
    return toys.save(toys.tiny(hidden_dropout_prob=0, attention_probs_dropout_prob=0), "model")


def test_two_processes_resume_ones_attack_to_the_same_outcomes(cli, steady):
    for out in ("one", "two"):
        cli("attack", steady, "rows.csv", *ATTACK, f"--out={out}")
    lines = Path("two/results.jsonl").read_text().splitlines(keepends=True)
    Path("two/results.jsonl").write_text("".join(lines[:5]))
    done = launch("attack", steady, "rows.csv", *ATTACK, "--out=two", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["rows"] == 28
    assert done.stderr.count("Resuming after 5 of 28") == 1
    assert outcomes("two") == outcomes("one")


@pytest.mark.slow
def test_a_launcher_shares_an_audit(cli, steady):
    command = ["audit", steady, "rows.csv", "--parts=typo,transforms,repair,explain", *ATTACK[1:]]
    cli(*command, "--out=one")
    done = launch(*command, "--out=two")
    assert done.returncode == 0, done.stderr
    assert "first process alone" not in done.stderr
    for part in ("", "repair"):
        assert outcomes(f"two/{part}") == outcomes(f"one/{part}")


@pytest.mark.slow
def test_rows_are_shared_and_a_process_that_dies_hangs_nothing(cli, steady):
    Path("victim.py").write_text(
        "import os\n"
        "def predict(texts):\n"
        "    if os.environ.get('RANK') == '1' and any('GOOD' in text for text in texts):\n"
        "        os._exit(9)\n"
        "    return [float('good' in text) for text in texts]\n"
    )
    command = [
        "attack",
        "victim.py:predict",
        "rows.csv",
        "--labels=negative,positive",
        "--attack=transforms",
    ]
    assert launch(*command, "--out=two").returncode
    assert len(outcomes("two")) < 28
    for out in ("one", "two"):
        cli(*command, f"--out={out}")
    assert outcomes("two") == outcomes("one")


@pytest.mark.slow
def test_noise_that_only_a_worker_meets_restarts_the_run(steady):
    Path("victim.py").write_text(
        "import os, random\n"
        "def predict(texts):\n"
        "    noise = float(os.environ['RANK'] == '1')\n"
        "    return [0.9 if 'good' in t else 0.1 + noise * ('GOOD' in t) * random.random() / 4\n"
        "            for t in texts]\n"
    )
    command = ["attack", "victim.py:predict", "rows.csv", "--labels=negative,positive"]
    done = launch(*command, "--attack=transforms", "--out=two")
    assert done.returncode == 0, done.stderr
    assert robustkit.load("two").run.model.random
    assert len(outcomes("two")) == 28


@pytest.mark.slow
def test_a_finished_run_and_a_refused_one_hang_no_worker(cli, steady):
    cli("attack", steady, "rows.csv", *ATTACK, "--out=one")
    again = launch("attack", steady, "rows.csv", *ATTACK, "--out=one")
    assert again.returncode == 0, again.stderr
    assert "Every row was done before" in again.stderr
    other = launch("attack", steady, "rows.csv", *ATTACK, "--seed=1", "--out=one")
    assert other.returncode
    assert "holds another run" in other.stderr


@pytest.mark.slow
def test_two_processes_harden_to_the_weights_of_one(cli, steady):
    """25 rows in batches of 8 leave one process nothing in the last step."""
    command = ["harden", steady, "rows.csv", "--defense=moco,freelb", "--threat=typo", "--epochs=1"]
    # Each process draws its own noise, and takes a word's negatives from its own part of the batch.
    # While the queue is empty every edit ties, and only `alignment` depends on which one wins.
    keys = ("noise", "word_weight", "alignment", "consistency")
    command += [f"--set=moco.{key}=0" for key in keys]
    command += ["--set=moco.attacked=1", "--set=moco.epochs=1"]
    command += [
        "--precision=full",
        "--batch-size=8",
        "--set=freelb.start=0",
        "--limit=25",
        "--dev=rows.csv",
    ]
    command += ["--set=evaluation.rows=2", "--set=moco.candidates=999"]
    cli(*command, "--out=one")
    done = launch(*command, "--out=two")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Hardening") == 1
    assert same_weights("one/pretraining", "two/pretraining")
    assert same_weights("one", "two")
    assert not same_weights("one", steady)


def test_training_halves_a_batch_that_runs_out_of_memory(steady, monkeypatch):
    options = {"epochs": 1, "precision": "full", "progress": False}
    robustkit.train(steady, "rows.csv", out="whole", **options)
    loss = TrainingTask.loss

    def tight(self, network, batch):
        if len(batch) > 7:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return loss(self, network, batch)

    monkeypatch.setattr(TrainingTask, "loss", tight)
    robustkit.train(steady, "rows.csv", out="halved", **options)
    assert same_weights("whole", "halved")
    assert not same_weights("whole", steady)


def test_a_batch_of_long_texts_runs_in_parts_to_the_same_weights(steady, monkeypatch):
    options = {"epochs": 1, "precision": "full", "progress": False}
    robustkit.train(steady, "rows.csv", out="whole", **options)
    tokens, inputs = [], TrainingTask.inputs

    def counted(self, batch):
        tokens.append((found := inputs(self, batch))["input_ids"].numel())
        return found

    monkeypatch.setattr(TrainingTask, "inputs", counted)
    monkeypatch.setattr("robustkit.training.task._PASS_TOKENS", 60)
    robustkit.train(steady, "rows.csv", out="parts", **options)
    assert 30 < max(tokens) <= 60
    assert same_weights("whole", "parts")


def test_an_attack_halves_a_batch_that_runs_out_of_memory(attack):
    model = toys.Keywords({"good": 1})

    def tight(texts):
        if len(texts) > 16:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return model(texts)

    options = {"labels": "negative,positive", "attack": "deepwordbug"}
    halved, whole = (attack(each, toys.reviews(40), **options) for each in (tight, model))
    assert outcomes(halved.folder) == outcomes(whole.folder)
