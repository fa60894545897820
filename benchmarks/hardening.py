"""What a step of each defense costs beside a plain one, and the peak memory of `harden`."""

import argparse
import sys
import tempfile
from pathlib import Path

import robustkit
from benchmarks.common import MODEL, data_file, print_table, run
from robustkit.attacks.parts import ENCODER

DEFENSES = ("none", "freelb", "adversarial", "moco")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=356, help="of SST; a tenth is held out")
    parser.add_argument("--models", nargs="+", default=[ENCODER, MODEL])
    parser.add_argument("--defenses", nargs="+", default=DEFENSES)
    options = parser.parse_args()
    lines: list[dict[str, object]] = []
    for model in options.models:
        plain = None
        for defense in options.defenses:
            with tempfile.TemporaryDirectory() as out:
                command = [
                    sys.executable,
                    "-m",
                    "robustkit",
                    "harden",
                    model,
                    data_file("sst/train.tsv"),
                ]
                flags = [f"--defense={defense}", f"--limit={options.rows}", "--epochs=1"]
                peak = run([*command, *flags, f"--out={out}"]).peak_mb / 1024
                seconds = robustkit.load(out).summary.training_seconds
            plain = plain or seconds
            cost = {"Seconds": f"{seconds:.1f}", "Times plain": f"{seconds / plain:.2f}"}
            named = {"Model": Path(model).name, "Defense": f"`{defense}`"}
            lines.append({**named, **cost, "Peak GB": f"{peak:.1f}"})
    print_table(lines)


if __name__ == "__main__":
    main()
