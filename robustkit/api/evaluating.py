"""The end of `harden`: both models, attacked afresh on the same dev rows."""

from pathlib import Path
from typing import Any

from robustkit.api.arming import Order
from robustkit.api.attacking import attack
from robustkit.api.inputs import model_source
from robustkit.api.results import AttackResult
from robustkit.api.studying import Sources
from robustkit.core.progress import tell
from robustkit.runs.hardening import AFTER, BEFORE, BeforeAndAfter, Standing
from robustkit.runs.paired import is_right, pair
from robustkit.runs.settings import DataSettings, ModelSettings, ThreatSettings


def before_and_after(
    before: Any, classes: tuple[str, ...], sources: Sources, order: Order, out: Path, shown: bool
) -> BeforeAndAfter:
    """`before` is a model, or None. The judge is off, since it does not move robust accuracy."""
    assert sources.dev is not None
    shared = {*DataSettings.model_fields, *ModelSettings.model_fields, *ThreatSettings.model_fields}
    options = order.settings.model_dump(include=shared - {"batch_size", "synonyms"})
    options |= {"threat": order.threat, "labels": classes, "seed": order.settings.seed}
    options |= {"limit": order.evaluation.rows, "budget": order.evaluation.budget}
    table = sources.dev.table
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    data = sources.dev_data if model_source(sources.dev_data) else rows

    def attacked(model: Any, name: str) -> AttackResult:
        tell(f"Attacking the model {name} hardening.", shown)
        return attack(model, data, out=out / name, no_judge=True, progress=shown, **options)

    first = None if before is None else attacked(before, BEFORE)
    second = attacked(out, AFTER)
    return BeforeAndAfter(
        threat=second.run.threat,
        before=_standing(first) if first else None,
        after=_standing(second),
        clean=pair(first.rows(), second.rows(), is_right) if first else None,
        robust=pair(first.rows(), second.rows()) if first else None,
    )


def _standing(result: AttackResult) -> Standing:
    shared = {name: value for name, value in result.summary if name in Standing.model_fields}
    return Standing(model=result.run.model.name, **shared)
