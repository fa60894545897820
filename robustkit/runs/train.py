"""The records of a training run, whose checkpoint lies beside them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from robustkit.core.hashing import fingerprint
from robustkit.runs.base import DataInfo, Fingerprints, Line, Record, Run, Schema, Status
from robustkit.runs.folder import RunFolder
from robustkit.runs.settings import FREE_ON_RESUME, Amount, Count, TrainSettings
from robustkit.runs.stats import Fraction, wilson


@dataclass(frozen=True)
class Schedule:
    """What `--set train.KEY` changes. The defaults are those for fine-tuning a transformer."""

    epochs: Count = 3
    batch_size: Count = 32
    optimizer: Literal["adamw", "amsgrad"] = "adamw"
    learning_rate: Annotated[Amount, Field(gt=0)] = 5e-5
    weight_decay: Amount = 0.01
    warmup: Annotated[Amount, Field(lt=1)] = 0.1
    """The share of steps over which the rate rises."""
    decline: bool = True
    """Whether the rate then falls to zero."""
    clip: Amount = 1.0
    """The largest norm of the gradient; 0 for no limit."""
    select: Literal["accuracy", "f1", "auc", "loss", "last"] = "accuracy"
    keep_first: bool = True
    """Whether the first epoch may be the best."""
    patience: Count | None = None
    """Stop after so many epochs without a gain."""


@dataclass(frozen=True)
class Vocabulary:
    """What `--set vocabulary.KEY` changes."""

    min_texts: Count = 1
    """A word in fewer of the training texts is unknown to the model."""


class TrainFingerprints(Fingerprints):
    dev_data: str
    teacher: str | None = None
    """Whatever a probe's model learns from beside the labels."""


class TrainRun(Run):
    free: ClassVar[frozenset[str]] = FREE_ON_RESUME - {"batch_size"}

    kind: str = "train"
    settings: TrainSettings
    dev: DataInfo | None
    """None where the dev rows were held out of the data."""
    train_rows: int
    dev_rows: int
    schedule: Schedule
    vectors: str | None = None
    """`--vectors`, in a form that works from any directory."""
    arithmetic: str = "float32"
    notes: list[str] = []
    files: list[str] = []
    """Those of the checkpoint."""
    checksums: dict[str, str] = {}
    """Of those files, once the run has finished."""
    fingerprints: TrainFingerprints

    @property
    def lines_due(self) -> int | None:
        return None if self.schedule.patience else self.schedule.epochs

    @property
    def children(self) -> tuple[str, ...]:
        """The folders of the runs that this one may have made inside its own."""
        return ()

    def missing_files(self, folder: Path) -> list[str]:
        return [name for name in self.files if not (folder / name).exists()]

    def setting(self) -> str:
        """What the seeds of one training share. A new head's weights follow from the seed."""
        shared = {k: v for k, v in self.identity().items() if k not in ("--seed", "the model")}
        return fingerprint(shared, self.model.source or self.model.name)

    def identity(self) -> dict[str, object]:
        return super().identity() | {"the schedule": asdict(self.schedule)}

    def inherit(self, saved: Self) -> None:
        """Take over what an earlier start of this run has made."""
        self.files = saved.files


class Metrics(Record):
    """`f1` is the second class's where there are two, else the mean over classes, as is `auc`."""

    loss: float
    accuracy: float
    f1: float
    auc: float
    constant: bool = False
    """Whether every row got the same answer."""


class Epoch(Line):
    loss: float
    dev: Metrics | None
    """None in pretraining, which has no labels."""
    best: bool
    """Whether it was the best so far, and so was saved."""


class TrainSummary(Record):
    kind: str = "train"
    status: Status
    seconds: float
    epochs: int
    best_epoch: int | None
    """Counted from 1."""
    dev: Metrics | None
    dev_accuracy: Fraction | None


def summarize(run: TrainRun, lines: Iterable[Epoch]) -> TrainSummary:
    epochs = {line.index: line for line in lines}  # a kill may repeat one
    best = next((epochs[i] for i in sorted(epochs, reverse=True) if epochs[i].best), None)
    return TrainSummary(
        status=run.status,
        seconds=run.seconds,
        epochs=len(epochs),
        best_epoch=best.index + 1 if best else None,
        dev=best.dev if best else None,
        dev_accuracy=wilson(round(best.dev.accuracy * run.dev_rows), run.dev_rows)
        if best and best.dev
        else None,
    )


TRAIN = Schema("train", TrainRun, Epoch, summarize)
TrainFolder = RunFolder[TrainRun, Epoch, TrainSummary]
