"""The records of a training run. Its checkpoint is saved in the same folder."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from robustkit.core.hashing import fingerprint
from robustkit.runs.base import Aspect, DataInfo, Fingerprints, Line, Record, Run, Schema, Status
from robustkit.runs.folder import RunFolder
from robustkit.runs.settings import FREE_ON_RESUME, Amount, Count, TrainSettings
from robustkit.runs.stats import Fraction, wilson


@dataclass(frozen=True)
class Schedule:
    """The parameters that `--set train.KEY` changes.

    The defaults suit fine-tuning a transformer.
    """

    epochs: Count = 3
    batch_size: Count = 32
    optimizer: Literal["adamw", "amsgrad"] = "adamw"
    learning_rate: Annotated[Amount, Field(gt=0)] = 5e-5
    head_rate: Annotated[Amount, Field(gt=0)] = 1.0
    """How many times the learning rate a transformer's output layer gets. For a new head the
    default is one less than the number of classes, up to 100."""
    weight_decay: Amount = 0.01
    warmup: Annotated[Amount, Field(lt=1)] = 0.1
    """The share of steps over which the learning rate rises."""
    decline: bool = True
    """Whether the learning rate then falls to zero."""
    clip: Amount = 1.0
    """The largest norm of the gradient; 0 for no limit."""
    balance: bool = False
    """Whether every class has the same total weight in the loss. It is on by default if one class
    has two thirds of the rows, and training sees under 500 examples of the others."""
    select: Literal["accuracy", "f1", "auc", "loss", "last"] = "accuracy"
    """The dev metric that selects the epoch to keep, or `last`."""
    keep_first: bool = True
    """Whether the first epoch may be selected as the best."""
    patience: Count | None = None
    """Stop after this many epochs without an improvement."""


@dataclass(frozen=True)
class Vocabulary:
    """The parameters that `--set vocabulary.KEY` changes."""

    min_texts: Count = 1
    """A word that occurs in fewer training texts than this is left out of the vocabulary."""


class TrainFingerprints(Fingerprints):
    dev_data: str
    teacher: str | None = None
    """A fingerprint of whatever a probe's or a defense's model learns from besides the labels."""


class TrainRun(Run):
    """The header of a training run, saved as `run.json`."""

    free: ClassVar[frozenset[str]] = FREE_ON_RESUME - {"batch_size"}

    kind: str = "train"
    settings: TrainSettings
    dev: DataInfo | None
    """None where the dev rows were held out of the data."""
    train_rows: int
    dev_rows: int
    dev_may_be_seen: bool = False
    """Whether this training, or the one that made MODEL, may have had the dev rows too."""
    schedule: Schedule
    vectors: str | None = None
    """`--vectors`, in a form that works from any directory."""
    arithmetic: str = "float32"
    """The precision of training."""
    notes: list[str] = []
    files: list[str] = []
    """The names of the checkpoint's files."""
    fingerprints: TrainFingerprints

    @property
    def lines_due(self) -> int | None:
        return None if self.schedule.patience else self.schedule.epochs

    def missing_files(self, folder: Path) -> list[str]:
        return [name for name in self.files if not (folder / name).exists()]

    def setting(self) -> str:
        """Return a fingerprint that is equal for runs that differ only in their seed.

        It leaves out the initial weights, because those of a new head depend on the seed.
        """
        shared = {k: v for k, v in self.identity().items() if k not in ("--seed", Aspect.MODEL)}
        return fingerprint(shared, self.model.source or self.model.name)

    def identity(self) -> dict[str, object]:
        return super().identity() | {"the schedule": asdict(self.schedule)}

    def inherit(self, saved: Self) -> None:
        """Carry over what an earlier start of this run has saved."""
        self.files, self.checksums = saved.files, saved.checksums


class Metrics(Record):
    """A model's metrics on labelled rows.

    With two classes, `f1` and `auc` are those of the second. With more, they are the mean over
    classes.
    """

    loss: float
    accuracy: float
    f1: float
    auc: float
    constant: bool = False
    """Whether every row got the same answer."""


class Epoch(Line):
    """The record of one epoch."""

    loss: float
    dev: Metrics | None
    """None in pretraining, which has no labels."""
    best: bool
    """Whether this epoch was the best so far, and so was saved."""


class TrainSummary(Record):
    kind: str = "train"
    status: Status
    seconds: float
    epochs: int
    best_epoch: int | None
    """The epoch that was kept, counted from 1."""
    dev: Metrics | None
    dev_accuracy: Fraction | None


def summarize(run: TrainRun, records: Iterable[Epoch]) -> TrainSummary:
    epochs = {record.index: record for record in records}  # A killed run may repeat an epoch.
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
