"""The last step of `harden`: attacking each model afresh on the same dev rows."""

from pathlib import Path
from typing import Any

from robustkit.api.attack.run import attack
from robustkit.api.harden.plan import HardenPlan
from robustkit.api.inputs import model_source
from robustkit.api.results import AttackResult
from robustkit.api.train.splits import RawSplits
from robustkit.core.progress import log_progress
from robustkit.runs.attack.paired import is_right, pair
from robustkit.runs.harden import AFTER, BEFORE, CONTROL, AttackedModel, BeforeAndAfter
from robustkit.runs.settings import DataSettings, ModelSettings, ThreatSettings
from robustkit.training.splits import Splits


def before_and_after(
    given: Any,
    control: Path | None,
    splits: Splits,
    sources: RawSplits,
    plan: HardenPlan,
    out: Path,
    shown: bool,
) -> BeforeAndAfter:
    """Attack each model on the dev rows, and compare them.

    `given` is MODEL if it had a head. `control` was trained without the defense, if there was one.
    The judge is off, since it does not change robust accuracy.
    """
    assert sources.dev is not None
    shared = {*DataSettings.model_fields, *ModelSettings.model_fields, *ThreatSettings.model_fields}
    options = plan.settings.model_dump(include=shared - {"batch_size", "synonyms"})
    options |= {"threat": plan.threat, "labels": splits.classes, "seed": plan.settings.seed}
    options |= {"limit": plan.evaluation.rows, "budget": plan.evaluation.budget}
    table = sources.dev.table
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    data = sources.dev_data if model_source(sources.dev_data) else rows

    def attacked(model: Any, name: str, called: str) -> AttackResult:
        log_progress(f"Attacking {called}.", shown)
        return attack(model, data, out=out / name, no_judge=True, progress=shown, **options)

    start = None if given is None else attacked(given, BEFORE, "the model before hardening")
    plain = control and attacked(
        control, CONTROL if start else BEFORE, "the control model, trained without the defense"
    )
    before, after = start or plain, attacked(out, AFTER, "the hardened model")
    trained_on = {each.fields for each in splits.train}
    unseen = (row for row in after.rows() if tuple(row.original) not in trained_on)
    return BeforeAndAfter(
        threat=after.run.threat,
        before=_attacked_model(before) if before else None,
        after=_attacked_model(after),
        clean=pair(before.rows(), after.rows(), is_right) if before else None,
        robust=pair(before.rows(), after.rows()) if before else None,
        plain=_attacked_model(plain) if start and plain else None,
        defense=pair(plain.rows(), unseen) if plain else None,
    )


def _attacked_model(result: AttackResult) -> AttackedModel:
    shared = {name: value for name, value in result.summary if name in AttackedModel.model_fields}
    return AttackedModel(model=result.run.model.name, **shared)
