"""The end of `harden`: the models, attacked afresh on the same dev rows."""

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
    twin: Path | None,
    splits: Splits,
    sources: RawSplits,
    plan: HardenPlan,
    out: Path,
    shown: bool,
) -> BeforeAndAfter:
    """`given` is MODEL if it had a head, and `twin` was trained without the defense if there was
    one. The judge is off, since it does not move robust accuracy."""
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
    plain = twin and attacked(twin, CONTROL if start else BEFORE, "the twin without the defense")
    before, after = start or plain, attacked(out, AFTER, "the hardened model")
    trained_on = {each.fields for each in splits.train}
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


def _standing(result: AttackResult) -> AttackedModel:
    shared = {name: value for name, value in result.summary if name in AttackedModel.model_fields}
    return AttackedModel(model=result.run.model.name, **shared)
