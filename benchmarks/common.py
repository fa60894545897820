"""What the benchmarks share: the victim, the data, and running a child process."""

import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


class Finished(NamedTuple):
    stdout: str
    seconds: float
    peak_mb: float
    stolen: float
    """The share of CPU time that a virtual machine's host gave to others meanwhile."""


def data_file(name: str) -> Path:
    path = Path(os.environ.get("ROBUSTKIT_DATA", "")) / name
    if not path.is_file():
        sys.exit(f"There is no {path}. Set ROBUSTKIT_DATA to the folder that holds {name}.")
    return path


def read_config(name: str, study: Path) -> dict[str, Any]:
    """A file, or the name of one among the study's `configs`."""
    path = Path(name) if Path(name).is_file() else study / f"configs/{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))


def run(command: Sequence[object], env: Mapping[str, str] | None = None) -> Finished:
    """Run a child to its end, with its wall time and its own peak of resident memory (Linux)."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started, stolen = time.perf_counter(), _stolen_seconds()
        child = subprocess.Popen(
            [str(part) for part in command],
            stdout=out,
            stderr=err,
            env={**os.environ, **(env or {})},
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{err.read()[-3000:]}")
        return Finished(
            out.read(), seconds, usage.ru_maxrss / 1024, (_stolen_seconds() - stolen) / seconds
        )


def _stolen_seconds() -> float:
    ticks = int(Path("/proc/stat").read_text(encoding="ascii").split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """As Markdown, ready for the docs."""
    columns = list(rows[0])
    for cells in (columns, ["---"] * len(columns), *(map(str, row.values()) for row in rows)):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
