"""Sparing an attack the work that cannot change the audit's headline."""

from collections.abc import Iterable

from robustkit.attacks.running.plan import AttackPlan
from robustkit.attacks.running.session import Spared
from robustkit.data.dataset import Row
from robustkit.runs.attack.records import AttackRow, Outcome, Skip


def spared(plan: AttackPlan, earlier: Iterable[AttackRow], sample: int | None) -> Spared:
    """`earlier` has each row's worst outcome under the attacks so far, if there were any.

    The first `sample` rows that can be attacked get a full search whatever was found. They are a
    random sample, and so give the attack's own figures. With None, every row does.
    """
    rows = {row.index: row for row in earlier}

    def is_attacked(row: Row) -> bool:
        """Without a label, only the model's answer tells, so the first attack is spared nothing."""
        if found := rows.get(row.index):
            return found.outcome is not Outcome.SKIPPED
        return row.has_text and row.label is not None and plan.task.is_attacked(row, plan.classes)

    attacked = [row.index for row in plan.rows if is_attacked(row)]  # in the sample's order
    beyond = frozenset(attacked[sample or len(attacked) :])
    settled = {}
    for row in rows.values():
        if row.outcome.flipped and row.index in beyond:
            settled[row.index] = _passed_over(row)
        elif not (row.attempts or row.is_error):
            free = {"queries": 0, "non_labels": 0, "non_label": None}
            settled[row.index] = row.model_copy(
                update=free | {"beyond_sample": row.index in beyond}
            )
    return Spared(beyond, settled)


def _passed_over(row: AttackRow) -> AttackRow:
    kept = {"index", "hash", "label", "original", "prediction_before", "language", "slice"}
    return AttackRow(
        **row.model_dump(include=kept),
        outcome=Outcome.SKIPPED,
        skip=Skip.BROKEN,
        reason=Skip.BROKEN.reason,
        beyond_sample=True,
    )
