"""Trains IMDb's adversary on at the lambda of Wiegreffe & Pinter's table 3, to see whether it lacks
steps. Run it again to resume."""

import argparse
import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import robustkit
from probes.study import GUIDE_STRENGTH, THEIR_SCALE, Study
from probes.tables import print_figures
from robustkit.core.hashing import fingerprint
from robustkit.models.base import full_fingerprint
from robustkit.probes.base import Findings
from robustkit.probes.retraining.base import ModelRecord, RetrainingProbe, TrainingPlan, table
from robustkit.probes.retraining.model_cache import (
    AdversaryTask,
    ModelCache,
    TrainedModel,
    adversary,
)
from robustkit.probes.retraining.trained_adversary import TrainedAdversary
from robustkit.runs.probe import ProbeRun
from robustkit.runs.stats import exact, mean
from robustkit.runs.train import TRAIN, TrainFolder

ROUND = 30  # epochs


@dataclass(frozen=True)
class LongerAdversary(RetrainingProbe):
    """Each round goes on from the one before with a new optimizer, and keeps its last epoch."""

    first_epochs: int
    rounds: int

    name = "longer-adversary"

    def plan(self, cache: ModelCache) -> TrainingPlan:
        return {f"round {n}": partial(self._after, cache, n) for n in range(self.rounds + 1)}

    def _after(self, cache: ModelCache, rounds: int) -> TrainedModel:
        if not rounds:
            return adversary(cache, GUIDE_STRENGTH, self.first_epochs, TrainedAdversary.patience)
        model = cache.fresh(cache.seed)
        model.network.load_state_dict(self._after(cache, rounds - 1).model.network.state_dict())
        return cache.train(
            f"round {rounds}",
            model,
            task=partial(AdversaryTask, base=cache.base_outputs, strength=GUIDE_STRENGTH),
            schedule=replace(cache.header.schedule, epochs=ROUND, select="last"),
            teacher=fingerprint(full_fingerprint(cache.base.model), GUIDE_STRENGTH),
        )

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        """The TVD and the losses are on the paper's scale."""
        figures, steps = table(run, lines), 0
        for record in lines:
            assert record.folder
            folder = TrainFolder(Path(record.folder), TRAIN)
            header, kept = folder.header(), [epoch for epoch in folder.rows() if epoch.best][-1]
            steps += (kept.index + 1) * math.ceil(header.train_rows / header.schedule.batch_size)
            figures[record.name] |= {
                "tvd": mean(each * THEIR_SCALE for each in record.tvd),
                "steps": exact(steps),
                "1000 x training loss": exact(1000 * kept.loss * THEIR_SCALE),
                "1000 x dev loss": exact(kept.dev and 1000 * kept.dev.loss * THEIR_SCALE),
            }
        first, last = (figures[each.name]["jsd"] for each in (lines[0], lines[-1]))
        return Findings(figures, f"Further training takes the JSD from {first} to {last}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help=f"of {ROUND} more epochs each")
    study, rounds = Study("imdb"), parser.parse_args().rounds
    result = robustkit.probe(
        LongerAdversary(study.setting.adversary_epochs, rounds),
        study.model("bilstm"),
        study.test,
        train=study.setting.rows(study.setting.train),
        out=study.out / f"longer-adversary-{rounds}",
        **study.training,
    )
    print_figures(result, {})


if __name__ == "__main__":
    main()
