"""Default audits from start to end, `--workers`, and the memory of training."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import joblib

from attacks.detectors import POSITIVE, detector
from benchmarks.common import MODEL, data_file, print_table
from benchmarks.scale import Line, command, line
from robustkit.attacks.parts import ENCODER

# It hashes every run of 3 to 5 characters in plain Python, as a hand-written filter might.
_FUNCTION = """
import zlib

def predict(texts):
    runs = ([t[at : at + n] for n in (3, 4, 5) for at in range(len(t))] for t in texts)
    sums = (sum(zlib.crc32(run.encode()) % 201 - 100 for run in own) for own in runs)
    return [[0.0, 8 + total / 1000] for total in sums]
"""


def audit(what: str, out: Path, *arguments: object) -> Line:
    given = [sys.executable, "-m", "robustkit", "audit", *map(str, arguments), f"--out={out}"]
    started = time.perf_counter()
    with subprocess.Popen(given, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        assert child.stderr is not None
        said = [(time.perf_counter() - started, each) for each in child.stderr]
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{given} failed:\n{said[-1][1].decode()}")
    seconds = time.perf_counter() - started
    verdicts = [at for at, each in said if each.startswith(b"So far")]
    fixes = [at for at, each in said if each.startswith(b"Part") and b": shield" in each]
    fixes += [at for at, each in said if each.startswith(b"Part") and b": repair" in each]
    summary = json.loads((out / "summary.json").read_text(encoding="utf-8"))
    return {
        "Audit": what,
        "First verdict": f"{verdicts[0]:.0f} s",
        "All attacks": f"{fixes[0]:.0f} s",
        "Whole": f"{seconds:.0f} s",
        "Fix tried": "shield" if summary["shielded"] else "repair",
        "Flips": summary["success_rate"]["count"],
        "Peak GB": f"{usage.ru_maxrss / 2**20:.1f}",
    }


def _detectors(scratch: Path, name: str) -> Iterator[Line]:
    for data, positive in POSITIVE.items():
        if not isinstance(model := detector(data, name).model, str):
            (model,) = joblib.dump(model, scratch / f"{data}.joblib")
        given = [model, data_file(f"{data}/test.csv"), f"--positive={positive}"]
        yield audit(f"{name}, {data}", scratch / f"{name}-{data}", *given, "--trust-remote-code")


def tf_idf(scratch: Path) -> Iterator[Line]:
    return _detectors(scratch, "tf-idf")


def minilm(scratch: Path) -> Iterator[Line]:
    return _detectors(scratch, "minilm")


def sst(scratch: Path) -> Iterator[Line]:
    yield audit("DistilBERT, SST", scratch / "sst", MODEL, data_file("sst/dev.tsv"))


def workers(scratch: Path) -> Iterator[Line]:
    (scratch / "hashing.py").write_text(_FUNCTION, encoding="utf-8")
    given = [f"{scratch / 'hashing.py'}:predict", data_file("sst/test.tsv"), "--threat=typo"]
    given += ["--label-column=none", "--outputs=logits", "--limit=600", "--json"]
    for count in (1, 2):
        done = command("attack", *given, f"--workers={count}", f"--out={scratch / str(count)}")
        queries = json.loads(done.stdout)["queries"]
        yield line(f"`attack --workers {count}`", done, f"{queries:,} queries")


def training(scratch: Path) -> Iterator[Line]:
    train, dev, out = data_file("spam/train.csv"), data_file("spam/dev.csv"), scratch / "trained"
    yield line("`train`", command("train", ENCODER, train, f"--out={out}"))
    given = [out, train, f"--dev={dev}", "--positive=spam", "--epochs=1", "--set=evaluation.rows=5"]
    yield line("`harden`", command("harden", *given, f"--out={scratch / 'hardened'}"))


def main() -> None:
    parts = {part.__name__: part for part in (tf_idf, minilm, sst, workers, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().parts:
            print_table(list(parts[name](Path(scratch))))


if __name__ == "__main__":
    main()
