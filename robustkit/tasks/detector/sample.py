"""The rows of a detector's run. Its positive rows are often few, and so are its false positives."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path

from robustkit.attacks.padding import Overflow
from robustkit.attacks.scheduler import Scheduler, Service, Steps
from robustkit.core.errors import InputError
from robustkit.core.progress import Progress
from robustkit.data.dataset import Dataset, Row
from robustkit.inputs.sources import batch_size
from robustkit.models import Ability, Model
from robustkit.models.logits import Array
from robustkit.models.stochastic import is_smoothed, is_stochastic
from robustkit.models.wrappers.threshold import index_of
from robustkit.runs.attack.summary import ATTACK
from robustkit.runs.audit import AUDIT
from robustkit.runs.folder import RunFolder, read_kind
from robustkit.runs.settings import AttackSettings, AuditSettings, ProbeSettings
from robustkit.text.words import Fields

_Sides = tuple[Sequence[int], Sequence[int]]
"""The indices of the positive rows and of the negative ones, each in random order."""

MOST_NEGATIVES = 10_000
"""The negative rows that an attack scores, unless `--limit` is higher."""
_SHARE = 4  # negative rows get at most one part in so many of a limited number of queries
_AUDIT_PASSES = 8  # an audit's four attacks each score them, with and without the repair


def positive_classes(labels: Sequence[str], model: Model) -> list[int]:
    """The model's classes that `--positive` names."""
    if labels and model.multilabel_classes:
        return list(range(1, len(model.classes)))
    positive = sorted({index_of(label, model.classes, "--positive") for label in labels})
    if len(positive) == len(model.classes):
        raise InputError("--positive names every class. Leave out the harmless one.")
    return positive


@dataclass
class DetectorSampler:
    """Takes `--limit` positive rows and as many negative ones. It samples once, so the attacks of
    an audit share one sampler."""

    settings: AttackSettings | ProbeSettings
    shown: bool = False
    overflow: Overflow | None = None
    """What padding did to the first of the rows, once a plan has tried it."""
    _taken: list[Row] = field(default_factory=list)

    def take(
        self,
        dataset: Dataset,
        model: Model,
        classes: Mapping[str, int | None],
        trial: Sequence[Fields],
    ) -> list[Row]:
        """The rows, positive and negative in turn, so that a run which stops early has a random
        sample of each. The list is empty where the ordinary sample applies.

        `classes` maps the data's labels to the model's classes. `trial` are texts to try it on.
        """
        limit = self.settings.limit
        if self._taken or not self.settings.positive or limit is None or limit >= len(dataset):
            return self._taken
        positive = positive_classes(self.settings.positive, model)
        sides: _Sides
        if dataset.label_column is not None:
            sides = self._by_label(dataset, classes, positive, limit)
        elif saved := self._from_baseline(dataset):
            sides = saved
        elif is_stochastic(model, trial):  # a resumed run would not find the same rows again
            return []
        else:
            sides = self._by_prediction(dataset, model, positive, limit)
        order = chain.from_iterable(zip_longest(*sides))
        self._taken = dataset.rows_at([index for index in order if index is not None])
        return self._taken

    def more_negatives(
        self, dataset: Dataset, model: Model, classes: Mapping[str, int | None]
    ) -> list[Row]:
        """The labelled negative rows that follow those of `take`. Each costs one query, and a rate
        of a few percent cannot be told from a sample of the attacked rows' size."""
        if not self._taken or dataset.label_column is None:
            return []
        positive = positive_classes(self.settings.positive, model)
        _, negatives = self._by_label(dataset, classes, positive, MOST_NEGATIVES)
        return dataset.rows_at(negatives[self.settings.limit :])

    def affordable(self, model: Model, budget: int) -> int:
        """How many of `more_negatives` the run scores. `budget` is a server's queries for a row."""
        settings, most = self.settings, [MOST_NEGATIVES]
        limit = settings.limit or 0
        if model.traits.is_served:
            most.append(limit * budget // _SHARE)
        if is_smoothed(model):  # which reads dozens of copies of each text
            most.append(MOST_NEGATIVES // 10)
        if settings.max_queries:
            passes = _AUDIT_PASSES if isinstance(settings, AuditSettings) else 1
            most.append(settings.max_queries // (_SHARE * passes))
        return max(min(most) - limit, 0)

    def _by_label(
        self,
        dataset: Dataset,
        classes: Mapping[str, int | None],
        positive: Collection[int],
        limit: int,
    ) -> _Sides:
        marks = {label: index in positive for label, index in classes.items() if index is not None}
        return dataset.sample_sides(marks, limit, self.settings.sample_seed)

    def _by_prediction(
        self, dataset: Dataset, model: Model, positive: Collection[int], limit: int
    ) -> _Sides:
        """Classify unlabelled rows in random order, until the detector has fired on `limit`."""
        model.require({Ability.LABELS}, by="--positive")
        classify: Service[Fields, Array] = Service(model.logits, remember=False)

        def fires(row: Row) -> Steps[tuple[int, bool]]:
            try:
                (logits,) = yield from classify.ask([row.fields])
            except (Exception, SystemExit):  # take the row, so that the run reports its error
                return row.index, True
            return row.index, int(logits.argmax()) in positive

        rows = (row for row in dataset.shuffled(self.settings.sample_seed) if row.has_text)
        with Progress(limit, 0, "positive rows found", self.shown) as bar:
            scheduler = Scheduler(batch_size(self.settings, model), bar.pulse)
            positives: list[int] = []
            negatives: list[int] = []
            for index, fired in scheduler.run(map(fires, rows)):
                if fired:
                    positives.append(index)
                    bar.advance()
                elif len(negatives) < limit:
                    negatives.append(index)
                if len(positives) == limit:
                    break
        return positives, negatives

    def _from_baseline(self, dataset: Dataset) -> _Sides | None:
        """Two detectors fire on different unlabelled rows, so a run takes those of its baseline.
        `check_gates` refuses a baseline that does not fit."""
        ours = self.settings
        if not isinstance(ours, AttackSettings) or ours.baseline is None:
            return None
        path = Path(ours.baseline).expanduser()
        is_audit = read_kind(path) == AUDIT.kind
        folder = RunFolder(path, AUDIT) if is_audit else RunFolder(path, ATTACK)
        saved = folder.header()
        sample = saved.settings.limit, saved.settings.sample_seed, saved.data.rows
        if not saved.data.balanced or sample != (ours.limit, ours.sample_seed, len(dataset)):
            return None
        is_negative = {row.index: row.is_negative for row in folder.rows()}
        order = dataset.order(ours.sample_seed)
        taken = [index for index in order if index in is_negative]
        return [i for i in taken if not is_negative[i]], [i for i in taken if is_negative[i]]
