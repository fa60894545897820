"""The attacks of an audit, its header, and the most that it may cost."""

from robustkit.api.attack.plan import AttackPlan, plan_attack
from robustkit.api.audit.steps import BY_LEAVE_ONE_OUT, STEPS, TRAINING, options_for
from robustkit.api.detector_sample import DetectorSampler
from robustkit.api.inputs import LoadedModel
from robustkit.api.metering import queries_to_explain
from robustkit.api.probe.run import configure_probe
from robustkit.core.errors import IncompatibleError, describe
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import DataSource
from robustkit.probes.base import RowProbe
from robustkit.runs.audit import (
    AUDIT,
    REPAIR,
    AuditPart,
    AuditRun,
)
from robustkit.runs.settings import AuditSettings, ProbeSettings


def plan_attacks(
    model: LoadedModel,
    data: DataSource,
    settings: AuditSettings,
    parts: list[AuditPart],
    shown: bool,
) -> dict[str, AttackPlan]:
    """Only an attack that does not suit the model is left out. Leaving one out for another error,
    such as a failed download, would make the model look better than it is."""
    plans, attacks = {}, [part for part in parts if part.kind == "attack"]
    sampler = DetectorSampler(settings, shown)
    for part in attacks:
        options = options_for(part.name, settings)
        try:
            plans[part.name] = plan_attack(model, data, options, shown, sampler)
        except IncompatibleError as error:
            if not plans and part is attacks[-1]:
                raise
            part.status, part.note = "left out", describe(error)
    return plans


def audit_header(
    settings: AuditSettings, plans: dict[str, AttackPlan], parts: list[AuditPart]
) -> AuditRun:
    headers = {name: plan.new_header() for name, plan in plans.items()}
    runs = list(headers.values())
    if not settings.parts:
        note = "These train models, which takes long. Run each with robustkit probe."
        parts = parts + [
            AuditPart(name=n, kind="probe", status="left out", note=note) for n in TRAINING
        ]
    prints = {
        "edit_set": fingerprint([run.fingerprints.edit_set for run in runs]),
        "helpers": fingerprint([run.fingerprints.helpers for run in runs]),
    }
    own = {
        "kind": AUDIT.kind,
        "settings": settings.model_copy(update={"attack": tuple(plans)}),
        "parts": parts,
        "threat": None,
        "recipes": {name: ", ".join(run.recipes.values()) for name, run in headers.items()},
        "budgets": {name: next(iter(run.budgets.values())) for name, run in headers.items()},
        "untried": [n for n in runs[0].untried if all(n in run.untried for run in runs)],
        "plugin_kinds": list({k.name: k for run in runs for k in run.plugin_kinds}.values()),
        "fingerprints": runs[0].fingerprints.model_copy(update=prints),
    }
    return AuditRun.model_validate(dict(runs[0]) | own)


def most_queries(
    plans: dict[str, AttackPlan], parts: list[AuditPart], settings: AuditSettings
) -> int:
    """Of the probes, only those that can leave words out run without gradients."""
    texts = [row.fields for row in next(iter(plans.values())).rows]
    queries = sum(plan.most_queries for plan in plans.values())
    queries *= 2 if any(part.name == REPAIR for part in parts) else 1
    for name in (part.name for part in parts if part.name in BY_LEAVE_ONE_OUT):
        method, _ = configure_probe(name, ProbeSettings(set=options_for(name, settings)["set"]))
        assert isinstance(method, RowProbe)
        queries += queries_to_explain(texts[: STEPS[name].most], method.queries_per_word)
    return queries
