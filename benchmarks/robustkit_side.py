"""robustkit's side of the speed benchmark, in a process of its own. Prints JSON."""

import argparse
import json
import tempfile
from pathlib import Path

import transformers

import robustkit
from benchmarks.throughput import Meter
from robustkit.models import load_model


def count_replays(model: str, result: robustkit.AttackResult) -> int:
    """Successes that also flip under a plain transformers pipeline, one text at a time."""
    classify = transformers.pipeline("text-classification", model=model, device="cpu")
    return sum(classify(row.adversarial)[0]["label"] != row.label for row in result.successes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("rows", type=Path, help="JSON: a list of [text, class index]")
    parser.add_argument("options", type=json.loads, help="JSON: those of robustkit.attack")
    options = parser.parse_args()
    rows = json.loads(options.rows.read_text(encoding="utf-8"))
    model = load_model(options.model, device="cpu")
    meter = Meter()
    with tempfile.TemporaryDirectory() as out:
        result = robustkit.attack(model, rows, out=out, progress=False, **options.options)
        summary = result.summary
        assert summary.success_rate is not None
        assert result.run.arithmetic is not None
        figures = {
            "attacked": summary.success_rate.total,
            "fooled": summary.success_rate.count,
            "queries": summary.queries,
            "seconds": summary.seconds,
            "arithmetic": result.run.arithmetic.search,
            "least_seconds": meter.least_seconds(),
            "replayed": count_replays(options.model, result),
        }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
