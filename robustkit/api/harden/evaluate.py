"""The end of `harden`: the models, attacked afresh on the same dev rows."""

from pathlib import Path
from typing import Any

from robustkit.api.attack.run import attack
from robustkit.api.harden.plan import Order
from robustkit.api.inputs import model_source
from robustkit.api.results import AttackResult
from robustkit.api.train.splits import Sources
from robustkit.core.progress import tell
from robustkit.runs.attack.paired import is_right, pair
from robustkit.runs.harden import AFTER, BEFORE, CONTROL, BeforeAndAfter, Standing
from robustkit.runs.settings import DataSettings, ModelSettings, ThreatSettings
from robustkit.training.splits import Material


def before_and_after(
    given: Any,
    twin: Path | None,
    material: Material,
    sources: Sources,
    order: Order,
    out: Path,
    shown: bool,
) -> BeforeAndAfter:
    """`given` is MODEL if it had a head, and `twin` was trained without the defense if there was
    one. The judge is off, since it does not move robust accuracy."""
    assert sources.dev is not None
    shared = {*DataSettings.model_fields, *ModelSettings.model_fields, *ThreatSettings.model_fields}
    options = order.settings.model_dump(include=shared - {"batch_size", "synonyms"})
    options |= {"threat": order.threat, "labels": material.classes, "seed": order.settings.seed}
    options |= {"limit": order.evaluation.rows, "budget": order.evaluation.budget}
    table = sources.dev.table
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    data = sources.dev_data if model_source(sources.dev_data) else rows

    def attacked(model: Any, name: str, called: str) -> AttackResult:
        tell(f"Attacking {called}.", shown)
        return attack(model, data, out=out / name, no_judge=True, progress=shown, **options)

    start = None if given is None else attacked(given, BEFORE, "the model before hardening")
    plain = twin and attacked(twin, CONTROL if start else BEFORE, "the twin without the defense")
    before, after = start or plain, attacked(out, AFTER, "the hardened model")
    trained_on = {each.fields for each in material.train}
    unseen = (row for row in after.rows() if tuple(row.original) not in trained_on)
    return BeforeAndAfter(
        threat=after.run.threat,
        before=_standing(before) if before else None,
        after=_standing(after),
        clean=pair(before.rows(), after.rows(), is_right) if before else None,
        robust=pair(before.rows(), after.rows()) if before else None,
        plain=_standing(plain) if start and plain else None,
        defense=pair(plain.rows(), unseen) if plain else None,
    )


def _standing(result: AttackResult) -> Standing:
    shared = {name: value for name, value in result.summary if name in Standing.model_fields}
    return Standing(model=result.run.model.name, **shared)
