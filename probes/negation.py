"""Zhao & Bethard's experiments, beside their own figures. Run it again to resume."""

import argparse
import csv
import tomllib
from pathlib import Path
from statistics import fmean
from typing import Any

import robustkit
from benchmarks.common import data_file, print_table
from probes.tables import figures_of
from robustkit.runs.heads import HeadsSummary

OUT = Path("runs/study/negation")
CORPORA = {
    "story": "negation/data_story.json",
    "sfu": "negation/sfu/SFU_Review_Corpus_Negation_Speculation.tar.gz",
}
PRETRAINED = {
    "bert-base": "google-bert/bert-base-uncased",
    "roberta-base": "FacebookAI/roberta-base",
}
MEASURES = ("precision", "recall", "f1")

Heads = dict[str, list[float]]


def published(model: str, corpus: str) -> Heads:
    wanted = (model, "review" if corpus == "sfu" else corpus)
    with data_file("negation/published-heads.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if (row["model"], row["dataset"]) == wanted]
    return {f"{row['layer']}-{row['head']}": [float(row[m]) for m in MEASURES] for row in rows}


def pretrained(model: str, corpus: str) -> dict[str, object]:
    out = OUT / f"{model}-{corpus}"
    summary = robustkit.probe(
        "negation", PRETRAINED[model], data_file(CORPORA[corpus]), out=out
    ).summary
    assert isinstance(summary, HeadsSummary)
    ours = {
        f"{h.layer}-{h.head}": [getattr(h, m) for m in MEASURES] for h in summary.corpora[0].heads
    }
    theirs = published(model, corpus)
    gap = max(abs(a - b) for head in ours for a, b in zip(ours[head], theirs[head], strict=True))
    return {
        "Model": model,
        "Corpus": corpus,
        "Best head": f"{_best(ours)} [{_best(theirs)}]",
        "Average head": f"{_average(ours)} [{_average(theirs)}]",
        "All in scope": f"{summary.figures['all in scope']['f1']:.1%}",
        "Largest difference": f"{100 * gap:.2f}",
    }


def _best(heads: Heads) -> str:
    name = max(heads, key=lambda head: heads[head][-1])
    return f"{name}: {_points(heads[name])}"


def _average(heads: Heads) -> str:
    return _points([fmean(column) for column in zip(*heads.values(), strict=True)])


def _points(scores: list[float]) -> str:
    return "/".join(f"{100 * score:.1f}" for score in scores)


def fine_tune(name: str, setting: dict[str, Any]) -> None:
    result = robustkit.probe(
        "negation-finetune",
        setting["model"],
        [data_file(CORPORA[corpus]) for corpus in setting["corpora"]],
        epochs=setting["epochs"],
        set={"negation-finetune.runs": setting["runs"]},
        out=OUT / name,
    )
    print(f"## {name}\n")
    print_table(figures_of(result, {}))
    print(result.summary.verdict, end="\n\n", flush=True)


def main() -> None:
    config = Path(__file__).parent / "configs/negation.toml"
    settings = tomllib.loads(config.read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["pretrained", *settings]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:3])
    parser.add_argument(
        "--corpora", nargs="+", choices=CORPORA, default=list(CORPORA), help="for pretrained"
    )
    options = parser.parse_args()
    for part in options.parts:
        if part == "pretrained":
            print_table([pretrained(m, corpus) for corpus in options.corpora for m in PRETRAINED])
        else:
            fine_tune(part, settings[part])


if __name__ == "__main__":
    main()
