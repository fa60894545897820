"""From MODEL and DATA to a model that is ready to train, for `train` and `harden`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from robustkit.core.errors import InputError
from robustkit.inputs.options import PathLike
from robustkit.inputs.sources import architecture, model_options, model_source
from robustkit.models import Model
from robustkit.models.loading import load_base
from robustkit.models.wrappers.smoothed import Smoothed
from robustkit.models.wrappers.threshold import Thresholded
from robustkit.runs.base import ModelInfo
from robustkit.runs.folder import read_header
from robustkit.runs.settings import DecisionSettings, TrainSettings
from robustkit.runs.train import Schedule, TrainRun, Vocabulary
from robustkit.training.splits import RawSplits, make_splits

if TYPE_CHECKING:
    from robustkit.training.task import TrainingTask

Arguments = Mapping[str, Mapping[str, Any]]

_MOST_HEAD_RATE = 100


class TrainingSetup(NamedTuple):
    """A model that is ready to train. `had_head` says whether MODEL was already a classifier."""

    task: "TrainingTask"
    """Ordinary fine-tuning."""
    run: TrainRun
    had_head: bool
    victim: Model
    """The model behind its thresholds, if it has any."""


def settable(model: Any) -> dict[str, Any]:
    """The parameter classes that `--set` can change in any training run."""
    return {"train": Schedule} | ({"vocabulary": Vocabulary} if architecture(model) else {})


def check_training_options(model: Any, out: PathLike | None, settings: TrainSettings) -> None:
    """Refuse options that do not suit MODEL, and an `--out` that would overwrite it."""
    if architecture(model):
        return
    if settings.vectors:
        raise InputError("--vectors is for bilstm, cnn and average. Leave it out.")
    if out is None or not isinstance(model, str | os.PathLike):
        return
    source = Path(model).expanduser()
    if source.is_dir() and source.resolve().is_relative_to(Path(out).expanduser().resolve()):
        raise InputError(f"--out {out} holds the checkpoint to start from. Choose a new folder.")


def open_for_training(model: Any, settings: TrainSettings) -> Model:
    """Load MODEL without any thresholds, since an encoder has no classes for them yet."""
    from robustkit.models.torch_utils import seeded_torch

    with seeded_torch("loading", settings.seed):  # for weights that the checkpoint lacks
        return load_base(model, **model_options(settings))


def setup_training(
    model: Any,
    sources: RawSplits,
    settings: TrainSettings,
    arguments: Arguments,
    decision: DecisionSettings | None = None,
    given: Model | None = None,
) -> TrainingSetup:
    """Load or build the model, split the data, and make the run's header.

    `decision` has a detector's labels and thresholds. `given` is MODEL, if it is loaded already.
    """
    from robustkit.training import model_init
    from robustkit.training.task import MultiLabelTask, needs_balance

    def thresholded(model: Model) -> Thresholded | None:
        if not (decision and decision.is_thresholded):
            return None
        return Thresholded(model, decision.threshold, decision.positive)

    if papers := architecture(model):
        splits, run = make_splits(sources, settings, ())
        vocabulary = Vocabulary(**arguments["vocabulary"])
        spec = model_init.spec_from_splits(papers, splits, vocabulary, run)
        classifier: Any = spec.build(settings.seed)
        had_head = False
    else:
        given = given or open_for_training(model, settings)
        classifier = model_init.trainable(given, model, bool(decision and decision.positive))
        had_head = bool(classifier.classes or classifier.multilabel_classes)
        if labels := classifier.multilabel_classes:
            detector = thresholded(classifier)
            assert detector is not None
            splits, run = make_splits(sources, settings, detector.classes, labels)
        else:
            splits, run = make_splits(sources, settings, classifier.classes)
            # Without labels a head only shows which positions to pool, and is not saved.
            outputs = splits.classes or classifier.classes or ("0", "1")
            classifier = model_init.with_head(classifier, outputs, settings.seed)
        if isinstance(given, Smoothed):
            run.notes.append(f"{given.name} is smoothed. Training starts from its network alone.")
    source = None if papers else model_source(model)
    run.model = ModelInfo(
        name=classifier.name,
        source=source,
        classes=run.model.classes,
        multi_label=bool(classifier.multilabel_classes),
    )
    run.fingerprints.model = classifier.fingerprint()
    run.fingerprints.setup = classifier.setup_fingerprint()
    run.dev_may_be_seen |= had_head and _may_have_seen_dev(source, run)
    run.arithmetic = model_init.training_precision(classifier, settings.precision)
    usual, kind = model_init.training_defaults(classifier)
    if not (papers or had_head):
        # Adam moves each weight by about the rate, whatever its gradient. At the encoder's rate,
        # a new head's logits stay too small to tell many classes apart.
        usual = replace(usual, head_rate=float(min(len(classifier.classes) - 1, _MOST_HEAD_RATE)))
    flags = {"epochs": settings.epochs, "batch_size": settings.batch_size}
    run.schedule = model_init.override(usual, **flags | dict(arguments["train"]))
    if "balance" not in arguments["train"] and not kind.sums_loss:
        run.schedule = replace(run.schedule, balance=needs_balance(splits, run.schedule.epochs))
    if (detector := thresholded(classifier)) and classifier.multilabel_classes:
        task: TrainingTask = MultiLabelTask(classifier.as_detector(), splits, detector)
    else:
        task = kind(classifier, splits)
    if run.schedule.balance:
        task.balance()
    return TrainingSetup(task, run, had_head, detector or classifier)


def _may_have_seen_dev(source: str | None, run: TrainRun) -> bool:
    """A classifier may have been fitted on all of DATA, unless its own record shows that it held
    out the same rows. `--dev` is taken for new, unless that record has it as training data."""
    try:
        earlier = read_header(Path(source)) if source else {}
    except InputError:  # robustkit did not train it
        earlier = {}
    if run.dev:
        return bool(run.dev.source) and run.dev.source == earlier.get("data", {}).get("source")
    is_same_split = earlier.get("fingerprints", {}).get("dev_data") == run.fingerprints.dev_data
    return not is_same_split or earlier.get("dev_may_be_seen", False)
