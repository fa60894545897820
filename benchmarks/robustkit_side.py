"""robustkit's side of the speed benchmark, in a process of its own. Prints JSON."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers

import robustkit
from robustkit.models import load_model
from robustkit.models.fast.packed import PackedLayer
from robustkit.models.transformer import TransformerModel


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            started = time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds += time.perf_counter() - started
            return result

        return timed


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
    assert isinstance(model, TransformerModel)

    # Arithmetic is the time inside the packed layers and the ordinary forward pass.
    watch = Stopwatch()
    PackedLayer.__call__ = watch.around(PackedLayer.__call__)  # type: ignore[method-assign]
    model.network.forward = watch.around(model.network.forward)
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
            "arithmetic_seconds": watch.seconds,
            "replayed": count_replays(options.model, result),
        }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
