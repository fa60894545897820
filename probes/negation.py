"""Zhao & Bethard's experiments, beside their own figures. Run it again to resume."""

import argparse
import csv
import tomllib
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import robustkit
from benchmarks.common import data_file, print_table
from probes.tables import print_figures
from robustkit.runs.heads import CorpusScores, HeadsSummary

OUT = Path("runs/study/negation")
CORPORA = {
    "story": "negation/data_story.json",
    "sfu": "negation/sfu/SFU_Review_Corpus_Negation_Speculation.tar.gz",
}
PRETRAINED = {
    "bert-base": "google-bert/bert-base-uncased",
    "roberta-base": "FacebookAI/roberta-base",
    "bert-large": "google-bert/bert-large-uncased",
    "roberta-large": "FacebookAI/roberta-large",
}
MEASURES = ("precision", "recall", "f1")

Heads = dict[str, list[float]]


def published(model: str, corpus: str) -> Heads:
    wanted = (model, "review" if corpus == "sfu" else corpus)
    with data_file("negation/published-heads.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if (row["model"], row["dataset"]) == wanted]
    return {f"{row['layer']}-{row['head']}": [float(row[m]) for m in MEASURES] for row in rows}


def pretrained(model: str, corpora: list[str]) -> None:
    files = [data_file(CORPORA[corpus]) for corpus in corpora]
    out = OUT / "-".join([model, *corpora])
    result = robustkit.probe("negation", PRETRAINED[model], files, out=out)
    assert isinstance(result.summary, HeadsSummary)
    print(f"## {model}\n")
    print_table(list(map(partial(_beside_theirs, model), corpora, result.summary.corpora)))
    print_figures(result, {})
    print(result.summary.verdict, end="\n\n", flush=True)


def _beside_theirs(model: str, corpus: str, scores: CorpusScores) -> dict[str, object]:
    ours = {f"{h.layer}-{h.head}": [getattr(h, m) for m in MEASURES] for h in scores.heads}
    line: dict[str, object] = {"Corpus": corpus}
    theirs = published(model, corpus)  # They released each head's scores for the base models.
    for name, describe in (("Best head", _best), ("Average head", _average)):
        line[name] = describe(ours) + (f" [{describe(theirs)}]" if theirs else "")
    gaps = [abs(a - b) for head in theirs for a, b in zip(ours[head], theirs[head], strict=True)]
    return line | {"Largest difference": f"{100 * max(gaps):.2f}" if gaps else ""}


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
    print_figures(result, {})
    print(result.summary.verdict, end="\n\n", flush=True)


def main() -> None:
    config = Path(__file__).parent / "configs/negation.toml"
    settings = tomllib.loads(config.read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*PRETRAINED, *settings]
    usual = [part for part in parts if not part.startswith("paper-")]
    parser.add_argument("--parts", nargs="+", choices=parts, default=usual)
    parser.add_argument(
        "--corpora",
        nargs="+",
        choices=CORPORA,
        default=list(CORPORA),
        help="for the pretrained models",
    )
    options = parser.parse_args()
    for part in options.parts:
        if part in PRETRAINED:
            pretrained(part, options.corpora)
        else:
            fine_tune(part, settings[part])


if __name__ == "__main__":
    main()
