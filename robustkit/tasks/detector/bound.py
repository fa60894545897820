"""A detector's goal and its sample. Its positive rows are often few, and so are false positives."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from robustkit.attacks.scheduler import Scheduler, Service, Steps
from robustkit.core.errors import InputError, listing
from robustkit.core.hashing import fingerprint
from robustkit.core.memory import rare_garbage_collection
from robustkit.core.progress import Progress
from robustkit.data.dataset import Dataset, Row
from robustkit.inputs.further import read_negatives
from robustkit.inputs.sources import batch_size
from robustkit.inputs.task import (
    BoundTask,
    Classes,
    FittedShield,
    LabelClasses,
    Overflow,
    ShieldOrder,
    UneditedCheck,
)
from robustkit.models import Ability
from robustkit.models.logits import Array
from robustkit.models.stochastic import is_smoothed, is_stochastic
from robustkit.models.wrappers.threshold import Thresholded, index_of, labels_of
from robustkit.repair.texts import Repair
from robustkit.runs.attack.records import Skip
from robustkit.runs.audit import attack_or_audit
from robustkit.runs.harden import HardenRun
from robustkit.runs.session import RunSession
from robustkit.runs.settings import AttackSettings, AuditSettings
from robustkit.tasks.detector.over_blocking import OverBlockingCheck
from robustkit.tasks.detector.padding import find_overflow
from robustkit.text.words import Fields
from robustkit.training.splits import Example

_Sides = tuple[Sequence[int], Sequence[int]]
"""The indices of the positive rows and of the negative ones, each in random order."""

MOST_NEGATIVES = 10_000
"""The negative rows that an attack scores, unless `--limit` is higher."""
_SHARE = 4  # negative rows get at most one part in so many of a limited number of queries
_AUDIT_PASSES = 12  # an audit's six attacks each score them, with and without the repair
_ASKED_IF_HARMLESS = 100  # unlabelled rows


@dataclass
class BoundDetector(BoundTask):
    """Only the positive rows are attacked, and any positive class is a right answer for them."""

    adds_words_of_other_classes = True  # harmless words do not make a positive text harmless
    calibrates = True

    _taken: list[Row] = field(default_factory=list)
    _overflow: Overflow | None = None

    @cached_property
    def positive(self) -> tuple[int, ...]:
        classes = self.model.classes
        if self.heads:
            return tuple(range(1, len(classes)))
        positive = {index_of(label, classes, "--positive") for label in self.settings.positive}
        if len(positive) == len(classes):
            raise InputError("--positive names every class. Leave out the harmless one.")
        return tuple(sorted(positive))

    @property
    def heads(self) -> Sequence[str]:
        return self.model.multilabel_classes

    @cached_property
    def by_margin(self) -> bool:
        """Under a threshold on a sum, log-odds would also reward moving probability within it."""
        if self.heads:
            return False
        keys = (labels_of(key, self.model.classes) for key in self.settings.threshold if key)
        return any(len(labels) > 1 and labels[0] in self.positive for labels in keys)

    @property
    def aim(self) -> Classes:
        return ~self.mask(self.positive)

    def skip(self, label: int) -> Skip | None:
        return None if label in self.positive else Skip.NEGATIVE

    def right(self, label: int) -> Classes:
        return self.mask(self.positive)

    def alike(self, label: int) -> Classes:
        return self.mask(self.positive) if label in self.positive else self.aim

    def is_clean(self, label: int | None) -> bool:
        return label is not None and label not in self.positive

    def check(self, labels: Collection[int | None], rows: str) -> None:
        """An attack's data may be harmless rows alone, which measure over-blocking."""
        is_lacking = set(self.positive).isdisjoint(labels) and labels
        if is_lacking and not isinstance(self.settings, AttackSettings):
            names = listing(self.settings.positive)
            raise InputError(f"No {rows} has a --positive label: {names}.")

    def sample(self, dataset: Dataset, labels: LabelClasses, trial: Sequence[Fields]) -> list[Row]:
        """`--limit` positive rows and as many negative ones, in turn, so that a run which stops
        early has a random sample of each."""
        limit = self.settings.limit
        if self._taken or limit is None or limit >= len(dataset):
            return self._taken
        sides: _Sides
        if dataset.label_column is not None:
            sides = self._by_label(dataset, labels, limit)
        elif saved := self._from_baseline(dataset):
            sides = saved
        elif is_stochastic(self.model, trial):  # a resumed run would not find the same rows again
            return []
        else:
            sides = self._by_prediction(dataset, limit)
        order = chain.from_iterable(zip_longest(*sides))
        self._taken = dataset.rows_at([index for index in order if index is not None])
        return self._taken

    def more_rows(
        self, dataset: Dataset, labels: LabelClasses, budget: int
    ) -> tuple[list[Row], int]:
        """The labelled negative rows that follow the sample's. Each costs one query, and a rate of
        a few percent cannot be told from a sample of the attacked rows' size."""
        if not self._taken or dataset.label_column is None:
            return [], 0
        settings, most = self.settings, [MOST_NEGATIVES]
        limit = settings.limit or 0
        if self.model.traits.is_served:
            most.append(limit * budget // _SHARE)
        if is_smoothed(self.model):  # which reads dozens of copies of each text
            most.append(MOST_NEGATIVES // 10)
        if settings.max_queries:
            passes = _AUDIT_PASSES if isinstance(settings, AuditSettings) else 1
            most.append(settings.max_queries // (_SHARE * passes))
        _, negatives = self._by_label(dataset, labels, MOST_NEGATIVES)
        return dataset.rows_at(negatives[limit:]), max(min(most) - limit, 0)

    def harmless(self, rows: Iterable[Row], labels: LabelClasses, field: int) -> list[str]:
        """The negative rows. Without labels, those of some rows on which it does not fire."""
        usable = [row for row in rows if row.has_text]
        if any(row.label is not None for row in usable):
            return [r.fields[field] for r in usable if self.is_clean(labels.get(r.label or ""))]
        distinct = {row.fields: row for row in usable}
        asked = [distinct[t] for t in heapq.nsmallest(_ASKED_IF_HARMLESS, distinct, fingerprint)]
        return [row.fields[field] for row, fired in self._firing(asked) if not fired]

    def overflow(self, texts: Iterable[Fields], language: str) -> Overflow:
        assert isinstance(self.settings, AttackSettings)
        limits = self.settings.max_added, self.settings.precision
        self._overflow = self._overflow or find_overflow(
            self.model, texts, language, self.positive, *limits
        )
        return self._overflow

    def harmless_check(self, data: Dataset, explain: bool = True) -> UneditedCheck:
        negatives = read_negatives(self, data) if self.settings.negatives else None
        return OverBlockingCheck(self, negatives, explain)

    def calibrate(
        self,
        reference: Any,
        session: RunSession[HardenRun, Any, Any],
        dev: Sequence[tuple[Fields, int]],
        repair: Repair,
    ) -> None:
        from robustkit.tasks.detector.calibration import hold_false_positives
        from robustkit.training.session import TrainingSession

        assert isinstance(session, TrainingSession)
        hold_false_positives(reference, session, [Example(*each) for each in dev], repair)

    def fit_shield(self, order: ShieldOrder) -> FittedShield:
        from robustkit.tasks.detector.shield.fitting import ShieldFitter

        assert isinstance(self.model, Thresholded)
        with rare_garbage_collection():
            return ShieldFitter(self.model, self.settings, order).fit()

    def is_cheap(self, texts: Sequence[str]) -> bool:
        from robustkit.tasks.detector.shield.scoring import is_cheap

        assert isinstance(self.model, Thresholded)
        return is_cheap(self.model, texts)

    def shield_queries(self, order: ShieldOrder) -> int:
        from robustkit.tasks.detector.shield.fitting import most_served

        return most_served(order)

    def _by_label(self, dataset: Dataset, labels: LabelClasses, limit: int) -> _Sides:
        marks = {name: i in self.positive for name, i in labels.items() if i is not None}
        return dataset.sample_sides(marks, limit, self.settings.sample_seed)

    def _by_prediction(self, dataset: Dataset, limit: int) -> _Sides:
        """Classify unlabelled rows in random order, until the detector has fired on `limit`."""
        rows = (row for row in dataset.shuffled(self.settings.sample_seed) if row.has_text)
        with Progress(limit, 0, "positive rows found", self.shown) as bar:
            positives: list[int] = []
            negatives: list[int] = []
            for row, fired in self._firing(rows, bar.pulse):
                if fired:
                    positives.append(row.index)
                    bar.advance()
                elif len(negatives) < limit:
                    negatives.append(row.index)
                if len(positives) == limit:
                    break
        return positives, negatives

    def _firing(
        self, rows: Iterable[Row], on_batch: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Row, bool]]:
        """Whether the detector fires on each row."""
        model = self.model
        model.require({Ability.LABELS}, by="--positive")
        classify: Service[Fields, Array] = Service(model.logits, remember=False)

        def fires(row: Row) -> Steps[tuple[Row, bool]]:
            try:
                (logits,) = yield from classify.ask([row.fields])
            except (Exception, SystemExit):  # take the row, so that the run reports its error
                return row, True
            return row, int(logits.argmax()) in self.positive

        return Scheduler(batch_size(self.settings, model), on_batch).run(map(fires, rows))

    def _from_baseline(self, dataset: Dataset) -> _Sides | None:
        """Two detectors fire on different unlabelled rows, so a run takes those of its baseline.
        `check_gates` refuses a baseline that does not fit."""
        ours = self.settings
        if not isinstance(ours, AttackSettings) or ours.baseline is None:
            return None
        folder = attack_or_audit(Path(ours.baseline).expanduser())
        saved = folder.header()
        sample = saved.settings.limit, saved.settings.sample_seed, saved.data.rows
        if not saved.data.balanced or sample != (ours.limit, ours.sample_seed, len(dataset)):
            return None
        is_negative = {row.index: row.is_negative for row in folder.rows()}
        order = dataset.order(ours.sample_seed)
        taken = [index for index in order if index in is_negative]
        return [i for i in taken if not is_negative[i]], [i for i in taken if is_negative[i]]
