"""How much `fast_training` speeds up a whole training step, optimizer included."""

import argparse
import statistics
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.common import MODEL, data_file, print_table
from robustkit.attacks.parts import ENCODER
from robustkit.data.dataset import load_dataset
from robustkit.training.fast_training import fast_training

BATCH, BATCHES = 32, 6


def step_seconds(network: Any, optimizer: torch.optim.Optimizer, batch: Any, fast: bool) -> float:
    started = time.perf_counter()
    with fast_training(network) if fast else nullcontext():
        logits = network(**batch).logits
    torch.nn.functional.cross_entropy(logits, torch.zeros(len(logits), dtype=torch.long)).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - started


def speedups(name: str, texts: list[str], rounds: int) -> list[float]:
    """A ratio for each round. The two ways take turns on each batch, and turns at going first."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(name).train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)
    batches = [
        tokenizer(texts[start : start + BATCH], padding=True, return_tensors="pt")
        for start in range(0, len(texts), BATCH)
    ]
    ratios = []
    for number in range(1 + rounds):
        seconds = {False: 0.0, True: 0.0}
        for batch in batches:
            for fast in sorted(seconds, reverse=bool(number % 2)):
                seconds[fast] += step_seconds(network, optimizer, batch, fast)
        ratios.append(seconds[False] / seconds[True])
    return ratios[1:]  # the first round warms up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[ENCODER, MODEL])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    rows = load_dataset(data_file("sst/train.tsv")).sample(BATCH * BATCHES, seed=0)
    texts = sorted((row.fields[0] for row in rows), key=len)
    table = []
    for name in options.models:
        ratios = speedups(name, texts, options.rounds)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        median = f"{statistics.median(ratios):.2f}"
        table.append({"Model": Path(name).name, "Median speedup": median, "Range": spread})
    print_table(table)


if __name__ == "__main__":
    main()
