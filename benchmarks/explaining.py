"""The probes' time and memory, and `explain` against Captum called row by row."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from captum.attr import FeatureAblation, LayerGradientXActivation, LayerIntegratedGradients

import robustkit
from benchmarks.common import MODEL, data_file, print_table, run
from robustkit.api.options import ExplainOptions
from robustkit.data.dataset import load_dataset
from robustkit.models.hf.checkpoints import load_transformer
from robustkit.models.logits import Array
from robustkit.models.options import LoadOptions
from robustkit.probes.inputs import Case, Subject

DATA = "sst/dev.tsv"
COMMANDS = {
    "agreement": (MODEL, DATA, 200),
    "permutation": (MODEL, DATA, 200),
    "adversarial-attention": (MODEL, DATA, 16),
    "faithfulness": (MODEL, DATA, 16),
    "negation": ("google-bert/bert-base-uncased", "negation/data_story.json", 757),
}


class RowByRow:
    """Captum as its tutorials call it, on the ordinary forward pass."""

    def __init__(self, name: str) -> None:
        self.model = load_transformer(name, LoadOptions())
        self.table = self.model.network.get_input_embeddings()
        self.methods: dict[str, Callable[[Case], Array]] = {
            "gradient": self.gradient,
            "integrated-gradients": self.integral,
            "leave-one-out": self.ablation,
        }

    def odds(self, case: Case, ids: torch.Tensor) -> Any:
        logits = self.model.network(input_ids=ids, attention_mask=torch.ones_like(ids)).logits
        return logits[:, case.predicted] - logits[:, 1 - case.predicted]

    def gradient(self, case: Case) -> Array:
        method = LayerGradientXActivation(partial(self.odds, case), self.table)
        return self._words(case, method.attribute(self._ids(case.text.fields)))

    def integral(self, case: Case) -> Array:
        ids = self._ids(case.text.fields)
        blank = ids.clone()
        blank[0, 1:-1] = self.model.tokenizer.raw.pad_token_id
        method = LayerIntegratedGradients(partial(self.odds, case), self.table)
        return self._words(case, method.attribute(ids, blank, return_convergence_delta=True)[0])

    def ablation(self, case: Case) -> Array:
        def kept(mask: torch.Tensor) -> Any:
            return self.odds(case, self._ids(case.without(np.flatnonzero(mask[0] == 0).tolist())))

        return np.asarray(FeatureAblation(kept).attribute(torch.ones(1, len(case.seen)))[0])

    def _ids(self, text: tuple[str, ...]) -> Any:
        return self.model.inputs([text])["input_ids"]

    def _words(self, case: Case, parts: torch.Tensor) -> Array:
        (spans,) = self.model.tokenizer.token_spans([case.text.fields])
        return np.asarray(parts[0].detach().sum(dim=1).numpy() @ case.grid(spans))


def against_captum(name: str, rows: int, scratch: Path) -> list[dict[str, object]]:
    """Ours runs before and after, and the slower run counts."""
    theirs = RowByRow(name)
    texts = [row.fields for row in load_dataset(data_file(DATA)).sample(rows, 0)]
    cases = Subject(theirs.model, texts).cases(texts)

    def ours(methods: str, count: int = rows) -> robustkit.ProbeResult:
        options: ExplainOptions = {"out": scratch / "explain", "fresh": True, "progress": False}
        options["set"] = {"explain.methods": methods}
        data = [text[0] for text in texts[:count]]
        return robustkit.explain(theirs.model, data, **options)

    every = "attention,rollout," + ",".join(theirs.methods)
    asked = {"integrated-gradients": ["integrated-gradients"], every: list(theirs.methods)}
    ours(every, 1)
    before = {methods: ours(methods).summary.seconds for methods in asked}
    seconds, values = {}, {}
    for method, score in theirs.methods.items():
        started = time.perf_counter()
        values[method] = [score(case) for case in cases]
        seconds[method] = time.perf_counter() - started
    lines: list[dict[str, object]] = []
    for methods, shared in asked.items():
        result = ours(methods)
        gap = max(
            abs(row.scores[m] - values[m][row.index]).max() / abs(values[m][row.index]).max()
            for row in result.rows()
            for m in shared
        )
        own, captum = max(before[methods], result.summary.seconds), sum(seconds[m] for m in shared)
        lines.append(
            {
                "Model": Path(name).name,
                "Methods": "all" if methods == every else methods,
                "Captum": f"{captum:.1f} s",
                "`explain`": f"{own:.1f} s",
                "Speed": f"{captum / own:.1f}×",
                "Largest difference": f"{gap:.0e}",
                "Unconverged": f"{result.summary.counts['unconverged']} of {rows}",
            }
        )
    return lines


def command(name: str, scratch: Path) -> dict[str, object]:
    model, data, rows = COMMANDS[name]
    start = [sys.executable, "-m", "robustkit", "probe", name, model, data_file(data)]
    finished = run([*start, f"--limit={rows}", f"--out={scratch / name}"])
    cost = {"Seconds": f"{finished.seconds:.0f}", "Peak GB": f"{finished.peak_mb / 1024:.1f}"}
    return {"Probe": f"`{name}`", "Rows": rows, **cost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8, help="to compare with Captum; 0 for none")
    parser.add_argument("--probes", nargs="*", choices=COMMANDS, default=list(COMMANDS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if options.probes:  # first, as a child's peak memory starts from its parent's
            print_table([command(name, scratch) for name in options.probes])
        if not options.rows:
            return
        small = robustkit.train(
            "bilstm",
            data_file("sst/train.tsv"),
            limit=2000,
            epochs=1,
            out=scratch / "bilstm",
            progress=False,
        )
        rows = {MODEL: options.rows, str(small.folder): 5 * options.rows}
        print_table([line for m in rows for line in against_captum(m, rows[m], scratch)])


if __name__ == "__main__":
    main()
