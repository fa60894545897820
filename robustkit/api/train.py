"""The `train` verb."""

from typing import Any

from robustkit.api.redaction import redactable
from robustkit.api.results import TrainResult
from robustkit.core.distributed import process_group
from robustkit.core.progress import announce
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.sources import run_folder
from robustkit.runs.settings import TrainSettings
from robustkit.runs.train import TRAIN, TrainFolder
from robustkit.training.setup import check_training_options, settable, setup_training
from robustkit.training.sources import RawSplits


@redactable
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
    """Train a classifier, and keep the epoch that is best on the dev rows. The same call resumes.

    Args:
        model: `"bilstm"`, `"cnn"` or `"average"`; or a transformers model, with or without a head,
            as a hub name, a folder or a `(model, tokenizer)` pair. A pair is copied, not changed.
        data: Labelled rows, in any form that `attack` takes.
        dev: The rows that choose the best epoch. The default is a tenth of `data`.
        out: The folder for the checkpoint and the run's record. The default is under `./runs`.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's, such as `epochs=2` or `set={"train.learning_rate": 2e-5}`.
    """
    options = opt.gather(config, options | {"out": out})
    out, in_config = options.pop("out", None), options.pop("dev", None)
    settings = opt.validate(TrainSettings, options)
    arguments = opt.configure(settable(model), settings.set)
    settings = settings.model_copy(update={"set": opt.flatten(arguments)})
    check_training_options(model, out, settings)
    announce("Reading the data and loading the model…", shown=progress)
    sources = RawSplits.read(data, in_config if dev is None else dev, settings)

    from robustkit.training.loop import fit

    task, run, *_ = setup_training(model, sources, settings, arguments)
    folder = TrainFolder(run_folder(out, run), TRAIN)
    fit(task, run, folder, fresh, progress)
    process_group().continue_alone()
    return TrainResult(folder.path)
