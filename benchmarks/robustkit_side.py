"""robustkit's side of the speed benchmark, in a process of its own. Prints JSON.

It also runs on the release, where the job must not ask to `watch` the rows.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from typing import Any

import robustkit
from benchmarks.plain_model import PlainModel
from robustkit.attacks import Cap, Threat, WordSpace
from robustkit.models import load_model


class TextAttackSwaps(WordSpace):
    """TextAttack's candidates. Unlike those of `--synonyms`, they depend on a word's case."""

    kind = "synonym"
    swaps = frozenset({kind})

    def __init__(self, synonyms: dict[str, list[str]]) -> None:
        self._synonyms = synonyms

    def replacements(self, word: str, rng: Random) -> list[str]:
        return sorted(set(self._synonyms.get(word, ())))


def watch_rows() -> list[tuple[float, bool]]:
    """From now on, note when each row is finished, and whether it was fooled."""
    from robustkit.attacks.scheduler import Scheduler

    finished: list[tuple[float, bool]] = []
    run = Scheduler.run

    def watched(
        self: Scheduler, tasks: Iterable[Any], on_finish: Callable[[Any], None] = lambda row: None
    ) -> Any:
        def note(row: Any) -> None:
            if hasattr(row, "outcome"):
                finished.append((time.perf_counter(), row.outcome == "fooled"))
            on_finish(row)

        return run(self, tasks, note)

    Scheduler.run = watched  # type: ignore[method-assign]
    return finished


def count_replays(job: dict[str, Any], classes: list[str], flips: Iterable[Any]) -> int:
    """The flips that also fool the model in plain transformers, one text at a time."""
    plain = PlainModel(job["model"], **job["loading"])
    return sum(classes[int(plain.logits([row.adversarial]).argmax())] != row.label for row in flips)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path, help="JSON, from `Workload.job`")
    job = json.loads(parser.parse_args().job.read_text(encoding="utf-8"))
    model = load_model(job["model"], device="cpu", **job["loading"])
    names = ("text", "pair")[: len(job["rows"][0]) - 1]
    rows = [
        dict(zip(names, texts, strict=True), label=model.classes[label])
        for *texts, label in job["rows"]
    ]
    if "synonyms" in job:
        threat = Threat("pwws", TextAttackSwaps(job["synonyms"]), cap=Cap(1.0))
        job["options"] = {"threat": threat, "no_judge": True}
    finished = watch_rows() if job.get("watch") else []
    with tempfile.TemporaryDirectory() as out:
        verb, started = getattr(robustkit, job["verb"]), time.perf_counter()
        result = verb(model, rows, text_column=names, out=out, progress=False, **job["options"])
        whole = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        summary, saved = result.summary, list(result.rows())
        seconds = whole if job["verb"] == "audit" else summary.seconds
        fooled = [row for row in saved if row.outcome == "fooled"]
        figures = {
            "attacked": sum(row.outcome not in ("wrong", "skipped") for row in saved),
            "fooled": len(fooled),
            "flipped": sum(bool(row.adversarial) for row in saved),
            "proved": sum(row.outcome == "proved" for row in saved),
            "edits": sum(len(row.edits) for row in fooled),
            "queries": sum(row.queries for row in saved),
            "seconds": seconds,
            "flip_seconds": [seconds - (finished[-1][0] - at) for at, flip in finished if flip],
            "arithmetic": result.run.arithmetic.search,
            "peak_gb": peak,
            "replayed": count_replays(job, list(model.classes), fooled),
            "rows": [(row.outcome, row.queries, len(row.edits)) for row in saved],
        }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
