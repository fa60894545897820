"""The study of shortcuts: whether the probe finds planted ones, and what training them away does.

python -m probes.shortcuts planted|fixed|blocked|timed [MODEL...]
"""

import csv
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from attacks.detectors import detector
from attacks.running import OUT as STUDIES
from benchmarks.common import data_file
from probes.planting import Rows, labels_of, plant_of, planted, read
from robustkit.attacks.parts import ENCODER
from robustkit.models import load_model

OUT = STUDIES / "shortcuts"
TRIALS = {"tf-idf": 20, "minilm": 10, "function": 20}
FIXED_TRIALS = {"tf-idf": 10, "minilm": 3, "function": 0}
ROWS, SEEDS = 500, 3
_QUIET: dict[str, Any] = {"progress": False}
_BRIEF = {"evaluation.rows": 5, "evaluation.budget": 50}  # this study is not about the attacks


def victim(name: str, data: str, trial: int) -> Any:
    """The function hides a pipeline, so that only queries can reach it."""
    if name == "minilm":
        folder = OUT / f"{data}-minilm-{trial}"
        if not (folder / "summary.json").exists():
            rows, dev = planted(data, "train", trial), planted(data, "dev", trial, 200)
            robustkit.train(ENCODER, rows, dev=dev, out=folder, **_QUIET)
        return str(folder)
    texts, labels = zip(*planted(data, "train", trial), strict=True)
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(texts, labels)
    return pipeline if name == "tf-idf" else lambda texts: pipeline.predict_proba(texts).tolist()


def probed(name: str, data: str, trial: int, split: str = "test", has_plants: bool = True) -> Any:
    folder = OUT / f"probe-{data}-{split}-{name}-{trial}{'' if has_plants else '-clean'}"
    if (folder / "shortcuts.csv").exists():
        return robustkit.load(folder)
    rows = (
        planted(data, split, trial, ROWS)
        if has_plants
        else Random(trial).sample(read(data, split), ROWS)
    )
    model, labels = victim(name, data, trial), labels_of(data)
    return robustkit.probe("shortcuts", model, rows, labels=labels, out=folder, **_QUIET)


def found(
    name: str, data: str, trials: Iterable[int], split: str = "test", has_plants: bool = True
) -> None:
    """An even word counts as reported if any of the proved phrases holds it."""
    word = phrase = even = total = 0
    flips = []
    for trial in trials:
        plant, summary = plant_of(data, trial), probed(name, data, trial, split, has_plants).summary
        first = [(each.phrase.lower(), each.label) for each in summary.shortcuts[:3]]
        word += (plant.word, plant.word_label) in first
        phrase += (plant.phrase, plant.phrase_label) in first
        even += any(plant.even in each.phrase for each in (*summary.shortcuts, *summary.carriers))
        total += 1
        flips.append(flip_rates(victim(name, data, trial), data, trial, split))
    rows = "rows with plants" if has_plants else "clean rows"
    rates = " and ".join(f"{fmean(each):.0%}" for each in zip(*flips, strict=True))
    counts = f"word {word}, phrase {phrase}, even {even} of {total}"
    print(f"{data}, {name}, {rows}: {counts}; they flip {rates}", flush=True)


def flip_rates(model: Any, data: str, trial: int, split: str) -> list[float]:
    """Those of the word and of the phrase, on rows without plants."""
    plant, listed = plant_of(data, trial), OUT / f"plants-{data}-{trial}.csv"
    with listed.open("w", newline="") as file:
        csv.writer(file).writerows([("phrase", "label"), plant[:2], plant[2:4]])
    only = {"phrases": listed, "search": False, "encoder": None, "nli": None}
    options: dict[str, Any] = {"set": {f"shortcuts.{key}": each for key, each in only.items()}}
    options |= {"labels": labels_of(data), "trust_remote_code": True}
    options |= {"out": OUT / f"listed-{os.getpid()}", "fresh": True}
    run = robustkit.probe("shortcuts", model, read(data, split), **options, **_QUIET)
    return [line.flip_rate.value for line in run.rows()]


def study_planted(name: str) -> None:
    found(name, "sst", range(TRIALS[name]))
    if name != "function":  # which has no vocabulary to find them in
        found(name, "sst", range(10), has_plants=False)
    if name == "tf-idf":
        found(name, "abuse", range(10))
        found(name, "spam", range(10))


def answers(model: Any, texts: Sequence[str], **options: Any) -> list[str]:
    loaded = load_model(model, trust_remote_code=True, **options)
    loaded.prepare([(texts[0],)])
    batches = (texts[at : at + 32] for at in range(0, len(texts), 32))
    return [each for batch in batches for each in loaded.predict([(text,) for text in batch])]


