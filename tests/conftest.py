import itertools
import os
import re
from pathlib import Path

import numpy as np
import pytest
import transformers
from hypothesis import settings
from typer.testing import CliRunner

import robustkit
from robustkit.cli import app
from tests import toys

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

DATA = Path(os.environ.get("ROBUSTKIT_DATA", "no-data")).resolve()


@pytest.fixture(autouse=True)
def _scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("ROBUSTKIT_CACHE", str(tmp_path.parent / "cache"))


@pytest.fixture(autouse=True)
def _shortcuts_without_downloads(request, monkeypatch):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(
            "robustkit.probes.shortcuts.probe._default_readers", lambda _: (None, None)
        )


@pytest.fixture
def attack(tmp_path):
    """`robustkit.attack`, quietly, into a new folder each time. Unless a test says otherwise, by
    `pwws` and without the judge, which need no helper model."""
    folders = (tmp_path / f"run{number}" for number in itertools.count())

    def run(model, data=None, **options):
        usual = {"out": next(folders), "progress": False, "attack": "pwws", "no_judge": True}
        return robustkit.attack(model, data, **usual | options)

    return run


@pytest.fixture
def probe(tmp_path):
    """`robustkit.probe`, quietly, into a new folder each time. `own` are its parameters."""
    folders = (tmp_path / f"probe{number}" for number in itertools.count())

    def run(name, model, data=None, own=None, **options):
        usual = {"out": next(folders), "progress": False} | ({"set": {name: own}} if own else {})
        return robustkit.probe(name, model, data, **usual | options)

    return run


@pytest.fixture(scope="session")
def bilstm(tmp_path_factory):
    """The folder of a small model that has learned `toys.reviews`."""
    folder = tmp_path_factory.mktemp("bilstm")
    rows = "".join(f"{text},{label}\n" for text, label in toys.reviews(160))
    (folder / "train.csv").write_text(f"text,label\n{rows}")
    options = {"vectors": "random", "epochs": 3, "progress": False}
    return str(
        robustkit.train("bilstm", folder / "train.csv", out=folder / "model", **options).folder
    )


@pytest.fixture
def cli():
    def run(*arguments, exits=0):
        result = CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)
        assert result.exit_code in (exits if isinstance(exits, tuple) else [exits]), result.output
        return result

    return run


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return toys.save(toys.tiny(), tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def helpers(tmp_path_factory):
    """Tiny stand-ins for the word vectors and the helper models."""
    folder = tmp_path_factory.mktemp("helpers")
    words = sorted(
        {word for text in toys.SENTENCES for word in re.findall(r"[a-z]+", text.lower())}
    )
    numbers = np.random.default_rng(0).normal(size=(len(words), 3))
    lines = (f"{word} {x} {y} {z}" for word, (x, y, z) in zip(words, numbers, strict=True))
    (folder / "vectors.txt").write_text("\n".join(lines))
    return {
        "vectors": folder / "vectors.txt",
        "masked_lm": toys.save(toys.tiny(kind=transformers.AutoModelForMaskedLM), folder / "mlm"),
        "encoder": toys.save(toys.tiny(kind=transformers.AutoModel), folder / "encoder"),
        "bert": str(folder / "encoder"),
    }


@pytest.fixture
def public_data():
    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"ROBUSTKIT_DATA does not hold {name}")
        return DATA / name

    return find


@pytest.fixture
def victim_file():
    """`victim.py:predict`: positive exactly when the text has the word `good`."""
    Path("victim.py").write_text(
        "def predict(texts):\n"
        "    print('noise from the model')\n"
        "    return [[0.1, 0.9] if 'good' in t.lower().split() else [0.8, 0.2] for t in texts]\n"
    )
    return "victim.py:predict"
