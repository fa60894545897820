"""The first result of Wiegreffe & Pinter's table 3, from several seeds: does the base's attention
guide the MLP better than the MLP's own, and that better than uniform weights? Run it again to
resume."""

import argparse
from dataclasses import dataclass
from itertools import pairwise

import robustkit
from benchmarks.common import print_table
from probes.study import Study
from robustkit.probes.base import Findings
from robustkit.probes.retraining.base import ModelRecord, TrainingPlan, f1_of
from robustkit.probes.retraining.baselines import GuidedMlp
from robustkit.probes.retraining.model_cache import ModelCache
from robustkit.runs.probe import Figures, ProbeRun


@dataclass(frozen=True)
class ThreeGuides(GuidedMlp):
    """Leaves out the other guides, since the adversary would take most of the time."""

    name = "three-guides"

    def plan(self, cache: ModelCache) -> TrainingPlan:
        every = super().plan(cache)
        return {guide: every[guide] for guide in ("base", "trained", "uniform")}

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        figures: Figures = {each.name: {"f1": f1_of(run, each)} for each in lines}
        for one, other in pairwise(lines):
            figures[f"{one.name} less {other.name}"] = {"f1": f1_of(run, one, other)}
        lead = figures["base less trained"]["f1"]
        return Findings(figures, f"The base's attention leads by {lead:+.3f} of F1.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default="sst", help="a name or a file")
    parser.add_argument("--seeds", type=int, default=3, help="each has its own base and MLPs")
    options = parser.parse_args()
    study, lines = Study(options.config), []
    for seed in range(options.seeds):
        result = robustkit.probe(
            ThreeGuides(),
            study.model("bilstm", seed),
            study.test,
            train=study.setting.rows(study.setting.train),
            out=study.out / f"three-guides-{seed}",
            **study.training,
        )
        figures = result.summary.figures
        lines.append({"Seed": f"{seed}"} | {name: f"{figures[name]['f1']}" for name in figures})
    print_table(lines)


if __name__ == "__main__":
    main()
