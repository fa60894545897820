"""Fitting a scikit-learn pipeline again, with counter-examples."""

from collections.abc import Sequence
from functools import partial

from robustkit.core.hashing import fingerprint
from robustkit.defenses.hardening.plan import HardenPlan
from robustkit.inputs.task import BoundTask
from robustkit.models import Model
from robustkit.models.black_box import as_inputs
from robustkit.models.sklearn import EstimatorModel, save_pipeline
from robustkit.runs.harden import HardenRun
from robustkit.runs.train import TrainRun
from robustkit.training.session import TrainingSession
from robustkit.training.splits import Example, Splits


def counterexamples_for(
    plan: HardenPlan, splits: Splits, task: BoundTask, header: TrainRun
) -> Sequence[Example]:
    """The rows to fit on, if the plan has that defense. The header gets their fingerprint."""
    if (defense := plan.counterexamples) is None:
        return []
    defense.read(splits.train, task, plan.settings.seed)
    header.fingerprints.teacher = fingerprint(list(defense.shortcuts.items()), defense.share)
    return defense.in_place()


def refit(model: Model, rows: Sequence[Example], session: TrainingSession[HardenRun]) -> Model:
    assert isinstance(model, EstimatorModel)
    inputs = as_inputs([each.fields for each in rows])
    pipeline = model.fitted_again(list(zip(inputs, (each.label for each in rows), strict=True)))
    session.save_files(partial(save_pipeline, pipeline))
    return model.with_pipeline(pipeline)
