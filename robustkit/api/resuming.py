"""Going on with the run that a folder already holds."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from robustkit.api.inputs import RESCORED_ROWS, SAME_SCORE
from robustkit.api.planning import Plan
from robustkit.models.base import softmax
from robustkit.models.noise import sampler_for
from robustkit.runs.records import AttackRow, Outcome
from robustkit.runs.resume import adopt, differences
from robustkit.runs.summary import AttackFolder

_SAME_DRAWS = 0.5  # by which a random model may now favour another class: five standard errors


def take_over(folder: AttackFolder, plan: Plan) -> dict[int, Outcome]:
    """Check that the folder holds this very run, adopt its history, and give the rows done."""
    saved = folder.header()
    changes = differences(saved, plan.run)
    if plan.run.model.random and not saved.model.random:
        changes = changes or ["the model answers at random now"]
    plan.run.model.random = saved.model.random  # the trial may miss what a run has noticed
    unreadable_weights = plan.run.fingerprints.model is None
    if not changes and unreadable_weights and not _scores_as_before(plan, folder.rows()):
        changes = ["the model scores the saved rows differently now"]
    adopt(folder.path, saved, plan.run, changes)
    plan.run.arithmetic = saved.arithmetic
    return {row.index: row.outcome for row in folder.rows() if row.outcome is not Outcome.ERROR}


def _scores_as_before(plan: Plan, rows: Iterable[AttackRow]) -> bool:
    saved = {}
    for row in islice((row for row in rows if row.outcome.counts), RESCORED_ROWS):
        saved[tuple(row.original)] = (row.prediction_before, row.scores_before)
        if row.adversarial:
            saved[tuple(row.adversarial)] = (row.prediction_after, row.scores_after)
    model = plan.model
    if saved and plan.run.model.random:
        now = softmax(sampler_for(model).verdict(list(saved)))
        return all(
            each.max() - each[model.classes.index(prediction or "")] <= _SAME_DRAWS
            for each, (prediction, _) in zip(now, saved.values(), strict=True)
        )
    return not saved or all(
        model.classes[logits.argmax()] == prediction
        and (scores is None or np.allclose(model.scores(logits), scores, rtol=0, atol=SAME_SCORE))
        for logits, (prediction, scores) in zip(
            model.logits(list(saved)), saved.values(), strict=True
        )
    )
