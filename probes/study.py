"""Runs the tests of Jain & Wallace and of Wiegreffe & Pinter, and prints our figures beside
theirs. Run it again to resume."""

import argparse
import sys
from pathlib import Path
from typing import Any

import robustkit
from benchmarks.common import print_table
from probes.setting import Setting
from probes.tables import beside, print_figures
from robustkit.runs.stats import f1_estimate

OUT = Path("runs/study/attention")
ENCODERS = ("bilstm", "average")
THEIR_SCALE = 0.5
"""Wiegreffe & Pinter's code halves the TVD, and so lambda."""
GUIDE_STRENGTH = 1e-3 / THEIR_SCALE
"""The lambda of the adversary in their table 3."""


class Study:
    def __init__(self, name: str) -> None:
        self.setting = setting = Setting.read(name)
        self.out = OUT / Path(name).stem
        self.test = setting.rows(setting.test)
        self.training: dict[str, Any] = {
            "dev": setting.dev and setting.rows(setting.dev),
            "labels": list(setting.classes.values()),
        }

    def model(self, encoder: str, seed: int = 0) -> robustkit.TrainResult:
        rows, rare = self.setting.rows(self.setting.train), {"min_texts": self.setting.min_texts}
        out = self.out / (f"{encoder}-{seed}" if seed else encoder)
        return robustkit.train(
            encoder, rows, seed=seed, out=out, set={"vocabulary": rare}, **self.training
        )

    def probe(self, name: str, encoder: str = "bilstm", **options: Any) -> robustkit.ProbeResult:
        print(f"{self.setting.title}: {name} on {encoder}", file=sys.stderr, flush=True)
        out = self.out / f"{name}-{encoder}"
        return robustkit.probe(name, self.model(encoder), self.test, out=out, **options)

    def trials(self, name: str, **parameters: Any) -> robustkit.ProbeResult:
        rows = self.setting.rows(self.setting.train)
        return self.probe(name, train=rows, set={name: parameters}, **self.training)

    def report(self, name: str) -> None:
        published, epochs = self.setting.published.get(name, {}), self.setting.adversary_epochs
        reruns = {"reruns": self.setting.reruns}
        match name:
            case "agreement":
                print_table([self._agreement(each, published[each]) for each in ENCODERS])
                return
            case "trained-adversary":
                strengths = [float(theirs) / THEIR_SCALE for theirs in published]
                result = self.trials(name, strengths=strengths, epochs=epochs, **reruns)
                print_table(_sweep(result, published))
            case "uniform" | "guided-mlp" | "seed-variance":
                guide = {"epochs": epochs, "strength": GUIDE_STRENGTH}
                own: dict[str, Any] = {"guided-mlp": guide, "seed-variance": reruns}
                result = self.trials(name, **own.get(name, {}))
                print_figures(result, published)
            case _:
                result = self.probe(name)
                print_figures(result, published)
        print(result.summary.verdict, end="\n\n", flush=True)

    def _agreement(self, encoder: str, published: list[float]) -> dict[str, object]:
        result = self.probe("agreement", encoder)
        ours = {pair: row["tau"] for pair, row in result.summary.figures.items() if "tau" in row}
        classes, rows = result.run.model.classes, list(result.rows())
        answers = ([classes.index(getattr(r, f)) for r in rows] for f in ("label", "prediction"))
        ours["F1"] = f1_estimate(next(answers), next(answers), len(classes))
        cells = zip(ours, map(beside, ours.values(), published), strict=True)
        return {"Encoder": f"`{encoder}`", **dict(cells)}


def _sweep(result: robustkit.ProbeResult, published: dict[str, Any]) -> list[dict[str, object]]:
    """On the paper's scale."""
    theirs = {f"lambda {float(key) / THEIR_SCALE:g}": key for key in published}
    lines: list[dict[str, object]] = []
    for name, row in result.summary.figures.items():
        figures = published.get(theirs.get(name, ""), [None] * 3)
        lines.append({"Model": f"λ = {theirs[name]}" if name in theirs else name})
        for column, scale, paper in zip(
            ("f1", "tvd", "jsd"), (1, THEIR_SCALE, 1), figures, strict=True
        ):
            ours = f"{found.value * scale:.3f}" if (found := row.get(column)) else ""
            lines[-1][column.upper()] = ours + beside(None, paper)
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "configs", nargs="*", default=["sst", "agnews", "imdb"], help="names or files"
    )
    parser.add_argument("--probes", nargs="+", help="these, in place of the config's")
    options = parser.parse_args()
    for study in map(Study, options.configs):
        print(f"## {study.setting.title}: {len(study.test):,} test rows; published in brackets\n")
        for name in options.probes or study.setting.probes:
            study.report(name)


if __name__ == "__main__":
    main()
