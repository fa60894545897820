"""The `harden` verb."""

import gc
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from robustkit.api import options as opt
from robustkit.api.harden.evaluate import before_and_after
from robustkit.api.harden.plan import Order, arm, read_order
from robustkit.api.inputs import architecture, run_folder
from robustkit.api.results import HardenResult, Interrupted
from robustkit.api.train.setup import Enrolled, enrol, refuse_slips
from robustkit.api.train.splits import Sources
from robustkit.core.distributed import team
from robustkit.core.progress import announce, tell
from robustkit.data.dataset import DataSource
from robustkit.defenses.compose import Hardening
from robustkit.runs.folder import Recorder
from robustkit.runs.harden import HARDEN, PLAIN, PRETRAINING, HardenFolder, HardenRun
from robustkit.runs.settings import TrainSettings
from robustkit.runs.train import TRAIN, TrainFolder, TrainRun
from robustkit.training.loop import opened, run_epochs, teach
from robustkit.training.model_init import take_body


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
    **options: Any,
) -> HardenResult:
    """Fine-tune a model so that it is harder to fool. The same call resumes.

    Args:
        model: As for `train`.
        data: Labelled rows. Without labels, `moco` and `in-batch` save a pretrained encoder.
        dev: Rows on which the result is attacked, beside MODEL and a twin without the defense.
        unlabeled: Texts to pretrain on. The default is those of `data`.
        out: Receives the checkpoint and the run's record.
        **options: The command line's, such as `defense="moco,freelb"` or `threat="typo"`.
            `defense` also takes `robustkit.defenses.Defense` objects.
    """
    options = opt.gather(config, options | {"out": out, "dev": dev, "unlabeled": unlabeled})
    out, dev = options.pop("out", None), options.pop("dev", None)
    order = read_order(model, options)
    refuse_slips(model, out, order.settings)
    announce("Reading the data and loading the model…", shown=progress)
    needs_labels = bool(architecture(model)) or not order.lineup.only_pretrains
    sources = Sources.read(data, dev, order.settings, needs_labels)
    enrolled = _enrol(model, sources, order)
    arm(order, enrolled, sources)
    run = _header(enrolled.run, order)
    folder = HardenFolder(run_folder(out, run), HARDEN)
    try:
        with opened(run, folder, fresh) as recorder:
            if recorder:
                for note in run.notes:
                    tell(note, progress)
                _train(order, enrolled, run, folder.path, recorder, progress)
                run.training_seconds = run.training_seconds or recorder.stamp().seconds
                recorder.save("running")
            team().disband()
            if recorder and sources.dev:
                gc.collect()  # the optimizer's moments, whose room the attacks need
                twin = _plain_twin(model, sources, order, folder.path / PLAIN, progress)
                given = model if enrolled.had_head else None
                material = enrolled.lesson.material
                run.evaluation = before_and_after(
                    given, twin, material, sources, order, folder.path, progress
                )
    except KeyboardInterrupt:
        raise Interrupted(HardenResult(folder.path)) from None
    return HardenResult(folder.path)


def _enrol(model: Any, sources: Sources, order: Order) -> Enrolled:
    """A defense keeps its last epoch, since clean accuracy on dev would choose against it."""
    shared = order.settings.model_dump(include=set(TrainSettings.model_fields))
    usual = {} if order.lineup.is_plain else {"select": "last"}
    arguments = order.arguments | {"train": usual | order.arguments["train"]}
    return enrol(model, sources, TrainSettings(**shared), arguments)


def _header(plain: TrainRun, order: Order) -> HardenRun:
    defenses: dict[str, Any] = {
        each.name: asdict(each) if is_dataclass(each) else {} for each in order.lineup.defenses
    }
    own = {"kind": HARDEN.kind, "settings": order.settings, "defenses": defenses}
    run = HardenRun.model_validate(dict(plain) | own)
    if (pretraining := order.lineup.pretraining) and not run.model.classes:
        run.schedule = pretraining.schedule(run.schedule)
    return HardenRun.model_validate_json(run.model_dump_json())  # as it will be read back


def _train(
    order: Order, enrolled: Enrolled, run: HardenRun, path: Path, recorder: Recorder, shown: bool
) -> None:
    plain, header, _ = enrolled
    if pretraining := order.lineup.pretraining:
        lesson, schedule = pretraining.lesson(), pretraining.schedule(header.schedule)
        if not run.model.classes:
            run_epochs(lesson, run, path, recorder, shown)
            return
        tell(f"Pretraining with {pretraining.name}.", shown)
        stage = {"schedule": schedule, "train_rows": lesson.size, "dev": None, "dev_rows": 0}
        folder = TrainFolder(path / PRETRAINING, TRAIN)
        teach(lesson, header.model_copy(update=stage | {"notes": []}), folder, False, shown)
        take_body(plain.model, folder.path)
        tell("Fine-tuning.", shown)
    run_epochs(Hardening(plain, order.lineup, run.settings.seed), run, path, recorder, shown)


def _plain_twin(model: Any, sources: Sources, order: Order, path: Path, shown: bool) -> Path | None:
    """Training alone changes how a model holds up, and that must not be put down to the defense."""
    if order.lineup.is_plain:
        return None
    tell("Training a model without the defense, to compare with.", shown)
    lesson, header, _ = _enrol(model, sources, order)
    teach(lesson, header, TrainFolder(path, TRAIN), False, shown)
    return path
