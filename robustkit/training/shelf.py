"""Training runs that probes keep in the cache, each under a name that follows from its header."""

from safetensors.torch import load_model

from robustkit.core.cache import cache_folder
from robustkit.core.progress import tell
from robustkit.runs.resume import folder_name
from robustkit.runs.training import TRAIN, TrainFolder, TrainRun
from robustkit.training.lessons import Lesson
from robustkit.training.loop import teach


def teach_once(name: str, lesson: Lesson, run: TrainRun, shown: bool) -> TrainFolder:
    """Leave the lesson's model at its best epoch, by as much training as is still to do."""
    folder = TrainFolder(cache_folder() / "trained" / folder_name(run), TRAIN)
    saved = folder.header() if folder.holds_run else None
    damaged = bool(saved and saved.missing_files(folder.path))
    if saved and saved.status == "finished" and not damaged:
        tell(f"Reusing {name}.", shown)
    else:
        tell(f"Training {name}.", shown)
        teach(lesson, run, folder, fresh=damaged, shown=shown)
    load_model(lesson.model.network, folder.path / "model.safetensors", device=lesson.model.device)
    return folder
