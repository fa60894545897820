"""Training, attacking and scoring on a GPU, each beside the same work done another way."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

import robustkit
from benchmarks.common import data_file, print_table
from robustkit.attacks.parts import ENCODER
from robustkit.data.dataset import load_dataset
from robustkit.models import load_model

Table = Iterator[dict[str, object]]

ATTACKED, SCORED = 200, 8192


def training(encoder: str, device: str, folder: Path) -> Table:
    """Train each model twice, to show whether a seed fixes its weights."""
    for data, rows in (("sst/train.tsv", None), ("imdb/train.csv", 1000)):
        for model in (encoder, "bilstm", "cnn"):
            options: dict[str, Any] = {"device": device, "limit": rows, "epochs": 2}
            options |= {} if model == encoder else {"vectors": "random"}
            name = f"{Path(model).name}-{Path(data).parent}"
            runs = [
                robustkit.train(model, data_file(data), out=out, progress=False, **options)
                for out in (folder / f"{name}-warm", folder / name)
            ]
            weights = {(run.folder / "model.safetensors").read_bytes() for run in runs}
            yield {
                "Model": name,
                "Seconds": f"{runs[1].run.seconds:.1f}",
                "Dev accuracy": runs[1].summary.dev and f"{runs[1].summary.dev.accuracy:.1%}",
                "Same weights twice": len(weights) == 1,
            }


def attacks(victim: Path, device: str, folder: Path) -> Table:
    """A few rows go first each time, so that the timed run leaves out the fast path's trial."""
    for place, precision in ((device, "auto"), (device, "full"), ("cpu", "auto")):
        options: dict[str, Any] = {"device": place, "precision": precision, "threat": "typo"}
        for rows in (8, ATTACKED):
            options |= {"limit": rows, "out": (out := folder / f"{place}-{precision}-{rows}")}
            run = robustkit.attack(victim, data_file("sst/dev.tsv"), progress=False, **options)
        replayed = robustkit.verify(out, device="cpu").rate
        yield {
            "Device": place,
            "Search": run.run.arithmetic and run.run.arithmetic.search,
            "Seconds": f"{run.summary.seconds:.1f}",
            "Queries": f"{run.summary.queries:,}",
            "Flips that replay on the CPU": replayed and f"{replayed.count} of {replayed.total}",
        }


def scoring(encoder: str, device: str) -> Table:
    """Time a network of BERT-base's size, whose weights are random, on the search's batches."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    network = transformers.BertForSequenceClassification(transformers.BertConfig())
    model = load_model((network.to(device), tokenizer))
    for data in ("sst/train.tsv", "imdb/train.csv"):
        texts = [row.fields for row in load_dataset(data_file(data)).sample(SCORED, seed=0)]
        line: dict[str, object] = {"Texts a second": str(Path(data).parent)}
        line["Ordinary pass"] = _rate(model.logits, texts)
        for precision in ("full", "auto"):
            scorer = model.scorer(precision, texts[:16], None)
            line[precision] = f"{_rate(scorer.logits, texts)} ({scorer.name})"
        yield line


def _rate(logits: Callable[[Any], object], texts: list[Any], batch: int = 1024) -> str:
    logits(texts[:batch])
    started = time.perf_counter()
    for start in range(batch, len(texts), batch):
        logits(texts[start : start + batch])
    return f"{(len(texts) - batch) / (time.perf_counter() - started):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default=ENCODER)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    print(f"torch {torch.__version__}, transformers {transformers.__version__}")
    with tempfile.TemporaryDirectory() as name:
        folder, encoder = Path(name), options.encoder
        print_table(list(training(encoder, options.device, folder)))
        print_table(list(scoring(encoder, options.device)))
        print_table(list(attacks(folder / f"{Path(encoder).name}-sst", options.device, folder)))


if __name__ == "__main__":
    main()
