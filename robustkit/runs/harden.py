"""The records of `harden`: those of a training run, plus the defenses and their evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from robustkit.runs import train
from robustkit.runs.attack.evidence import Paired
from robustkit.runs.attack.records import Flag, Outcome, ThreatInfo
from robustkit.runs.attack.task import task_type
from robustkit.runs.base import Record, Schema
from robustkit.runs.folder import RunFolder
from robustkit.runs.settings import Count, DecisionSettings, HardenSettings
from robustkit.runs.shield import DetectorRates, ShieldFit
from robustkit.runs.shortcuts import ShortcutsAgain
from robustkit.runs.stats import Fraction
from robustkit.runs.train import Epoch, Metrics, TrainRun, TrainSummary

PRETRAINING, TEACHER, PLAIN = "pretraining", "teacher", "plain"
BEFORE, CONTROL, AFTER, REPAIRED, SHIELDED = "before", "control", "after", "repaired", "shielded"
"""The subfolders of the attacks on MODEL, on the control model, on the hardened checkpoint, and on
that checkpoint behind its repair and behind its shield."""
PROBED = (f"{BEFORE}-shortcuts", f"{AFTER}-shortcuts")
"""The subfolders of the probes that follow the defense `counterexamples`."""
SHIELDED_ROWS = 50
"""A detector's default for `evaluation.rows`, since a row that holds uses its whole budget."""
UNSEEN = "-unseen"
"""The suffix of the subfolder in which the same model meets the attack that was not trained on."""


@dataclass(frozen=True)
class Evaluation:
    """The parameters of the attack on the dev rows, which `--set evaluation.KEY` changes."""

    rows: Count = 200
    budget: Count | None = None
    unseen: str | None = None
    """The attack that was not trained on. A detector's default is `tricks` and `append`. Another
    model's is `deepwordbug`, or `transforms` if it has no scores or its data no Latin letters."""


class AttackedModel(Record):
    """One model's results under attack."""

    model: str
    clean_accuracy: Fraction | None
    robust_accuracy: Fraction | None
    outcomes: dict[Outcome, int]
    flags: list[Flag]
    proved_accuracy: Fraction | None = None
    recall: Fraction | None = None
    robust_recall: Fraction | None = None
    false_positive_rate: Fraction | None = None
    on_negatives: Fraction | None = None
    """The false positive rate on the rows of `--negatives`."""
    unseen: "AttackedModel | None" = None
    """Its results under the attack that was not trained on."""
    worst_case: Fraction | None = None
    """The share of the rows that neither attack flips. None before format 3."""

    @property
    def clean(self) -> Fraction | None:
        return self.clean_accuracy or self.recall

    @property
    def robust(self) -> Fraction | None:
        return self.robust_accuracy or self.robust_recall


class BeforeAndAfter(Record):
    """The results of attacking the model before and after hardening.

    `clean` and `robust` pair `before` with `after`. They and `before` are None if there was no
    model to compare with.

    `plain` is the control model, which was trained in the same way but without the defense. If
    MODEL had no head, the control model is `before`. `defense` pairs the control model with
    `after`, on the rows that training never saw.

    `repaired` is `after` behind all that it is deployed with. `repair` pairs the two, and `overall`
    pairs `before` with `repaired`. A model that was not trained is `before`, and behind its repair
    it is `after`.
    """

    threat: ThreatInfo | None
    before: AttackedModel | None
    after: AttackedModel
    clean: Paired | None
    robust: Paired | None
    plain: AttackedModel | None = None
    defense: Paired | None = None
    repaired: AttackedModel | None = None
    repair: Paired | None = None
    overall: Paired | None = None
    shielded: AttackedModel | None = None
    """A detector behind its shield. `shield` pairs `before` with it."""
    shield: Paired | None = None
    unseen_attack: str | None = None
    unseen_change: Paired | None = None
    """From `before` to what is deployed, under the attack that was not trained on."""
    on_seen_rows: bool = False
    """Whether a model may have been trained on the rows, which then support no verdict."""

    @property
    def sides(self) -> dict[str, AttackedModel]:
        """The attacked models, by their subfolders."""
        every = {
            BEFORE: self.before,
            CONTROL: self.plain,
            AFTER: self.after,
            REPAIRED: self.repaired,
            SHIELDED: self.shielded,
        }
        return {name: side for name, side in every.items() if side}


class Detection(Record):
    """A detector's rates on the clean dev rows, at each stage of holding its false positives."""

    before: DetectorRates
    """Of MODEL, or of the control model if MODEL had no head."""
    trained: DetectorRates
    held: DetectorRates
    """After the bias was lowered, or at `threshold`. If neither was needed, equal to `trained`."""
    threshold: float | None = None
    """For a head without a bias, the threshold that holds the false positive rate."""
    dev: Metrics | None = None
    """The figures of the saved checkpoint, if its bias was lowered after the last epoch."""


