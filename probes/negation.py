"""Zhao & Bethard's experiments, beside their own figures. Run it again to resume."""

import argparse
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import robustkit
from benchmarks.common import data_file, print_table
from probes.published import MEASURES, RUNS, head_maps, read_runs, report_runs
from probes.tables import print_figures
from robustkit.data.corpora import read_corpus
from robustkit.models import load_model
from robustkit.models.hf.transformer import TransformerModel
from robustkit.probes.heads.pointing import word_attention
from robustkit.probes.heads.scores import DISTANCES, RELATED, Regression, regression_sums
from robustkit.reports.formats.plots import save_plot
from robustkit.reports.pages.probe import formatted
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

Heads = dict[str, list[float]]


def pretrained(model: str, corpora: list[str]) -> None:
    files = [data_file(CORPORA[corpus]) for corpus in corpora]
    out = OUT / "-".join([model, *corpora])
    result = robustkit.probe("negation", PRETRAINED[model], files, out=out)
    assert isinstance(result.summary, HeadsSummary)
    theirs = {each.name: each for each in read_runs(data_file(RUNS))[model][0].corpora}
    print(f"## {model}\n")
    print_table(list(map(_beside, result.summary.corpora, map(theirs.__getitem__, corpora))))
    save_plot(head_maps(result.summary.corpora), OUT / f"{out.name}.png")
    print_figures(result, {})
    print(result.summary.verdict, end="\n\n", flush=True)


def _beside(*scores: CorpusScores) -> dict[str, object]:
    ours, theirs = (
        {f"{h.layer}-{h.head}": [getattr(h, m) for m in MEASURES] for h in each.heads}
        for each in scores
    )
    gaps = [abs(a - b) for head in theirs for a, b in zip(ours[head], theirs[head], strict=True)]
    return {
        "Corpus": scores[1].name,
        "Best head": f"{_best(ours)} [{_best(theirs)}]",
        "Average head": f"{_average(ours)} [{_average(theirs)}]",
        "Largest difference": f"{100 * max(gaps):.2f}",
    }


def _best(heads: Heads) -> str:
    name = max(heads, key=lambda head: heads[head][-1])
    return f"{name}: {_points(heads[name])}"


def _average(heads: Heads) -> str:
    return _points([fmean(column) for column in zip(*heads.values(), strict=True)])


def _points(scores: list[float]) -> str:
    return "/".join(f"{100 * score:.1f}" for score in scores)


def indicator() -> None:
    """Their regression, on whether a word attends most to the cue: their equation 3."""
    sentences = read_corpus(data_file(CORPORA["story"])).sentences
    model, regression = load_model(PRETRAINED["bert-base"]), Regression()
    assert isinstance(model, TransformerModel)
    for index, attention in word_attention(model.body(), sentences):
        assert attention is not None
        pointed = np.eye(attention.shape[-1])[attention.argmax(axis=-1)]
        regression.add(index, regression_sums(sentences[index], pointed))
    print("## bert-base, head 8-4, with the indicator as the outcome\n")
    print_table(
        [
            {"With": name, "Term": "scope" if term == RELATED else name}
            | {column: formatted(column, found) for column, found in effect._asdict().items()}
            for name, distance in DISTANCES.items()
            for term, effect in regression.effects((7, 3), distance).items()
        ]
    )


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
    others: dict[str, Callable[[], None]] = {
        "published": partial(report_runs, OUT),
        "indicator": indicator,
    }
    parts = [*others, *PRETRAINED, *settings]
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
        if part in others:
            others[part]()
        elif part in PRETRAINED:
            pretrained(part, options.corpora)
        else:
            fine_tune(part, settings[part])


if __name__ == "__main__":
    main()
