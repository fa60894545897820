"""From MODEL and DATA to a model that is ready to train, for `train` and `harden`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from robustkit.api.inputs import architecture, model_source, open_model
from robustkit.api.options import PathLike
from robustkit.api.train.splits import RawSplits, make_splits
from robustkit.core.errors import InputError
from robustkit.runs.base import ModelInfo
from robustkit.runs.settings import TrainSettings
from robustkit.runs.train import Schedule, TrainRun, Vocabulary

if TYPE_CHECKING:
    from robustkit.training.task import TrainingTask

Arguments = Mapping[str, Mapping[str, Any]]


class TrainingSetup(NamedTuple):
    """A model that is ready to train. `had_head` says whether MODEL was already a classifier."""

    task: "TrainingTask"
    """Ordinary fine-tuning."""
    run: TrainRun
    had_head: bool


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


def setup_training(
    model: Any, sources: RawSplits, settings: TrainSettings, arguments: Arguments
) -> TrainingSetup:
    """Load or build the model, split the data, and make the run's header."""
    from robustkit.models.torch_utils import seeded_torch
    from robustkit.models.wrappers.smoothing.model import Smoothed
    from robustkit.training import model_init

    had_head = False
    if papers := architecture(model):
        splits, run = make_splits(sources, settings, ())
        vocabulary = Vocabulary(**arguments["vocabulary"])
        classifier: Any = model_init.spec_from_splits(papers, splits, vocabulary, run).build(
            settings.seed
        )
    else:
        with seeded_torch("loading", settings.seed):  # for weights that the checkpoint lacks
            given = open_model(model, settings)
        classifier = model_init.trainable(
            given.base if isinstance(given, Smoothed) else given, model
        )
        had_head = bool(classifier.classes)
        splits, run = make_splits(sources, settings, classifier.classes)
        # Without labels a head only shows which positions to pool, and is not saved.
        outputs = splits.classes or classifier.classes or ("0", "1")
        classifier = model_init.with_head(classifier, outputs, settings.seed)
        if isinstance(given, Smoothed):
            run.notes.append(f"{given.name} is smoothed. Training starts from its network alone.")
    source = None if papers else model_source(model)
    run.model = ModelInfo(name=classifier.name, source=source, classes=run.model.classes)
    run.fingerprints.model = classifier.fingerprint()
    run.fingerprints.setup = classifier.setup_fingerprint()
    flags = {"epochs": settings.epochs, "batch_size": settings.batch_size}
    usual, kind = model_init.training_defaults(classifier)
    run.schedule = model_init.override(usual, **flags | dict(arguments["train"]))
    run.arithmetic = model_init.training_precision(classifier, settings.precision)
    return TrainingSetup(kind(classifier, splits), run, had_head)
