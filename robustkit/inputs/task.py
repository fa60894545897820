"""What a run's task decides once the model is loaded: its sample, its goal and its calibration.

`tasks` has the implementations. `runs/attack/task.py` has the half that reads only records.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import IncompatibleError
from robustkit.data.dataset import Dataset, Row
from robustkit.data.labels import match_labels, refuse_labels_in_texts
from robustkit.data.text_files import wants_whole_lines
from robustkit.models.base import Model
from robustkit.repair.tables import Tables
from robustkit.repair.texts import Repair
from robustkit.runs.attack.records import AttackRow, AttackRun, PaddingTrial, Skip
from robustkit.runs.attack.task import task_type
from robustkit.runs.harden import HardenRun
from robustkit.runs.session import RunSession
from robustkit.runs.settings import AttackSettings, HardenSettings, ProbeSettings
from robustkit.runs.shield import ShieldFit, ShieldOptions
from robustkit.text.edits import Padding
from robustkit.text.words import Fields

Classes = NDArray[np.bool_]
"""A set of the model's classes, [class]."""
LabelClasses = Mapping[str, int | None]
"""The model's class for each label, as the data writes it. None stands for no label."""


class Overflow(NamedTuple):
    """The padding that an attack should try on each row, and what it did in the trial."""

    padding: Padding | None = None
    trial: PaddingTrial | None = None


class UneditedCheck(Protocol):
    """What a run finds out about rows as they stand. Every start of the run does it again."""

    @property
    def most_queries(self) -> int: ...

    def record(self, run: AttackRun, rows: Iterable[AttackRow]) -> None:
        """Put the findings into the header. `rows` are the run's records."""


class ShieldOrder(NamedTuple):
    """What a shield is fitted on. Each row is a text and its class."""

    train: Sequence[tuple[Fields, int]]
    """The rows that the watch list comes from, which the model may know."""
    dev: Sequence[tuple[Fields, int]]
    """The rows that set the threshold."""
    tables: Tables
    """Those of its repair."""
    options: ShieldOptions
    bare: Model | None = None
    """The detector whose false positives it must not exceed, if that is another."""
    tricks: object = None
    """With the defense `tricks`, a scikit-learn pipeline is fitted again."""
    is_held_out: bool = False
    """Whether the dev rows are a part of the training data."""
    shortcuts: Collection[str] = ()
    """Phrases whose words the watch list leaves out, unless that costs recall under attack."""


class FittedShield(NamedTuple):
    record: ShieldFit
    save: Callable[[Path], list[str]]
    """Writes its files into a folder, and returns their names."""
    notes: list[str]


@dataclass
class BoundTask(ABC):
    """A task on one model, whose classes are known once it is prepared. It samples once, so the
    attacks of an audit share one."""

    adds_words_of_other_classes: ClassVar[bool] = False
    """Whether a row keeps its label even if words that are typical of another class are added."""
    calibrates: ClassVar[bool] = False
    """Whether `calibrate` does anything, and so needs a model to compare with."""

    settings: AttackSettings | ProbeSettings | HardenSettings
    model: Model
    shown: bool = False

    @property
    def positive(self) -> tuple[int, ...]:
        """The classes that the run records as those that must fire."""
        return ()

    @property
    def aim(self) -> Classes | None:
        """The answers that count as a flip, if they are the same for every row."""
        return None

    @property
    def heads(self) -> Sequence[str]:
        """The labels of a multi-label head, if the data's labels are to be read against them."""
        return ()

    @property
    def by_margin(self) -> bool:
        """Whether a search must follow the margin between logits, and not their log-odds."""
        return False

    @abstractmethod
    def skip(self, label: int) -> Skip | None:
        """Why rows of this class are not attacked, if they are not."""

    @abstractmethod
    def right(self, label: int) -> Classes:
        """The answers that are right for an attacked row of this class."""

    def alike(self, label: int) -> Classes:
        """The answers that are right for any row of this class, attacked or not."""
        return self.mask([label])

    def wanted(self, label: int) -> Classes:
        """The answers that count as a flip."""
        return ~self.right(label) if self.aim is None else self.aim

    def is_attacked(self, row: Row, labels: LabelClasses) -> bool:
        """A row of unlabelled data may be, since its class is not known yet."""
        if row.label is None:
            return True
        return (label := labels[row.label]) is not None and self.skip(label) is None

    def is_clean(self, label: int | None) -> bool:
        """Whether rows of this class are taken to hold no disguises of their own."""
        return True

    def labels_of(self, dataset: Dataset) -> dict[str, int | None]:
        model, settings = self.model, self.settings
        if not (settings.label_column or wants_whole_lines(settings.text_column)):
            refuse_labels_in_texts(dataset, [*model.classes, *model.multilabel_classes])
        return match_labels(dataset, model.classes, self.heads)

    @abstractmethod
    def check(self, labels: Collection[int | None], rows: str) -> None:
        """Find the options' classes in the model before any attack, and refuse data with these
        `labels` if it does not suit them. `rows` says what to call one of its rows."""

    def sample(self, dataset: Dataset, labels: LabelClasses, trial: Sequence[Fields]) -> list[Row]:
        """The rows, or an empty list where a plain sample applies. `trial` are texts to try the
        model on."""
        return []

    def more_rows(
        self, dataset: Dataset, labels: LabelClasses, budget: int
    ) -> tuple[list[Row], int]:
        """Rows beyond `--limit` that are only scored, and how many of them the run can afford.
        `budget` is a server's queries for a row."""
        return [], 0

    def harmless(self, rows: Iterable[Row], labels: LabelClasses, field: int) -> list[str]:
        """The texts among these rows that change no label if they stand around an attacked row."""
        return []

    def overflow(self, texts: Iterable[Fields], language: str) -> Overflow:
        """Try long padding on some of the attacked texts, if that counts as an evasion."""
        return Overflow()

    def harmless_check(self, data: Dataset, explain: bool = True) -> UneditedCheck | None:
        """What looks into the harmless rows that fire, if the task has such rows. `explain` also
        finds the words that make them fire."""
        return None

    def calibrate(
        self,
        reference: Any,
        session: RunSession[HardenRun, Any, Any],
        dev: Sequence[tuple[Fields, int]],
        repair: Repair,
    ) -> None:
        """Adjust the checkpoint that `session` has saved, so that it costs no more on the dev rows
        than the model `reference` does."""
        return

    def fit_shield(self, order: ShieldOrder) -> FittedShield:
        """Raises an `IncompatibleError` if the model or the rows do not allow one."""
        raise IncompatibleError("A shield is for a detector. Name its labels with --positive.")

    def is_cheap(self, texts: Sequence[str]) -> bool:
        """Whether the model scores such texts so fast that a shield is soon fitted and attacked."""
        return False

    def shield_queries(self, order: ShieldOrder) -> int:
        """The most texts that `fit_shield` may send to a server."""
        return 0

    def mask(self, classes: Iterable[int]) -> Classes:
        found = np.zeros(len(self.model.classes), bool)
        found[list(classes)] = True
        return found


def bind_task(
    settings: AttackSettings | ProbeSettings | HardenSettings, model: Model, shown: bool = False
) -> BoundTask:
    found: BoundTask = resolve_name(task_type(settings).bound)(settings, model, shown)
    return found