class ChangedWord(NamedTuple):
    old: str
    new: str
    times: int


class CleanChanges(Record):
    """Clean rows are rows that no attack has edited. Of a detector's, only the negative ones count,
    since the positive ones may hold disguises of their own."""

    rows: Fraction
    """The share of the rows that the repair changes."""
    words: Fraction
    """The share of their words that it changes."""
    top_words: list[ChangedWord]
    """The most frequent changes, the most frequent first."""


class HardenRun(TrainRun):
    kind: str = "harden"
    settings: HardenSettings
    defenses: dict[str, dict[str, Any]] = {}
    training_seconds: float | None = None
    evaluation: BeforeAndAfter | None = None
    loader: Literal["transformers", "robustkit"] | None = None
    """What loads the checkpoint. None if there is none, and in a run that has no repair."""
    bias_shift: float = 0.0
    """By how much a detector's positive logits were lowered, to hold its false positive rate."""
    detection: Detection | None = None
    shield: ShieldFit | None = None
    clean_changes: CleanChanges | None = None
    counterexamples: int = 0
    """How many a scikit-learn pipeline was fitted again with."""
    shortcuts: ShortcutsAgain | None = None

    @property
    def is_refitted(self) -> bool:
        """Whether the folder holds a scikit-learn pipeline."""
        return bool(self.counterexamples or (self.shield and self.shield.is_refitted))

    @property
    def is_trained(self) -> bool:
        """False if MODEL cannot be trained, so that only its repair was fitted."""
        return bool(self.defenses)

    @property
    def lines_due(self) -> int | None:
        return super().lines_due if self.is_trained else 0

    @property
    def title(self) -> str:
        return ",".join(self.defenses) or ("counterexamples" if self.counterexamples else "repair")

    @property
    def children(self) -> tuple[str, ...]:
        every = (BEFORE, CONTROL, AFTER, REPAIRED, SHIELDED)
        attacks = every if self.dev or not self.is_trained else ()
        control = (PLAIN,) if self.dev or task_type(self.settings).costs else ()
        unseen = (name + UNSEEN for name in attacks)
        return (PRETRAINING, TEACHER, *control, *attacks, *unseen, *PROBED)

    @property
    def deploys_shield(self) -> bool:
        """Whoever asks for `--windows` deploys those, with the repair."""
        return self.shield is not None and not self.settings.windows

    def as_deployed(self) -> Self:
        """The run with the threshold that its checkpoint needs, if that is not the given one."""
        if not (self.detection and self.detection.threshold):
            return self
        settings = self.settings.model_copy(update={"threshold": {"": self.detection.threshold}})
        return self.model_copy(update={"settings": settings})

    def decision_settings(self) -> DecisionSettings:
        """How its task reads a checkpoint, without windows."""
        own = self.settings.model_dump(include=DecisionSettings.model_fields.keys() - {"windows"})
        labels = {} if self.model.multi_label else {"labels": self.model.classes}
        return DecisionSettings.model_validate(own | labels)

    def identity(self) -> dict[str, object]:
        identity = super().identity() | {"the defense": self.defenses}
        if not self.is_trained:  # it then sets only the size of a request
            del identity["--batch-size"]
        return identity

    def inherit(self, saved: Self) -> None:
        super().inherit(saved)
        self.training_seconds, self.bias_shift = saved.training_seconds, saved.bias_shift
        self.detection, self.shield = saved.detection, saved.shield
        if saved.shield:  # it is not fitted again, and its notes still hold
            self.notes = list(dict.fromkeys([*self.notes, *saved.notes]))


class HardenSummary(TrainSummary):
    kind: str = "harden"
    training_seconds: float | None
    """The training time, including pretraining and excluding the evaluation."""
    evaluation: BeforeAndAfter | None
    detection: Detection | None = None
    shield: ShieldFit | None = None
    clean_changes: CleanChanges | None = None
    shortcuts: ShortcutsAgain | None = None
    texts_sent: int | None = None
    """For a model that was not trained, every text that reached it."""


def summarize(run: HardenRun, records: Iterable[Epoch]) -> HardenSummary:
    if run.detection and run.detection.dev:
        records = [epoch.model_copy(update={"dev": run.detection.dev}) for epoch in records]
    return HardenSummary(
        **train.summarize(run, records).model_dump(exclude={"kind"}),
        training_seconds=run.training_seconds,
        evaluation=run.evaluation,
        clean_changes=run.clean_changes,
        detection=run.detection,
        shield=run.shield,
        shortcuts=run.shortcuts,
        texts_sent=run.texts_sent,
    )


HARDEN = Schema("harden", HardenRun, Epoch, summarize)
HardenFolder = RunFolder[HardenRun, Epoch, HardenSummary]
