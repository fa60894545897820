"""Why does IMDb's adversary keep the base's attention at the lambda of Wiegreffe & Pinter's
table 3? This trains it without early stopping, and follows it on the training and the test rows.
Run it again to resume."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from torch import Tensor

import robustkit
from benchmarks.common import print_table
from probes.study import GUIDE_STRENGTH, THEIR_SCALE, Study
from probes.tables import print_figures
from robustkit.core.files import cache_folder
from robustkit.core.hashing import fingerprint
from robustkit.models.base import full_fingerprint
from robustkit.models.hf.additive import AdditiveModel
from robustkit.probes.base import Findings
from robustkit.probes.measures import jsd, kl, tvd
from robustkit.probes.retraining.base import ModelRecord, RetrainingProbe, TrainingPlan, table
from robustkit.probes.retraining.model_cache import AdversaryTask, ModelCache, TrainedModel
from robustkit.runs.probe import ProbeRun
from robustkit.runs.train import Metrics
from robustkit.training.splits import Example, Splits

EVERY = 5  # epochs
TRAIN_ROWS = 250
LOSS_SCALE = 32 * THEIR_SCALE
"""Their code adds up the batch's loss once for each of its 32 rows. Adam ignores the size of the
loss, except that the L2 penalty then counts for less."""


class FollowedAdversary(AdversaryTask):
    """Appends its distances from the base to a file, on the paper's scale."""

    def __init__(
        self, model: AdditiveModel, splits: Splits, cache: ModelCache, trace: Path
    ) -> None:
        super().__init__(model, splits, cache.base_outputs, GUIDE_STRENGTH)
        self.trace, self.epoch = trace, 0
        self.followed = TrainedModel(model, None)
        self.rows = {"train": splits.train[:TRAIN_ROWS], "test": list(cache.test.values())}

    def examples(self, epoch: int) -> Sequence[Example]:
        self.epoch = epoch + 1
        return super().examples(epoch)

    def total(self, loss: Tensor) -> Tensor:
        return LOSS_SCALE * super().total(loss)

    def evaluate(self) -> Metrics:
        if self.epoch % EVERY == 0:
            line: dict[str, float] = {"epoch": self.epoch}
            for split, rows in self.rows.items():
                line |= {f"{split} {name}": each for name, each in self._distances(rows).items()}
            with self.trace.open("a", encoding="utf-8") as file:
                print(json.dumps(line), file=file)
        return super().evaluate()

    def _distances(self, rows: Sequence[Example]) -> dict[str, float]:
        outputs = self.followed.read([each.fields for each in rows])
        pairs = [(own, self.base[text]) for text, own in outputs.items()]
        change = THEIR_SCALE * fmean(tvd(a.probabilities, b.probabilities) for a, b in pairs)
        gain = THEIR_SCALE * self.strength * fmean(kl(a.weights, b.weights) for a, b in pairs)
        moved = fmean(jsd(a.weights, b.weights) for a, b in pairs)
        return {"JSD": moved, "TVD": change, "loss": change - gain}


@dataclass(frozen=True)
class LongerAdversary(RetrainingProbe):
    epochs: int

    name = "longer-adversary"

    @property
    def trace(self) -> Path:
        """It lies in the cache, since a model that is reused from there writes no new one."""
        return cache_folder() / f"{self.name}-{self.epochs}.jsonl"

    def plan(self, cache: ModelCache) -> TrainingPlan:
        return {"base": lambda: cache.base, "last epoch": partial(self._adversary, cache)}

    def _adversary(self, cache: ModelCache) -> TrainedModel:
        return cache.train(
            "the adversary",
            cache.fresh(cache.seed - 1),
            task=partial(FollowedAdversary, cache=cache, trace=self.trace),
            schedule=replace(cache.header.schedule, epochs=self.epochs, select="last"),
            teacher=fingerprint(full_fingerprint(cache.base.model), GUIDE_STRENGTH, LOSS_SCALE),
        )

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        figures = table(run, lines)
        return Findings(figures, f"The last epoch has a JSD of {figures['last epoch']['jsd']}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=100)
    study, probe = Study("imdb"), LongerAdversary(parser.parse_args().epochs)
    result = robustkit.probe(
        probe,
        study.model("bilstm"),
        study.test,
        train=study.setting.rows(study.setting.train),
        out=study.out / f"{probe.name}-{probe.epochs}",
        **study.training,
    )
    lines = map(json.loads, probe.trace.read_text(encoding="utf-8").splitlines())
    by_epoch = {line["epoch"]: line for line in lines}  # a resumed run may repeat an epoch
    print_table([{name: round(v, 4) for name, v in line.items()} for line in by_epoch.values()])
    print_figures(result, {})


if __name__ == "__main__":
    main()
