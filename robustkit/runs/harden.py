"""The records of `harden`: a training run's, with the defenses and what they gained."""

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
"""The attacks on MODEL, on its twin without the defense, and on the hardened model."""


@dataclass(frozen=True)
class Evaluation:
    """What `--set evaluation.KEY` changes: the attack on the dev rows."""

    rows: Count = 200
    budget: Count | None = None


class AttackedModel(Record):
    """One model under attack."""

    model: str
    clean_accuracy: Fraction | None
    robust_accuracy: Fraction | None
    outcomes: dict[Outcome, int]
    flags: list[Flag]


class BeforeAndAfter(Record):
    """`before`, and the pairs from it to `after`, are None where nothing was there to compare with.

    `plain` is a twin that was trained alike but without the defense. Where MODEL had no head, the
    twin is `before`. `defense` pairs the twin with `after`, on the rows that training never saw.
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
    """With pretraining and without the evaluation."""
    evaluation: BeforeAndAfter | None


def summarize(run: HardenRun, lines: Iterable[Epoch]) -> HardenSummary:
    return HardenSummary(
        **train.summarize(run, lines).model_dump(exclude={"kind"}),
        training_seconds=run.training_seconds,
        evaluation=run.evaluation,
    )


HARDEN = Schema("harden", HardenRun, Epoch, summarize)
HardenFolder = RunFolder[HardenRun, Epoch, HardenSummary]
