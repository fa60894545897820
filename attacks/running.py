"""What the studies share: each run is a command in a process of its own, and resumes."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import robustkit
from benchmarks.common import data_file, run
from robustkit.runs.stats import Fraction

OUT = Path("runs/study")
SST, SST_ROWS = "sst/dev.tsv", 200


class Measured(NamedTuple):
    result: robustkit.AttackResult
    peak_mb: float
    seconds: float
    """Of the whole command, with loading."""


def measure(name: str, model: str, data: str, flags: Sequence[str]) -> Measured:
    folder = OUT / name
    cost = folder.with_suffix(".cost.json")
    if not cost.exists():
        print(name, file=sys.stderr, flush=True)
        command = [sys.executable, "-m", "robustkit", "attack", model, data_file(data)]
        finished = run([*command, f"--out={folder}", *flags])
        cost.write_text(json.dumps({"peak_mb": finished.peak_mb, "seconds": finished.seconds}))
    return Measured(robustkit.load(folder), **json.loads(cost.read_text()))


def percent(rate: Fraction | None) -> str:
    assert rate is not None
    return f"{rate.value:.1%} ({rate.low:.0%} to {rate.high:.0%})"