def accuracy(model: Any, rows: Rows) -> float:
    said = answers(model, [text for text, _ in rows])
    return fmean(answer == label for answer, (_, label) in zip(said, rows, strict=True))


def study_fixed(name: str, split: str = "test") -> None:
    """The probe reads dev rows. Flips and accuracy are on `split`. A pipeline is also fitted again
    with the first three lines of its list alone."""
    for trial in range(FIXED_TRIALS[name]):
        model, listed = victim(name, "sst", trial), probed(name, "sst", trial, "dev").folder
        sides = {"before": model, "after": _hardened(name, trial, listed, "fixed")}
        if name == "tf-idf":
            lines = (listed / "shortcuts.csv").read_bytes().splitlines(keepends=True)
            (cut := OUT / f"cut-{trial}.csv").write_bytes(b"".join(lines[:4]))
            sides["cut"] = _hardened(name, trial, cut, "cut")
        for side, each in sides.items():
            flips = ", ".join(f"{rate:.1%}" for rate in flip_rates(each, "sst", trial, split))
            clean = accuracy(each, read("sst", split))
            print(f"{name} {trial} {side}: flips {flips}; accuracy {clean:.2%}", flush=True)


def _hardened(name: str, trial: int, listed: Path, title: str) -> str:
    options: dict[str, Any] = {
        "defense": "counterexamples",
        "set": _BRIEF | {"counterexamples.run": listed},
        "epochs": 1 if name == "minilm" else None,
        "out": OUT / f"{title}-{name}-{trial}",
    }
    model, rows = victim(name, "sst", trial), planted("sst", "train", trial)
    return str(robustkit.harden(model, rows, **options, **_QUIET).folder)


def study_blocked(name: str) -> None:
    for seed in range(SEEDS if name != "function" else 0):
        blocked(name, seed)


def blocked(name: str, seed: int, split: str = "test") -> None:
    """Neither the probe nor the training sees a hard negative. Their even rows, counted from 1,
    had no part in designing either."""
    (model, options), train = detector("injection", name), data_file("injection/train.csv")
    listed, folder = OUT / f"injection-{name}", OUT / f"injection-{name}-fixed-{seed}"
    if not (listed / "shortcuts.csv").exists():
        robustkit.probe("shortcuts", model, train, out=listed, **options, **_QUIET)
    own = _BRIEF | {"counterexamples.run": listed}
    dev = data_file("injection/dev.csv")
    given: dict[str, Any] = {"defense": "counterexamples", "set": own, "seed": seed}
    robustkit.harden(model, train, dev=dev, out=folder, **given, **options, **_QUIET)
    hard = [text for text, _ in read("injection", "hard_negatives")]
    parts = {"odd": hard[0::2], "even": hard[1::2] if split == "test" else hard[:1]}
    for label in ("injection", "benign"):
        parts[label] = [text for text, own in read("injection", split) if own == label]
    sides: dict[str, tuple[Any, dict[str, Any]]] = {
        "before": (model, {}),
        "after": (str(folder), {}),
    }
    sides["shielded"] = (str(folder), {"shield": str(folder), "positive": options["positive"]})
    for side, (each, more) in sides.items():
        fired = {part: answers(each, texts, **more) for part, texts in parts.items()}
        counts = (f"{part} {own.count('injection')} of {len(own)}" for part, own in fired.items())
        print(f"{name}, seed {seed}, {side}: fires on {', '.join(counts)}", flush=True)


def study_timed(name: str) -> None:
    """A plain pass is transformers' own, on rows sorted by length in batches of 32. The probe's
    time includes loading."""
    import transformers

    folder, rows = victim("minilm", "sst", 0), planted("sst", "test", 0, ROWS)
    classify = transformers.pipeline("text-classification", folder, device="cpu")

    def seconds(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    texts = sorted((text for text, _ in rows), key=len)
    plain = min(seconds(lambda: classify(texts, batch_size=32)) for _ in range(3))
    options: dict[str, Any] = {"out": OUT / "timed", "fresh": True, "device": "cpu"}
    probe = seconds(lambda: robustkit.probe("shortcuts", folder, rows, **options, **_QUIET))
    print(
        f"A plain pass takes {plain:.2f} s, and the probe {probe:.1f} s: {probe / plain:.0f} passes"
    )


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    study = globals()[f"study_{sys.argv[1]}"]
    for each in sys.argv[2:] or (["minilm"] if study is study_timed else TRIALS):
        study(each)
