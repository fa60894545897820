"""Going on with the run that a folder already holds."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from robustkit.api.attack.plan import AttackPlan
from robustkit.api.inputs import batch_size, run_folder, same_scores
from robustkit.api.options import PathLike
from robustkit.attacks.engine.scheduler import Scheduler
from robustkit.attacks.steps import Service, Steps
from robustkit.core.errors import RobustkitError, describe
from robustkit.models.logits import Array, softmax
from robustkit.models.stochastic import sampler_for
from robustkit.runs.attack.records import AttackRow, AttackRun, Outcome
from robustkit.runs.folder import RunFolder
from robustkit.runs.resume import differences, first_free
from robustkit.text import Fields

_SAME_DRAWS = 0.5  # by which a random model's votes may now favour another class
_RANDOM_ROWS = 16  # to check of a random model, each of whose answers takes many draws


def changes_since(
    folder: RunFolder[Any, AttackRow, Any], run: AttackRun, plan: AttackPlan
) -> list[str]:
    """How `run` differs from the one that the folder holds. Where no fingerprint can tell, the
    model of the `plan` classifies the saved texts again."""
    saved = folder.header()
    if changes := differences(saved, run):
        return changes
    if run.model.random and not saved.model.random:
        return ["the model answers at random now"]
    run.model.random = saved.model.random  # the trial may miss what a run has noticed
    if run.is_pinned or _answers_as_before(plan, folder.rows(), run.model.random):
        return []
    return ["the model scores the saved rows differently now"]


def own_folder(out: PathLike | None, run: AttackRun, plan: AttackPlan, schema: Any) -> Path:
    """`out`, or else the default folder that is this model's own."""

    def holds_another(path: Path) -> bool:
        folder = RunFolder(path, schema)
        return folder.holds_run and bool(changes_since(folder, run.model_copy(deep=True), plan))

    path = run_folder(out, run)
    return path if out is not None or run.is_pinned else first_free(path, holds_another)


def rows_done(folder: RunFolder[Any, AttackRow, Any]) -> dict[int, Outcome]:
    return {row.index: row.outcome for row in folder.rows() if row.outcome is not Outcome.ERROR}


def _answers_as_before(plan: AttackPlan, rows: Iterable[AttackRow], random: bool) -> bool:
    model = plan.model
    classify: Service[Fields, Array] = Service(
        sampler_for(model).verdict if random else model.logits
    )

    def is_same(logits: Array, prediction: str | None, scores: list[float] | None) -> bool:
        index = model.classes.index(prediction or "")
        if random:
            return bool(softmax(logits).max() - softmax(logits)[index] <= _SAME_DRAWS)
        close = scores is None or same_scores(model, model.scores(logits), scores)
        return bool(logits.argmax() == index and close)

    def check(row: AttackRow) -> Steps[bool]:
        saved = {tuple(row.original): (row.prediction_before, row.scores_before)}
        if row.adversarial:
            saved[tuple(row.adversarial)] = (row.prediction_after, row.scores_after)
        try:
            answers = yield from classify.ask(list(saved))
        except Exception as error:
            raise RobustkitError(
                f"The model failed on row {row.index}, which it answered before. {describe(error)}"
            ) from error
        return all(is_same(now, *then) for now, then in zip(answers, saved.values(), strict=True))

    scored = (row for row in rows if row.outcome.counts or row.is_negative)
    checks = map(check, islice(scored, _RANDOM_ROWS if random else None))
    return all(Scheduler(batch_size(plan.run.settings, model)).run(checks))
