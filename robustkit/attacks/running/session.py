"""Resuming an attack, and telling whether a folder holds the same one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from robustkit.attacks.running.plan import AttackPlan
from robustkit.attacks.scheduler import Scheduler, Service, Steps
from robustkit.core.errors import RobustkitError, describe
from robustkit.inputs.options import Call
from robustkit.inputs.sources import run_folder, same_scores
from robustkit.models.logits import Array, softmax
from robustkit.models.stochastic import sampler_for
from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.runs.attack.task import task_of
from robustkit.runs.base import Aspect
from robustkit.runs.folder import RunFolder
from robustkit.runs.migrations import changed_by_release
from robustkit.runs.session import RunSession, differences, first_free
from robustkit.text.words import Fields

Header = TypeVar("Header", bound=AttackRun)

_SAME_VOTES = 0.5  # the share by which a stochastic model's votes may now favour another class
_RANDOM_ROWS = 16  # few rows are checked, since each answer of such a model takes many samples
_SERVED_ROWS = 50  # since each answer of a server is paid for


def changes_since(
    folder: RunFolder[Any, AttackRow, Any], run: AttackRun, plan: AttackPlan
) -> Sequence[object]:
    """How `run` differs from the one that the folder holds. Where no fingerprint can tell, the
    plan's model classifies the saved texts again."""
    saved = folder.header()
    released = changed_by_release(saved, run)
    changes = [each for each in differences(saved, run) if each.name not in released]
    if [each.name for each in changes] == [Aspect.DATA]:
        return [task_of(run).why_other_rows(saved) or changes[0]]
    if changes:
        return changes
    if run.model.random and not saved.model.random:
        return ["the model is non-deterministic now"]
    if run.is_pinned or _answers_as_before(plan, folder.rows(), saved.model.random):
        return []
    return ["the model scores the saved rows differently now"]


def own_folder(call: Call, run: AttackRun, plan: AttackPlan, schema: Any) -> Path:
    """`--out`, or else a default folder that holds no run of another model."""

    def holds_another(path: Path) -> bool:
        folder = RunFolder(path, schema)
        return folder.holds_run and bool(changes_since(folder, run, plan))

    path = run_folder(call, run)
    return path if call.out is not None or run.is_pinned else first_free(path, holds_another)


class Spared(NamedTuple):
    """The work that an attack of an audit need not do, by the indices of the rows."""

    beyond_sample: frozenset[int] = frozenset()
    """The rows on which any one flip is enough."""
    settled: Mapping[int, AttackRow] = {}
    """The records of the rows that need no attack."""


@dataclass
class AttackSession(RunSession[Header, AttackRow, Any]):
    """The session of an attack, and the base of an audit's."""

    plan: AttackPlan
    is_part: bool = False
    """Whether it lies inside an audit, whose session has discarded what cannot be trusted."""
    spared: Spared = field(default_factory=Spared, kw_only=True)

    def changes(self, saved: Header) -> Sequence[object]:
        changes = changes_since(self.folder, self.run, self.plan)
        self.run.model.random = saved.model.random  # the trial may miss noise that a run has seen
        return changes

    def reason_to_repeat(self, saved: Header) -> str | None:
        if self.is_part:
            return None
        if self.run.has_other_candidates(saved):
            return "a space that you wrote offers other edits now"
        if reason := super().reason_to_repeat(saved):
            return reason
        is_same = (saved.padding, saved.overflow) == (self.run.padding, self.run.overflow)
        if not (is_same or self.run.model.random):
            return "its rows were attacked with other padding"
        if saved.fingerprints.negatives != self.run.fingerprints.negatives:
            return "its negative rows beyond --limit were others"
        if saved.data.sampled > self.run.data.sampled:
            return "--max-queries now leaves room for fewer negative rows"
        return None

    def resume(self, saved: Header) -> None:
        super().resume(saved)
        self.run.arithmetic, self.run.fitted = saved.arithmetic, saved.fitted
        self.run.pilots = saved.pilots
        if saved.settings.by or self.run.settings.by:  # the column, or its cells, may be others
            self.folder.rewrite(self._sliced)

    def _sliced(self, row: AttackRow) -> AttackRow:
        return row.model_copy(update={"slice": self.plan.slices.get(row.index)})


def _answers_as_before(plan: AttackPlan, rows: Iterable[AttackRow], random: bool) -> bool:
    model = plan.model
    classify: Service[Fields, Array] = Service(
        sampler_for(model).verdict if random else model.logits
    )

    def is_same(logits: Array, prediction: str | None, scores: list[float] | None) -> bool:
        index = model.classes.index(prediction or "")
        if random:
            return bool(softmax(logits).max() - softmax(logits)[index] <= _SAME_VOTES)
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

    # A random model's negative row has one answer, and no vote to compare.
    scored = (row for row in rows if row.outcome.counts or (row.is_negative and not random))
    most = _RANDOM_ROWS if random else _SERVED_ROWS if model.traits.is_served else None
    checks = map(check, islice(scored, most))
    return all(Scheduler(plan.batch_size).run(checks))
