"""A damaged cache, a killed audit and too little memory end in a clear error, and lose nothing."""

import errno
import gzip
import json
import shutil
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import robustkit
from robustkit import InputError
from robustkit.core.cache import cached
from robustkit.data.dataset import load_dataset
from robustkit.lexicon.vectors import read_vectors
from robustkit.models import load_model
from robustkit.training.splits import RawSplits
from tests import toys

MODEL = """
import os, pathlib
order = pathlib.Path("signal")
def predict(texts):
    done = pathlib.Path("run/typo/results.jsonl")
    if order.exists() and done.exists():
        number = int(order.read_text())
        order.unlink()
        os.kill(os.getpid(), number)
    return [0.9 if "good" in text.split() else 0.1 + len(text) / 1e3 for text in texts]
"""


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch):
    monkeypatch.setenv("ROBUSTKIT_CACHE", "cache")


def flip_bit(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def test_cached_arrays_are_built_again_whichever_byte_is_damaged():
    arrays = {"words": np.array(["a", "bc"]), "matrix": np.arange(3.0)}
    cached("x", arrays.copy)
    for at in range(-160, 0):  # the archive's directory, which its own checksums do not cover
        flip_bit(Path("cache/x.npz"), at)
        np.testing.assert_equal(cached("x", arrays.copy), arrays)


def test_a_damaged_receipt_protects_the_file(attack):
    run = attack(toys.Keywords({}), ["a film"], attack="standard", threat="typo")
    robustkit.report(run, out="page.md")
    next(Path("cache/written").iterdir()).write_bytes(b"\xff\xfe")
    with pytest.raises(InputError, match="add --overwrite"):
        robustkit.report(run, out="page.md")


@pytest.mark.parametrize(("name", "at"), [("model.safetensors", -1), ("run.json", 0)])
def test_a_damaged_model_in_the_cache_is_trained_again(probe, capsys, name, at):
    rows, options = toys.reviews(20), {"vectors": "random", "epochs": 1}
    first = probe("uniform", "average", rows, train=rows, **options)
    for path in Path("cache/trained").glob(f"*/{name}"):
        flip_bit(path, at)
    assert list(probe("uniform", "average", rows, train=rows, **options).rows()) == list(
        first.rows()
    )
    assert "is damaged, so it is trained again" in capsys.readouterr().err


def test_a_damaged_download_names_the_folder_to_delete(checkpoint, monkeypatch):
    repository = Path("hub/models--we--model").resolve()
    weights = (
        shutil.copytree(checkpoint, repository / "snapshots" / ("a" * 40)) / "model.safetensors"
    )
    weights.write_bytes(weights.read_bytes()[:999])
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: [weights.name])
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: weights)
    with pytest.raises(InputError, match=r"To download it again, delete \S+models--we--model\. "):
        load_model("we/model")


@pytest.mark.parametrize(
    ("number", "exits", "status"),
    [
        (signal.SIGTERM, 143, "interrupted"),
        pytest.param(signal.SIGKILL, -9, "running", marks=pytest.mark.slow),
    ],
)
def test_a_killed_audit_resumes_to_the_same_rows(cli, number, exits, status):
    Path("m.py").write_text(MODEL)
    Path("rows.csv").write_text("text,label\n" + "a good film,1\nthe plot drags,0\n")
    words = ["audit", "m.py:predict", "rows.csv", "--parts=typo,transforms", "--budget=20"]
    cli(*words, "--out=whole")
    Path("signal").write_text(str(int(number)))
    killed = subprocess.run([sys.executable, "-m", "robustkit", *words, "--out=run"])
    assert killed.returncode == exits
    assert json.loads(Path("run/run.json").read_bytes())["status"] == status
    assert Path("run/report.html").exists() == (number == signal.SIGTERM)
    assert "Every row was done before" in cli(*words, "--out=run").stderr
    assert list(robustkit.load("run").rows()) == list(robustkit.load("whole").rows())


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("texts/spam/1.txt.gz", lambda: load_dataset("texts")),
        ("vectors.txt.gz", lambda: read_vectors(Path("vectors.txt.gz"))),
    ],
)
def test_an_endless_row_is_refused_before_it_is_in_memory(name, read):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(gzip.compress(b"a" * 2**20) * 150)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="at most 1,000,000 characters"):
            read()
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("error", "options", "said"),
    [
        (MemoryError(), [], "Memory ran out"),
        (OSError(errno.EFBIG, "File too large"), [], "Cannot write a library's file"),
        (OSError(errno.ENOSPC, "No space"), ["--redact"], "Cannot write a library's file"),
    ],
)
def test_a_library_that_lacks_room_is_explained(cli, monkeypatch, error, options, said):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(RawSplits, "read", fail)
    assert said in cli("train", "average", "rows.csv", *options, exits=3).stderr
