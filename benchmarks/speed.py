"""`standard` against TextAttack's PWWS and against the release, each pair side by side."""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import print_table, run
from benchmarks.workloads import AGAINST_RELEASE, AGAINST_TEXTATTACK, Workload

ROOT = Path(__file__).parents[1]
SHARES = (90, 95, 100)  # percent of TextAttack's flips
SST_SAMPLES = 3

# Holds torch, MKL and oneDNN to what a CPU with AVX2 alone offers: no bf16 and no VNNI.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}

Figures = dict[str, Any]


class Sides:
    """Runs each side of a comparison in a process of its own."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._env = {"CUDA_VISIBLE_DEVICES": ""} | (AVX2 if options.avx2 else {})

    def ours(self, job: Figures) -> Figures:
        return self._run(sys.executable, "robustkit_side", job | {"watch": True}, [ROOT])

    def release(self, job: Figures) -> Figures:
        return self._run(sys.executable, "robustkit_side", job, [self._options.release, ROOT])

    def textattack(self, job: Figures) -> Figures:
        return self._run(self._options.python, "textattack_side", job, [ROOT])

    def _run(self, python: str, side: str, job: Figures, path: list[Path]) -> Figures:
        (file := self._folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        env = self._env | {"PYTHONPATH": ":".join(str(each.resolve()) for each in path)}
        finished = run([python, "-P", "-m", f"benchmarks.{side}", file], env)
        return dict(json.loads(finished.stdout.splitlines()[-1]), stolen=finished.stolen)


def against_textattack(sides: Sides, name: str, work: Workload, seed: int) -> Figures:
    """`standard` gets TextAttack's candidates and, like it, no cap. It has its default budget."""
    job = work.job(seed)
    theirs = sides.textattack(job)
    ours = sides.ours(job | {"synonyms": theirs["synonyms"]})

    def time_to(share: int) -> str:
        flips = math.ceil(share * theirs["fooled"] / 100)
        if not 0 < flips <= ours["fooled"]:
            return "not reached" if flips else ""
        seconds = ours["flip_seconds"][flips - 1]
        return f"{seconds:.1f} s, {theirs['seconds'] / seconds:.1f}×"

    return {
        "Work": f"{name}, sample {seed + 1}" if name == "sst" else name,
        "Attacked": ours["attacked"],
        "TextAttack": f"{theirs['fooled']} flips, {theirs['seconds']:.0f} s",
        **{f"To {share}%": time_to(share) for share in SHARES},
        "Whole run": f"{ours['fooled']} flips, {ours['seconds']:.0f} s",
        **_checks(ours, theirs),
    }


def against_release(sides: Sides, name: str, work: Workload) -> Figures:
    job = work.job()
    old, ours = sides.release(job), sides.ours(job)
    return {
        "Work": name,
        "Attacked": ours["attacked"],
        **{
            column: f"{old[key]:,.0f}, {ours[key]:,.0f}"
            for column, key in [
                ("Flips", "flipped"),
                ("Queries", "queries"),
                ("Seconds", "seconds"),
            ]
        },
        "Edits a flip": ", ".join(f"{s['edits'] / max(s['fooled'], 1):.1f}" for s in (old, ours)),
        "Speed": f"{old['seconds'] / ours['seconds']:.1f}×",
        **_checks(ours, old),
    }


def _checks(ours: Figures, other: Figures) -> Figures:
    return {
        "Search": ours["arithmetic"],
        "Peak GB": f"{ours['peak_gb']:.1f}",
        "Replayed": f"{ours['replayed']}/{ours['fooled']}",
        "CPU stolen": f"{max(ours['stolen'], other['stolen']):.0%}",
    }


def _shown(lines: Iterator[Figures]) -> None:
    """Print each line as it comes, since the whole takes an hour, and then the table."""
    table = []
    for line in lines:
        print(json.dumps(line, ensure_ascii=False), file=sys.stderr, flush=True)
        table.append(line)
    if table:
        print_table(table)


def main() -> None:
    parts = [f"textattack/{n}" for n in AGAINST_TEXTATTACK] + [
        f"release/{n}" for n in AGAINST_RELEASE
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of TextAttack's environment")
    parser.add_argument("release", type=Path, help="a folder with the release's package")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--avx2", action="store_true", help="hold all sides to AVX2")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sides = Sides(options, Path(folder))
        _shown(
            against_textattack(sides, name, work, seed)
            for name, work in AGAINST_TEXTATTACK.items()
            if f"textattack/{name}" in options.parts
            for seed in range(SST_SAMPLES if name == "sst" else 1)
        )
        _shown(
            against_release(sides, name, work)
            for name, work in AGAINST_RELEASE.items()
            if f"release/{name}" in options.parts
        )


if __name__ == "__main__":
    main()
