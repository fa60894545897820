"""The `train` and `harden` verbs."""

from typing import Any, Unpack

from robustkit.api.options import HardenOptions, TrainOptions
from robustkit.api.redaction import redactable
from robustkit.api.results import HardenResult, TrainResult
from robustkit.core.distributed import process_group
from robustkit.core.memory import keep_few_kernels
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.sources import run_folder
from robustkit.runs.settings import TrainSettings
from robustkit.runs.train import TRAIN, TrainFolder
from robustkit.training.setup import check_training_options, settable, setup_training
from robustkit.training.splits import RawSplits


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
    **options: Unpack[TrainOptions],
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
    keep_few_kernels()
    call = opt.Call.of({**options, "dev": dev}, config, out, fresh, progress)
    dev = call.options.pop("dev", None)
    settings = opt.validate(TrainSettings, call.options)
    arguments = opt.configure(settable(model), settings.set)
    settings = settings.model_copy(update={"set": opt.flatten(arguments)})
    check_training_options(model, call.out, settings)
    call.announce_loading()
    sources = RawSplits.read(data, dev, settings)

    from robustkit.training.loop import fit

    task, run, *_ = setup_training(model, sources, settings, arguments)
    folder = TrainFolder(run_folder(call, run), TRAIN)
    fit(task, run, folder, fresh, progress)
    process_group().continue_alone()
    return TrainResult(folder.path)


@redactable
def harden(
    model: Any,
    data: DataSource,
    *,
    dev: DataSource | None = None,
    unlabeled: DataSource | None = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Unpack[HardenOptions],
) -> HardenResult:
    """Fine-tune a model so that it is harder to fool, and fit a repair to deploy in front of it.

    A detector also gets a shield. The same call resumes.

    Args:
        model: As for `train`. Any other model that `attack` takes is not fine-tuned.
        data: Labelled rows. Without labels, `moco` and `in-batch` save a pretrained encoder.
        dev: Rows that `model` was not trained on. On them, the result is attacked with and without
            its repair, and so are `model` and a control model that is trained without the defense.
        unlabeled: Texts without labels. With them, the default defense also pretrains and
            self-trains on them. Without them, `moco` and `in-batch` take those of `data`.
        out: The folder for the checkpoint and the run's record. The default is under `./runs`.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's, such as `defense="moco,freelb"` or `threat="typo"`.
            `defense` also takes `Data` and `Step` objects.
    """
    from robustkit.defenses.hardening.run import harden_model

    given = {**options, "dev": dev, "unlabeled": unlabeled}
    keep_few_kernels()
    call = opt.Call.of(given, config, out, fresh, progress)
    return HardenResult(harden_model(model, data, call.options.pop("dev", None), call))
