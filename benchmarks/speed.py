"""TextAttack's PWWS against ours and against `standard`, on the same rows of SST dev, in turn."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.common import MODEL, data_file, print_table, run
from robustkit.data.dataset import load_dataset

TEXTATTACK_SIDE = Path(__file__).with_name("textattack_side.py")
BUDGETS = (48, 64, 96, 128, 192, 256, 1000)
STOCK_ROWS = 1  # the stock wrapper takes about a minute a row

# Holds torch, MKL and oneDNN to what a CPU with AVX2 alone offers: no bf16 and no VNNI.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def line(name: str, side: dict[str, Any], rows: int, baseline: float = 0) -> dict[str, object]:
    ours = "arithmetic" in side
    return {
        "Attack": f"{name} ({side['arithmetic']})" if ours else name,
        "Success": f"{side['fooled']}/{side['attacked']} = {side['fooled'] / side['attacked']:.1%}",
        "Queries a row": f"{side['queries'] / rows:.0f}",
        "Seconds": f"{side['seconds']:.1f}",
        "Speed": f"{baseline / side['seconds']:.1f}×" if baseline else "",
        "Of peak": f"{side['least_seconds'] / side['seconds']:.0%}" if ours else "",
        "Replayed": f"{side['replayed']}/{side['fooled']}" if ours else "",
        "CPU stolen": f"{side['stolen']:.0%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of TextAttack's environment")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    options = parser.parse_args()
    env = {"CUDA_VISIBLE_DEVICES": ""} | (AVX2 if options.avx2 else {})
    sample = load_dataset(data_file("sst/dev.tsv")).sample(options.rows, seed=0)
    rows = [(row.fields[0], int(row.label or "")) for row in sample]

    def measure(command: list[object], count: int, *flags: str) -> dict[str, Any]:
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(rows[:count], file)
            file.flush()
            finished = run([*command, MODEL, file.name, *flags], env)
        return dict(json.loads(finished.stdout.splitlines()[-1]), stolen=finished.stolen)

    def ours(**options: object) -> dict[str, Any]:
        command: list[object] = [sys.executable, "-m", "benchmarks.robustkit_side"]
        return measure(
            command, len(rows), json.dumps({"attack": "pwws", "no_judge": True} | options)
        )

    theirs: list[object] = [options.python, TEXTATTACK_SIDE]
    # Ours runs on both sides of theirs, which shows how far the machine drifts meanwhile.
    sides = {
        "`pwws`, before": ours(),
        "TextAttack's PWWS, patched": (patched := measure(theirs, len(rows))),
        "`pwws`, after": ours(),
        "`pwws --precision full`": ours(precision="full"),
    }
    # On TextAttack's candidates and, like it, without a cap, until it breaks as many rows.
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(patched["synonyms"], file)
        file.flush()
        for budget in BUDGETS:
            side = ours(attack="standard", synonyms=file.name, max_edit_rate=1, budget=budget)
            sides[f"`standard --budget {budget}`"] = side
            if side["fooled"] >= patched["fooled"]:
                break
    print_table([line(name, side, len(rows), patched["seconds"]) for name, side in sides.items()])
    threats = {
        f"`standard --threat {t}`": ours(attack="standard", threat=t) for t in ("typo", "synonym")
    }
    print_table([line(name, side, len(rows)) for name, side in threats.items()])

    stock = measure(theirs, STOCK_ROWS, "--stock")
    print(
        f"TextAttack scores {patched['scored'] / patched['seconds']:.1f} texts a second patched, "
        f"and {stock['scored'] / stock['seconds']:.1f} as it ships (on {stock['scored']} texts)."
    )
    usage = [run([sys.executable, "-m", "robustkit", "--help"]).seconds for _ in range(9)]
    print(f"robustkit --help takes {statistics.median(usage):.2f} s (median of {len(usage)}).")


if __name__ == "__main__":
    main()
