"""Writes a small run of each kind to `tests/released`, once for each new format."""

import contextlib
import os
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np

import robustkit
from robustkit.runs.base import FORMAT
from tests import toys

KEPT = Path(__file__).resolve().parent / f"format-{FORMAT}"
TRIALS = {
    "uniform": {},
    "seed-variance": {},
    "guided-mlp": {"epochs": 2},
    "trained-adversary": {"epochs": 2, "strengths": [0.001, 0.1]},
}


def write_inputs():
    for name, rows in (("rows.csv", toys.reviews(12, 1)), ("train.csv", toys.reviews(120))):
        Path(name).write_text("text,label\n" + "".join(f"{text},{y}\n" for text, y in rows))
    marked = (f'{text},{y},"[[0, {text.index(" ")}]]"\n' for text, y in toys.reviews(4, 1))
    Path("rationales.csv").write_text("text,label,rationale\n" + "".join(marked))
    words = sorted({word for text, _ in toys.reviews(120) for word in text.split()})
    numbers = np.random.default_rng(0).normal(size=(len(words), 4)).round(2)
    lines = (
        f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, numbers, strict=True)
    )
    Path("vectors.txt").write_text("".join(lines))
    frames = (files("robustkit.data.samples") / "negations.jsonl").read_text("utf-8")
    Path("frames.jsonl").write_text("".join(frames.splitlines(keepends=True)[:4]), "utf-8")
    toys.save(toys.tiny(), "bert")
    toys.save(toys.tiny(seed=1), "tuned")


def run_each_kind():
    faster = {"train.learning_rate": 0.01}
    robustkit.train("bilstm", "train.csv", vectors="vectors.txt", epochs=8, set=faster, out="train")
    robustkit.attack("train", "rows.csv", threat="typo", precision="full", out="attack")
    robustkit.audit("train", "rows.csv", parts="typo,transforms,repair,agreement", out="audit")
    detector = {"positive": "negative", "threshold": 0.6, "preprocess": "normalize", "max_fpr": 0.5}
    detector |= {"cases": "rows.csv", "by": "label"}
    robustkit.attack("train", "rows.csv", attack="transforms", out="detector", **detector)
    defense = {"defense": "freelb,ranmask", "threat": "typo", "set": {"evaluation.budget": 8}}
    robustkit.harden("bert", "train.csv", dev="rows.csv", epochs=2, out="harden", **defense)
    robustkit.certify("harden", "rows.csv", set={"certify.draws": 50}, out="certify")
    robustkit.explain("train", "audit", limit=2, out="explain")
    for name in ("accuracy", "agreement", "faithfulness", "permutation", "adversarial-attention"):
        robustkit.probe(name, "train", "rows.csv", limit=6, out=name)
    few = {"attack": "transforms", "positive": "negative", "fpr": 0.2, "limit": 3}
    robustkit.compare(["train", "harden"], "rows.csv", out="compare", **few)
    readers = {"shortcuts": {"queries": 500, "encoder": "None", "nli": "None"}}
    robustkit.probe("shortcuts", "train", "train.csv", set=readers, out="shortcuts")
    robustkit.probe("plausibility", "train", "rationales.csv", out="plausibility")
    for name, own in TRIALS.items():
        robustkit.probe(name, "train", "rows.csv", epochs=2, set={name: own}, out=name)
    others = {"heads": {}, "negation": {"tuned": "tuned"}}
    others["negation-finetune"] = {"tuned": "tuned", "control": "bert"}
    for name, models in others.items():
        robustkit.probe(name, "bert", "frames.jsonl", out=name, **models)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["ROBUSTKIT_CACHE"] = f"{scratch}/cache"
        write_inputs()
        run_each_kind()
        KEPT.mkdir(parents=True)
        shutil.copy("rows.csv", KEPT)
        derived = shutil.ignore_patterns(".lock", "plot.png", "report.html", "table.*")
        for header in Path().glob("*/run.json"):
            shutil.copytree(header.parent, KEPT / header.parent, ignore=derived)
        for path in [*KEPT.rglob("*.json"), *KEPT.rglob("*.jsonl")]:
            path.write_text(path.read_text("utf-8").replace(scratch, "/project"), "utf-8")
