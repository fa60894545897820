"""The step of `harden` that fits a detector's shield."""

from robustkit.core.errors import IncompatibleError, describe
from robustkit.core.progress import log_progress
from robustkit.inputs.task import BoundTask, ShieldOrder
from robustkit.runs.harden import HardenRun
from robustkit.training.session import TrainingSession


def add_shield(task: BoundTask, order: ShieldOrder, session: TrainingSession[HardenRun]) -> None:
    """Fit and save it, unless an earlier start of the run has. A model that allows none keeps its
    repair, and the summary says why."""
    run = session.run
    if run.shield is None:
        log_progress("Fitting the shield.", session.shown)
        try:
            record, save, notes = task.fit_shield(order)
        except IncompatibleError as error:
            run.notes.append(f"There is no shield.py. {describe(error)}")
            return
        run.notes += notes
        session.save_files(save)
        run.shield = record
        session.save_header()
