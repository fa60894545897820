"""The records of `harden`: those of a training run, plus the defenses and their evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from robustkit.runs import train
from robustkit.runs.attack.paired import Paired
from robustkit.runs.attack.records import Flag, Outcome, ThreatInfo
from robustkit.runs.base import Record, Schema
from robustkit.runs.folder import RunFolder
from robustkit.runs.settings import Count, HardenSettings
from robustkit.runs.stats import Fraction
from robustkit.runs.train import Epoch, TrainRun, TrainSummary

PRETRAINING, PLAIN = "pretraining", "plain"
BEFORE, CONTROL, AFTER = "before", "control", "after"
"""The subfolders of the attacks on MODEL, on the control model and on the hardened model."""


@dataclass(frozen=True)
class Evaluation:
    """The parameters of the attack on the dev rows, which `--set evaluation.KEY` changes."""

    rows: Count = 200
    budget: Count | None = None


class AttackedModel(Record):
    """One model's results under attack."""

    model: str
    clean_accuracy: Fraction | None
    robust_accuracy: Fraction | None
    outcomes: dict[Outcome, int]
    flags: list[Flag]


class BeforeAndAfter(Record):
    """The results of attacking the model before and after hardening.

    `clean` and `robust` pair `before` with `after`. They and `before` are None if there was no
    model to compare with.

    `plain` is the control model, which was trained in the same way but without the defense. If
    MODEL had no head, the control model is `before`. `defense` pairs the control model with
    `after`, on the rows that training never saw.
    """

    threat: ThreatInfo | None
    before: AttackedModel | None
    after: AttackedModel
    clean: Paired | None
    robust: Paired | None
    plain: AttackedModel | None = None
    defense: Paired | None = None


class HardenRun(TrainRun):
    kind: str = "harden"
    settings: HardenSettings
    defenses: dict[str, dict[str, Any]] = {}
    training_seconds: float | None = None
    evaluation: BeforeAndAfter | None = None

    @property
    def title(self) -> str:
        return ",".join(self.defenses)

    @property
    def children(self) -> tuple[str, ...]:
        return (PRETRAINING, PLAIN, BEFORE, CONTROL, AFTER) if self.dev else (PRETRAINING,)

    def identity(self) -> dict[str, object]:
        return super().identity() | {"the defense": self.defenses}

    def inherit(self, saved: Self) -> None:
        super().inherit(saved)
        self.training_seconds = saved.training_seconds


class HardenSummary(TrainSummary):
    kind: str = "harden"
    training_seconds: float | None
    """The training time, including pretraining and excluding the evaluation."""
    evaluation: BeforeAndAfter | None


def summarize(run: HardenRun, records: Iterable[Epoch]) -> HardenSummary:
    return HardenSummary(
        **train.summarize(run, records).model_dump(exclude={"kind"}),
        training_seconds=run.training_seconds,
        evaluation=run.evaluation,
    )


HARDEN = Schema("harden", HardenRun, Epoch, summarize)
HardenFolder = RunFolder[HardenRun, Epoch, HardenSummary]
