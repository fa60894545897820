"""Training runs that probes keep in the cache, each under a name that follows from its header."""

import shutil
from pathlib import Path

from safetensors.torch import load_file
from torch import nn

from robustkit.core.errors import InputError, RobustkitError, listing
from robustkit.core.files import cache_folder, writing_to
from robustkit.core.progress import log_progress, warn
from robustkit.runs.folder import edited_files, read_header
from robustkit.runs.session import folder_name
from robustkit.runs.train import TRAIN, TrainFolder, TrainRun
from robustkit.training.loop import fit
from robustkit.training.task import TrainingTask


def fit_cached(name: str, task: TrainingTask, run: TrainRun, shown: bool) -> TrainFolder:
    """Leave the task's model at its best epoch. Only what the cache lacks is trained."""
    folder = TrainFolder(cache_folder() / "trained" / folder_name(run), TRAIN)
    with writing_to(f"the cache, ROBUSTKIT_CACHE={cache_folder()}"):
        folder.path.parent.mkdir(parents=True, exist_ok=True)
        if _is_damaged(folder):
            warn(f"{folder.path} is damaged, so it is trained again.")
            shutil.rmtree(folder.path)
    if folder.holds_run and folder.header().status == "finished":
        log_progress(f"Reusing {name}.", shown)
    else:
        log_progress(f"Training {name}.", shown)
        fit(task, run, folder, fresh=False, shown=shown)
    load_weights(task.model.network, folder.path / "model.safetensors")
    return folder


def _is_damaged(folder: TrainFolder) -> bool:
    path = folder.path
    if not folder.holds_run:
        return any(path.glob("*.safetensors"))
    try:
        folder.check()
        return bool(folder.header().missing_files(path) or edited_files(path, read_header(path)))
    except InputError:
        return True


def load_weights(network: nn.Module, path: Path) -> None:
    """Copy saved weights into a network. safetensors' `load_model` refuses an LSTM on CUDA, whose
    weights are parts of one buffer. Weights that are tied are saved under one of their names."""
    saved, own = load_file(path), network.state_dict(keep_vars=True)
    covered = {id(own[name]) for name in saved if name in own}
    missing = [name for name, weight in own.items() if id(weight) not in covered]
    if strays := missing + sorted(saved.keys() - own.keys()):
        raise RobustkitError(
            f"{path} does not fit the model at {listing(strays, 3)}. Delete its folder."
        )
    network.load_state_dict(saved, strict=False)
