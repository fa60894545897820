"""The `train` verb."""

import os
from pathlib import Path
from typing import Any

from robustkit.api import options as opt
from robustkit.api.inputs import architecture, model_source, open_model, run_folder
from robustkit.api.results import Interrupted, TrainResult
from robustkit.api.studying import Sources, study
from robustkit.core.errors import InputError
from robustkit.core.progress import announce
from robustkit.data.dataset import DataSource
from robustkit.runs.base import ModelInfo
from robustkit.runs.settings import TrainSettings
from robustkit.runs.training import TRAIN, Schedule, TrainFolder, Vocabulary


def train(
    model: Any,
    data: DataSource,
    *,
    dev: DataSource | None = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> TrainResult:
    """Train a classifier, and keep the epoch that is best on dev. The same call resumes.

    Args:
        model: `"bilstm"`, `"cnn"` or `"average"`; or a transformers model, with or without a head,
            as a hub name, a folder or a `(model, tokenizer)` pair, which is left as it is.
        data: Labelled rows, in any form that `attack` takes.
        dev: The rows that choose the best epoch. The default is a tenth of `data`.
        out: Receives the checkpoint and the run's record.
        **options: The command line's, such as `epochs=2` or `set={"train.learning_rate": 2e-5}`.
    """
    options = opt.gather(config, options | {"out": out})
    out, in_config = options.pop("out", None), options.pop("dev", None)
    settings = opt.validate(TrainSettings, options)
    papers = architecture(model)
    methods: dict[str, Any] = {"train": Schedule} | ({"vocabulary": Vocabulary} if papers else {})
    arguments = opt.configure(methods, settings.set)
    settings = settings.model_copy(update={"set": opt.flatten(arguments)})
    _refuse_slips(model, out, papers, settings)
    announce("Reading the data and loading the model…", shown=progress)
    sources = Sources.read(data, in_config if dev is None else dev, settings)

    from robustkit.models.networks import seeded_torch
    from robustkit.training import students
    from robustkit.training.lessons import Balanced, Lesson
    from robustkit.training.loop import teach

    if papers:
        material, run = study(sources, settings, ())
        vocabulary = Vocabulary(**arguments["vocabulary"])
        student: Any = students.draft(papers, material, vocabulary, run).build(settings.seed)
    else:
        with seeded_torch("loading", settings.seed):  # for weights that the checkpoint lacks
            student = students.trainable(open_model(model, settings), model)
        material, run = study(sources, settings, student.classes)
        student = students.with_head(student, material.classes, settings.seed)
    source = None if papers else model_source(model)
    run.model = ModelInfo(name=student.name, source=source, classes=material.classes)
    run.fingerprints.model = student.fingerprint()
    flags = {"epochs": settings.epochs, "batch_size": settings.batch_size}
    usual = students.PAPERS if student.additive else Schedule()
    run.schedule = students.changed(usual, **flags | arguments["train"])
    run.arithmetic = students.arithmetic_for(student, settings.precision)
    folder = TrainFolder(run_folder(out, run), TRAIN)
    lesson = (Balanced if student.additive else Lesson)(student, material)
    try:
        teach(lesson, run, folder, fresh, progress)
    except KeyboardInterrupt:
        raise Interrupted(TrainResult(folder.path)) from None
    return TrainResult(folder.path)


def _refuse_slips(
    model: Any, out: opt.PathLike | None, papers: str | None, settings: TrainSettings
) -> None:
    if settings.vectors and not papers:
        raise InputError("--vectors is for bilstm, cnn and average. Leave it out.")
    if out is None or papers or not isinstance(model, str | os.PathLike):
        return
    source = Path(model).expanduser()
    if source.is_dir() and source.resolve().is_relative_to(Path(out).expanduser().resolve()):
        raise InputError(f"--out {out} holds the checkpoint to start from. Choose a new folder.")
