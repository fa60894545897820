"""Zhao & Bethard's stored scores for each head of each run, put through our statistics."""

import csv
import gzip
from collections import defaultdict
from pathlib import Path

from benchmarks.common import data_file
from probes.tables import print_tables
from robustkit.probes.base import Findings
from robustkit.probes.heads.finetune import NegationFinetune
from robustkit.probes.heads.scores import score_grid
from robustkit.reports.formats.plots import save_plot
from robustkit.runs.heads import CorpusScores, HeadScore, TunedModel
from robustkit.runs.probe import HeadMap, ProbeRun

RUNS = "negation/published-runs.csv.gz"
MEASURES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}


def read_runs(path: Path) -> dict[str, list[TunedModel]]:
    """Each model's runs as `negation-finetune` records its own, with the pretrained model first.

    The file does not say how many sentences and frames were read.
    """
    heads: dict[tuple[str, str, str], dict[str, list[HeadScore]]] = defaultdict(dict)
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            corpora = heads[row.pop("model"), row.pop("task"), row.pop("run")]
            corpus = {"story": "story", "review": "sfu"}[row.pop("dataset")]
            corpora.setdefault(corpus, []).append(HeadScore.model_validate(row))
    runs: dict[str, list[TunedModel]] = defaultdict(list)
    for (model, task, run), corpora in heads.items():
        scores = [CorpusScores(name=n, sentences=0, frames=0, heads=h) for n, h in corpora.items()]
        record = {"index": len(runs[model]), "task": task, "name": f"{task} {run}"}
        runs[model].append(TunedModel.model_validate(record | {"corpora": scores}))
    return runs


def findings(runs: list[TunedModel]) -> Findings:
    return NegationFinetune().conclude(ProbeRun.model_construct(lines=len(runs)), runs)


def head_maps(corpora: list[CorpusScores]) -> list[HeadMap]:
    """The panels of their figures A1 to A4."""
    return [
        HeadMap(corpus.name, label, score_grid(corpus.heads, measure).tolist())
        for corpus in corpora
        for measure, label in MEASURES.items()
    ]


def report_runs(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for model, runs in read_runs(data_file(RUNS)).items():
        found = findings(runs)
        print(f"## {model}, from the authors' scores\n")
        print_tables(model, found.figures, {})
        print(found.verdict, end="\n\n", flush=True)
        save_plot(head_maps(runs[0].corpora), out / f"published-{model}.png")
        save_plot(found.plot, out / f"published-{model}-tuned.png")
