"""A write that the system refuses names its file, and costs nothing that was saved."""

from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import torch

import robustkit
from robustkit import RobustkitError
from robustkit.data import tables
from robustkit.data.dataset import load_dataset
from robustkit.models import load_model
from robustkit.training.checkpoint import TrainerState, save_checkpoint, save_state
from tests import toys

resource = pytest.importorskip("resource")

ROWS = [("A good film", 1), ("A dull film", 0)]


@contextmanager
def room_for(size):
    """No file may grow past `size` bytes, which fails a write as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def test_an_attack_keeps_its_rows_and_resumes(attack, victim_file):
    rows = ROWS * 30
    with pytest.raises(RobustkitError, match=r"Cannot write run/results\.jsonl"), room_for(6000):
        attack(victim_file, rows, out="run")
    kept = list(robustkit.load("run").rows())
    resumed = list(attack(victim_file, rows, out="run").rows())
    assert 0 < len(kept) < len(resumed) == 60
    assert all(row in resumed for row in kept)


@pytest.mark.parametrize("fresh", [False, True])
def test_a_finished_run_outlives_a_start_without_room(attack, victim_file, fresh):
    Path("victim.py").write_text("predict = lambda texts: [[0.2, 0.8]] * len(texts)")  # no printing
    attack(victim_file, ROWS, out="run")
    before = contents("run")
    with pytest.raises(RobustkitError, match=r"Cannot write run/run\.json \("), room_for(10):
        attack(victim_file, ROWS, out="run", fresh=fresh)
    assert contents("run") == before


@pytest.mark.parametrize("verb", ["audit", "harden"])
def test_the_parts_and_the_repair_outlive_a_start_without_room(verb):
    """A function's finished run starts again, and so discards them."""
    options = {"labels": "negative,positive", "out": "run", "progress": False}
    options |= {"parts": "typo", "budget": 3} if verb == "audit" else {"threat": "typo"}
    start = partial(
        getattr(robustkit, verb), toys.Keywords({"good": 1}), toys.reviews(4), **options
    )
    start()
    before = contents("run")
    with pytest.raises(RobustkitError, match=r"Cannot write run/run\.json \("), room_for(10):
        start()
    assert contents("run") == before


def test_a_report_names_its_own_path_and_keeps_the_old_one(attack, victim_file, cli):
    attack(victim_file, ROWS, out="run")
    cli("report", "run", "--out", "page.html")
    before = Path("page.html").read_bytes()
    with room_for(100):
        message = cli("report", "run", "--out", "page.html", exits=3).stderr
    assert message.startswith("Error: Cannot write page.html (")
    assert Path("page.html").read_bytes() == before


def test_a_checkpoint_stays_whole(checkpoint):
    model, folder = load_model(checkpoint), Path("model")
    optimizer = torch.optim.SGD(model.network.parameters(), lr=1)
    folder.mkdir()
    save_checkpoint(model, folder)
    save_state(folder, model.network, optimizer, TrainerState())
    before = contents(folder)
    with pytest.raises(RobustkitError, match=r"write model/model\.safetensors \("), room_for(3000):
        save_checkpoint(model, folder)
    with pytest.raises(RobustkitError, match=r"write model/resume\.safetensors \("), room_for(3000):
        save_state(folder, model.network, optimizer, TrainerState())
    assert contents(folder) == before


def test_rows_that_wait_in_a_temporary_file(monkeypatch):
    monkeypatch.setattr(tables, "_IN_MEMORY", 100)
    with pytest.raises(RobustkitError, match=r"temporary file.*TMPDIR"), room_for(1000):
        load_dataset([f"A text, number {number}" for number in range(500)])
