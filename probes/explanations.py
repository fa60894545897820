"""Compares the attribution methods and tests their sums and errors. Run it again to resume."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

import robustkit
from benchmarks.common import MODEL, data_file, print_table
from probes.tables import print_figures
from robustkit.data.dataset import load_dataset
from robustkit.models import load_model
from robustkit.probes.attribution.methods import METHODS
from robustkit.reports.pages.probe import RANKING_HEADER, ranking
from robustkit.runs.stats import mean
from robustkit.text import Text

OUT = Path("runs/study/explanations")
SST = "sst/test.tsv"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
EVERY_METHOD = {"methods": list(METHODS), "permutations": 10}


def faithfulness() -> None:
    options: dict[str, Any] = {"set": {"faithfulness": EVERY_METHOD}, "out": OUT / "faithfulness"}
    result = robustkit.probe("faithfulness", MODEL, data_file(SST), limit=100, **options)
    print_figures(result, {})
    lines = ([f"{cell}" for cell in row] for row in ranking(result.summary))
    print_table([dict(zip(RANKING_HEADER, line, strict=True)) for line in lines])
    rows = [row.comprehensiveness for row in result.rows()]
    pairs = ((row["decomposition"], row["integrated-gradients"]) for row in rows)
    gain = mean(ours - theirs for ours, theirs in pairs if None not in (ours, theirs))
    print(f"decomposition less integrated-gradients: {gain}\n\n{result.summary.verdict}\n")


def plausibility() -> None:
    train, dev = (data_file(f"toxicity/{split}.csv") for split in ("train", "dev"))
    model = robustkit.train(ENCODER, train, dev=dev, max_length=128, out=OUT / "toxicity")
    test = load_dataset(data_file("toxicity/test.csv")).rows
    said = load_model(model.folder).predict([row.fields for row in test])
    right = np.mean([answer == row.label for answer, row in zip(said, test, strict=True)])
    print(f"The model is right on {right:.1%} of the {len(test)} test rows.\n")
    options: dict[str, Any] = {"set": {"plausibility": EVERY_METHOD}, "out": OUT / "plausibility"}
    data = data_file("people/rationales.csv")
    result = robustkit.probe("plausibility", model, data, limit=150, **options)
    print_figures(result, {})
    print(f"{result.summary.counts}\n\n{result.summary.verdict}\n")


def sums() -> None:
    """How far the scores and the bias of `decomposition` are from the model's own log-odds."""
    lines = []
    for name, file, rows in (("SST", SST, 200), ("IMDb", "imdb/test.csv", 20)):
        options: dict[str, Any] = {"set": "explain.methods=decomposition", "out": OUT / name}
        gaps = [
            abs(
                sum(filter(None, row.scores["decomposition"]))
                + row.bias["decomposition"]
                - logit(row.probability)
            )
            for row in robustkit.explain(MODEL, data_file(file), limit=rows, **options).rows()
        ]
        lines.append({"Data": name, "Rows": rows, "Largest difference": f"{max(gaps):.0e}"})
    print_table(lines)


def sampling() -> None:
    """Sampled Shapley values against the exact ones, on the shortest texts that are sampled."""
    rows = load_dataset(data_file(SST)).sample(None, 0)
    texts = [row.fields[0] for row in rows if len(Text(row.fields).words) == 8][:20]

    def values(permutations: int) -> list[Any]:
        own = {"explain": {"methods": "shapley", "permutations": permutations}}
        out = OUT / f"shapley-{permutations}"
        return list(robustkit.explain(MODEL, texts, set=own, out=out).rows())

    sampled, exact = values(20), values(2**8 // 8)
    ours, true = (np.array([row.scores["shapley"] for row in each]) for each in (sampled, exact))
    gaps = abs(ours - true)
    stated = np.array([[row.sampling_error] for row in sampled])
    print(
        f"{(gaps <= stated).sum()} of {gaps.size} values are within their stated error. The mean "
        f"error is {gaps.mean():.2f}, and the mean stated one {stated.mean():.2f}.\n"
    )


def main() -> None:
    parts = {part.__name__: part for part in (faithfulness, plausibility, sums, sampling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        print(f"## {name}\n", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
