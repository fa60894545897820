"""The first result of Wiegreffe & Pinter's table 3 on SST, from several seeds: does the base's
attention guide the MLP better than the MLP's own? Run it again to resume."""

import argparse
from dataclasses import dataclass

import robustkit
from benchmarks.common import print_table
from probes.study import Study
from robustkit.probes.base import Findings
from robustkit.probes.retraining.base import ModelRecord, TrainingPlan, f1_of
from robustkit.probes.retraining.baselines import GuidedMlp
from robustkit.probes.retraining.model_cache import ModelCache
from robustkit.runs.probe import Figures, ProbeRun


@dataclass(frozen=True)
class TwoGuides(GuidedMlp):
    """Leaves out the other guides, since the adversary would take most of the time."""

    name = "two-guides"

    def plan(self, cache: ModelCache) -> TrainingPlan:
        every = super().plan(cache)
        return {guide: every[guide] for guide in ("trained", "base")}

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        trained, base = lines
        lead = f1_of(run, base, trained)
        figures: Figures = {each.name: {"f1": f1_of(run, each)} for each in lines}
        figures["base less trained"] = {"f1": lead}
        return Findings(figures, f"The base's attention leads by {lead:+.3f} of F1.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="each has its own base and MLPs")
    study, lines = Study("sst"), []
    for seed in range(parser.parse_args().seeds):
        result = robustkit.probe(
            TwoGuides(),
            "bilstm",
            study.test,
            train=study.setting.rows(study.setting.train),
            seed=seed,
            set={"vocabulary.min_texts": study.setting.min_texts},
            out=study.out / f"two-guides-{seed}",
            **study.training,
        )
        figures = result.summary.figures
        lines.append({"Seed": f"{seed}"} | {name: f"{figures[name]['f1']}" for name in figures})
    print_table(lines)


if __name__ == "__main__":
    main()
