"""One model of the study: trained once, then attacked and probed. Every part resumes."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import robustkit
from benchmarks.common import data_file
from defenses.setting import Setting
from robustkit.api.train.splits import examples_of, labelled
from robustkit.attacks.recipes import ATTACKS
from robustkit.data.labels import match_labels
from robustkit.models.loading import load_model
from robustkit.models.wrappers.smoothing.model import Smoothed
from robustkit.runs.settings import DataSettings
from robustkit.runs.stats import Estimate
from robustkit.training.task import evaluate

_TAKE_A_THREAT = {"adversarial", "augment", "in-batch", "moco"}


class Trial:
    def __init__(
        self, setting: Setting, out: Path, defense: str, seed: int, changes: dict[str, str]
    ) -> None:
        self.setting, self.seed = setting, seed
        self.defense, _, self.threat = defense.partition("@")
        if not self.threat and _TAKE_A_THREAT.intersection(self.defense.split(",")):
            self.threat = "synonym"
        self.parameters = setting.parameters(self.defense) | changes
        self.name = " ".join([defense, *map("=".join, changes.items())])
        self.folder = out / f"{self.name} {seed}".replace(" ", "_")

    def train(self) -> float:
        """CPU-seconds, which other work on the machine moves less than it does the clock."""
        cost = self.folder / "cost.json"
        if not cost.exists():
            self._say("training")
            started = time.process_time()
            robustkit.harden(
                self.setting.model,
                data_file(self.setting.train),
                defense=self.defense,
                threat=self.threat or None,
                seed=self.seed,
                set=self.parameters,
                out=self.folder / "model",
                fresh=True,
                progress=False,
                **self.setting.training,
            )
            cost.write_text(json.dumps(time.process_time() - started))
        return float(json.loads(cost.read_text()))

    def attack(self, name: str, split: str) -> robustkit.AttackResult | None:
        """None where the model lacks what the attack needs."""
        options, model = self.setting.attacks[name], load_model(self.folder / "model")
        if not ATTACKS[options["attack"]]().search.needs <= model.abilities:
            return None
        if isinstance(model, Smoothed):
            options = options | {"limit": self.setting.smoothed_rows}
        result: robustkit.AttackResult = self._once(
            f"{split}-{name}", robustkit.attack, split, no_judge=True, **options
        )
        return result

    def clean(self, split: str) -> float:
        """On every row, since a sample's interval would hide the losses that matter."""
        saved = self.folder / f"{split}-clean.json"
        if not saved.exists():
            model = load_model(self.folder / "model")
            data = labelled(data_file(getattr(self.setting, split)), DataSettings())
            rows = data.sample(10 * self.setting.smoothed_rows, 0)
            rows = rows if isinstance(model, Smoothed) else data.rows
            classes = match_labels(data, model.classes)
            examples = examples_of(data, rows, classes, model.classes, [])
            saved.write_text(json.dumps(evaluate(model, list(examples.values())).accuracy))
        return float(json.loads(saved.read_text()))

    def agreement(self, split: str) -> dict[str, Estimate]:
        """Kendall's tau between attention and each other method."""
        if isinstance(load_model(self.folder / "model"), Smoothed):
            return {}

        def probe(*given: Any, **options: Any) -> robustkit.ProbeResult:
            return robustkit.probe("agreement", *given, **options)

        result = self._once(f"{split}-agreement", probe, split, limit=self.setting.agreement_rows)
        figures = result.summary.figures
        return {pair: row["tau"] for pair, row in figures.items() if row.get("tau")}

    def _once(self, name: str, verb: Any, split: str, **options: Any) -> Any:
        out = self.folder / name
        if (out / "summary.json").exists() and robustkit.load(out).run.status == "finished":
            return robustkit.load(out)
        self._say(name)
        data = data_file(getattr(self.setting, split))
        return verb(self.folder / "model", data, out=out, progress=False, **options)

    def _say(self, doing: str) -> None:
        print(f"{self.name}, seed {self.seed}: {doing}", file=sys.stderr, flush=True)
