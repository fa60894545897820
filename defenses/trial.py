"""One model of the study: trained once, then attacked and probed. Every part resumes."""

import json
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import robustkit
from benchmarks.common import data_file
from defenses.setting import Setting
from robustkit.attacks.recipes import ATTACKS
from robustkit.data.labels import match_labels
from robustkit.models.loading import load_model
from robustkit.models.wrappers.smoothed import Smoothed
from robustkit.runs.harden import PRETRAINING
from robustkit.runs.settings import DataSettings
from robustkit.runs.stats import Estimate
from robustkit.training.splits import examples_of, labelled
from robustkit.training.task import logits_of


@dataclass(frozen=True)
class Trial:
    setting: Setting
    out: Path
    line: str
    """The defense, as `NAME` or `NAME@THREAT`."""
    seed: int
    changes: dict[str, str]
    is_repaired: bool = False
    """Whether the model is measured behind its repair."""

    @property
    def name(self) -> str:
        return " ".join([self.line, *map("=".join, self.changes.items())])

    @property
    def folder(self) -> Path:
        return self.out / f"{self.name} {self.seed}".replace(" ", "_")

    def train(self) -> float:
        """CPU-seconds, which other work on the machine moves less than it does the clock."""
        setting, cost = self.setting, self.folder / "cost.json"
        if not cost.exists():
            defense, _, threat = self.line.partition("@")
            model, earlier = setting.model, 0.0
            if first := setting.continues.get(defense):
                model, earlier = replace(self, line=first)._pretrained()
                defense = defense.removeprefix(f"{first},")
            options: dict[str, Any] = setting.training | {
                "set": setting.parameters(defense) | self.changes
            }
            if setting.positive and setting.dev:  # the study makes its own attacks, on test rows
                options |= {"positive": setting.positive, "dev": data_file(setting.dev)}
                options["set"] |= {"evaluation.rows": 1, "evaluation.budget": 1}
            self._say("training")
            started = time.process_time()
            options |= {"defense": defense, "threat": threat or None, "seed": self.seed}
            options |= {"out": self.folder / "model", "fresh": True, "progress": False}
            run = robustkit.harden(model, data_file(setting.train), **options).run
            share = (run.training_seconds or 0) / run.seconds
            cost.write_text(json.dumps(earlier + share * (time.process_time() - started)))
        return float(json.loads(cost.read_text()))

    def _pretrained(self) -> tuple[str, float]:
        """The folder of this trial's pretrained encoder, and its share of the cost."""
        seconds, model = self.train(), self.folder / "model"
        whole = robustkit.HardenResult(model).run.training_seconds or 1
        stage = robustkit.TrainResult(model / PRETRAINING)
        return str(stage.folder), seconds * stage.run.seconds / whole

    def attack(self, name: str, split: str) -> robustkit.AttackResult | None:
        """None where the config spares this defense, or the model lacks what the attack needs."""
        line = f"{self.line}+repair" if self.is_repaired else self.line
        if line not in self.setting.only.get(name, [line]):
            return None
        self.train()
        options, model = self.setting.attacks[name], load_model(self.folder / "model")
        if not ATTACKS[options["attack"]]().search.needs <= model.abilities:
            return None
        if isinstance(model, Smoothed):
            options = options | {"limit": self.setting.smoothed_rows}
        result: robustkit.AttackResult = self._once(
            self._file(split, name),
            robustkit.attack,
            split,
            no_judge=True,
            **options,
            **self._deployed(),
        )
        return result

    def clean(self, split: str) -> dict[str, float]:
        """On every row, since a sample's interval would hide the losses that matter."""
        saved = self.folder / f"{self._file(split, 'clean')}.json"
        if not saved.exists():
            self.train()
            model = load_model(self.folder / "model", preprocess=self._deployed()["preprocess"])
            data = labelled(data_file(getattr(self.setting, split)), DataSettings())
            rows = data.sample(10 * self.setting.smoothed_rows, 0)
            rows = rows if isinstance(model, Smoothed) else data.rows
            classes = match_labels(data, model.classes)
            examples = examples_of(data, rows, classes, model.classes, []).values()
            labels = np.array([each.label for each in examples])
            answers = logits_of(model, [each.fields for each in examples]).argmax(axis=1)
            rates = {"Clean": (answers == labels).mean()}
            if self.setting.positive:
                index = model.classes.index(self.setting.positive)
                rates["Recall"] = (answers[labels == index] == index).mean()
                rates["False positives"] = (answers[labels != index] == index).mean()
            saved.write_text(json.dumps(rates))
        return dict(json.loads(saved.read_text()))

    def _deployed(self) -> dict[str, Any]:
        repair = f"{self.folder / 'model' / 'repair.py'}:repair" if self.is_repaired else None
        return {"preprocess": repair, "positive": self.setting.positive or ()}

    def _file(self, split: str, name: str) -> str:
        return f"{split}-{name}-repaired" if self.is_repaired else f"{split}-{name}"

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
