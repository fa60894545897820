"""Runs each named attack on the same rows and prints the table. Run it again to resume."""

import argparse
import json
import statistics
import sys
from pathlib import Path

import robustkit
from benchmarks.common import MODEL, data_file, print_table, run
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.resources import ENCODER
from robustkit.models.helpers import SentenceEncoder

BUDGETS = {"genetic": 1000, "hard-label": 1000}


def measure(name: str, rows: int, out: Path) -> tuple[robustkit.AttackResult, float]:
    """The run and its peak memory in MB, from a process of its own."""
    folder, peak = out / name, out / f"{name}.peak.json"
    if not peak.exists():
        command = [sys.executable, "-m", "robustkit", "attack", MODEL, data_file("sst/dev.tsv")]
        budget = [f"--budget={BUDGETS[name]}"] if name in BUDGETS else []
        finished = run(
            [*command, f"--attack={name}", f"--limit={rows}", f"--out={folder}", *budget]
        )
        peak.write_text(json.dumps(finished.peak_mb))
    return robustkit.load(folder), json.loads(peak.read_text())


def line(
    result: robustkit.AttackResult, peak: float, encoder: SentenceEncoder
) -> dict[str, object]:
    summary, success = result.summary, result.summary.success_rate
    assert success is not None
    pairs = (
        encoder.encode([*row.original, *(row.adversarial or ())]) for row in result.successes()
    )
    cosines = [float(original @ edited) for original, edited in pairs]
    return {
        "Attack": f"`{result.run.settings.attack[0]}`",
        "Success": f"{success.value:.1%} ({success.low:.0%} to {success.high:.0%})",
        "Queries a row": f"{summary.queries / summary.rows:.0f}",
        "Queries a success": f"{summary.queries / success.count:.0f}" if success.count else "",
        "Words changed": f"{summary.edit_rate:.0%}" if success.count else "",
        "Similarity": f"{statistics.mean(cosines):.2f}" if success.count else "",
        "Seconds": f"{summary.seconds:.0f}",
        "Peak memory": f"{peak / 1024:.1f} GB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("attacks", nargs="*", default=list(ATTACKS))
    parser.add_argument("--rows", type=int, default=200)
    options = parser.parse_args()
    out = Path("runs") / f"study-sst-{options.rows}"
    runs = [measure(name, options.rows, out) for name in options.attacks]
    encoder = SentenceEncoder(ENCODER, "cpu")
    print_table([line(result, peak, encoder) for result, peak in runs])


if __name__ == "__main__":
    main()
