"""The parts of an audit, and which of the audit's options each one gets."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from robustkit.core.errors import unknown
from robustkit.runs.audit import REPAIR
from robustkit.runs.settings import (
    AttackSettings,
    AuditSettings,
    GateSettings,
    ModelSettings,
    ProbeSettings,
)


class AuditStep(NamedTuple):
    """One part of an audit. `seconds` is its cost for a row on DistilBERT and two cores, of which
    only the ratios matter. A costly probe takes only the first `most` rows of the sample."""

    kind: Literal["attack", "repair", "probe"]
    seconds: float
    options: dict[str, Any] = {}
    most: int | None = None


STEPS = {
    "synonym": AuditStep("attack", 1.1, {"threat": "synonym"}),
    "typo": AuditStep("attack", 0.7, {"threat": "typo"}),
    "evasion": AuditStep("attack", 0.7, {"threat": "evasion"}),
    "transforms": AuditStep("attack", 0.5, {"attack": "transforms"}),
    REPAIR: AuditStep("repair", 2.5),
    "explain": AuditStep("probe", 1.8, most=8),
    "agreement": AuditStep("probe", 0.3, most=200),
    "faithfulness": AuditStep("probe", 2.2, most=12),
    "permutation": AuditStep("probe", 0.1, most=200),
    "adversarial-attention": AuditStep("probe", 1.4, most=12),
    "negation": AuditStep("probe", 0.1, most=20),
}
BY_LEAVE_ONE_OUT = ("explain", "faithfulness")
"""The probes that can do without gradients."""
TRAINING = ("uniform", "seed-variance", "guided-mlp", "trained-adversary", "negation-finetune")


def chosen(settings: AuditSettings) -> list[str]:
    """The names of the parts to run, in the usual order, which has the attacks first."""
    probes = [name for name, step in STEPS.items() if step.kind == "probe"]
    given = (name.lower() for name in settings.parts)
    asked = [name for each in given for name in (probes if each == "probes" else [each])]
    for name in asked:
        if name not in STEPS:
            raise unknown("part", name, STEPS)
    usual = [name for name in STEPS if name != "evasion" or settings.positive]
    names = [name for name in STEPS if name in (asked or usual)]
    owners = {owner for name in names for owner in _owners(name, settings)}
    for path in settings.set:
        if path.rpartition(".")[0] not in owners:
            raise unknown("method in --set:", path.rpartition(".")[0], sorted(owners))
    return names


def options_for(name: str, settings: AuditSettings) -> dict[str, Any]:
    step, owners = STEPS[name], _owners(name, settings)
    kind = AttackSettings if step.kind == "attack" else ProbeSettings
    fields = set(kind.model_fields) - {"attack", "vectors", *GateSettings.model_fields}
    options = settings.model_dump(include=fields, exclude_defaults=True) | step.options
    options["set"] = {k: v for k, v in settings.set.items() if k.rpartition(".")[0] in owners}
    if "threat" in step.options and "transforms" in chosen(settings):
        options["set"]["standard.prove"] = False  # no row is proved against `transforms`
    if name != "synonym":
        options.pop("synonyms", None)
    if name == "negation":  # on the bundled sentences
        kept = {*ModelSettings.model_fields, "set", "redact"}
        return {key: options[key] for key in options.keys() & kept}
    # For a detector, a limit takes that many positive rows and as many negative ones.
    most = step.most // 2 if step.most and settings.positive else step.most
    limits = [limit for limit in (settings.limit, most) if limit]
    return options | {"limit": min(limits, default=None)}


def _owners(name: str, settings: AuditSettings) -> Iterable[str]:
    return [name, "judge"] if name == "synonym" and not settings.no_judge else [name]
