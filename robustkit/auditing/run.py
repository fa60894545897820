"""Running an audit's parts, each in a folder of its own."""

import ctypes
import gc
import platform
from pathlib import Path
from typing import Any

from robustkit.api.report import report
from robustkit.api.results import AttackResult, AuditResult
from robustkit.attacks.running.plan import AttackPlan, plan_attack
from robustkit.attacks.running.run import run_attack
from robustkit.attacks.running.session import AttackSession
from robustkit.auditing.parts import BY_LEAVE_ONE_OUT, STEPS, TRAINING, options_for
from robustkit.auditing.repair import behind_repair, what_it_wins
from robustkit.core.errors import IncompatibleError, describe
from robustkit.core.hashing import fingerprint
from robustkit.core.metering import metering
from robustkit.core.progress import StagedProgress
from robustkit.data.dataset import DataSource
from robustkit.inputs.metering import queries_to_explain
from robustkit.inputs.sources import LoadedModel
from robustkit.models import Ability
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.probes.base import RowProbe
from robustkit.probes.running.run import configure_probe, probe
from robustkit.runs.attack.records import AttackRun
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.audit import (
    AUDIT,
    REPAIR,
    AuditFolder,
    AuditPart,
    AuditRun,
    merge_worst_case,
)
from robustkit.runs.folder import REPORT, discard
from robustkit.runs.settings import AuditSettings, ProbeSettings
from robustkit.tasks.detector.sample import DetectorSampler


class AuditSession(AttackSession[AuditRun]):
    def discard(self, saved: AuditRun) -> None:
        for part in (part for part in saved.parts if part.status != "left out"):
            path = self.folder.path / Path(part.name).name
            for name in saved.settings.attack if part.name == REPAIR else ():
                discard(path / Path(name).name)
            discard(path)

    def on_finish(self) -> None:
        report(self.folder.path, out=self.folder.path / REPORT, overwrite=True)

    on_interrupt = on_finish


class _RepairedSession(AuditSession):
    """The audit behind the repair. It follows from the outer one, whose report shows it."""

    def changes(self, saved: AuditRun) -> list[str]:
        self.fresh = saved.settings.windows != self.run.settings.windows
        return []

    def reason_to_repeat(self, saved: AuditRun) -> None:
        return

    def on_finish(self) -> None:
        return

    on_interrupt = on_finish


class _PartSession(AttackSession[AttackRun]):
    def reason_to_repeat(self, saved: AttackRun) -> None:
        """The audit's own session has already discarded any records that cannot be trusted."""
        return


class Auditor:
    """Each part resumes in a folder of its own, and the worst case is computed from them anew."""

    def __init__(self, session: AuditSession, called: str = "Part") -> None:
        self.session, self.run, self._called = session, session.run, called
        self.path, self.shown = session.folder.path, session.shown
        self._attacks: dict[str, AttackResult] = {}

    def run_parts(self, plans: dict[str, AttackPlan], model: LoadedModel, data: DataSource) -> None:
        parts = [part for part in self.run.parts if part.status == "waiting"]
        stages = StagedProgress(
            {p.name: STEPS[p.name].seconds * self._rows(p) for p in parts}, self.shown, self._called
        )
        for part in parts:
            with stages.stage(part.name):
                try:
                    self._run(part, plans, model, data)
                except IncompatibleError as error:
                    if part.kind == "attack":
                        raise
                    part.status, part.note = "left out", describe(error)
            self.session.save_header()
            release_memory()  # of the part's helper models and packed weights

    def _run(
        self, part: AuditPart, plans: dict[str, AttackPlan], model: LoadedModel, data: DataSource
    ) -> None:
        if part.kind == "attack":
            result = self._attack(part, plans.pop(part.name))
        else:
            result = (self._probe if part.kind == "probe" else self._repair)(part, model, data)
        part.status, part.errors = "finished", sum(row.is_error for row in result.rows())

    def _rows(self, part: AuditPart) -> int:
        return min(self.run.data.sampled, STEPS[part.name].most or self.run.data.sampled)

    def _attack(self, part: AuditPart, plan: AttackPlan) -> AttackResult:
        folder = AttackFolder(self.path / part.name, ATTACK)
        with metering():
            result = run_attack(_PartSession(folder, plan.new_header(), False, self.shown, plan))
        self._attacks[part.name] = result
        self.run.model.random |= result.run.model.random
        part.flags, self.run.arithmetic = result.summary.flags, result.run.arithmetic
        self.session.discard_records()
        for row in merge_worst_case({name: each.rows() for name, each in self._attacks.items()}):
            self.session.append(row)
        return result

    def _repair(self, part: AuditPart, model: LoadedModel, data: DataSource) -> Any:
        """Attack afresh, since replaying the saved flips would flatter the repair."""
        found = AUDIT.summarize(self.run, self.session.folder.rows())
        repaired, settings = behind_repair(model.model, self.run, found)
        model = model._replace(model=repaired)
        parts = [AuditPart(name=name, kind="attack") for name in settings.attack]
        folder = AuditFolder(self.path / part.name, AUDIT)
        with metering():
            plans = plan_attacks(model, data, settings, parts, self.shown)
            run, last = audit_header(settings, plans, parts), [*plans.values()][-1]
            with _RepairedSession(folder, run, False, self.shown, last).open() as session:
                Auditor(session, "Behind the repair, part").run_parts(plans, model, data)
        result = AuditResult(folder.path)
        self.run.repaired = what_it_wins(self.session.folder, result)
        return result

    def _probe(self, part: AuditPart, model: LoadedModel, data: DataSource) -> Any:
        options, notes = options_for(part.name, self.run.settings), []
        if part.name == "negation":
            while isinstance(model.model, ModelWrapper):  # heads are the network's own
                model = model._replace(model=model.model.base)
        elif self.run.settings.positive:
            if (each := options["limit"]) != self.run.settings.limit and each < self.run.data.rows:
                notes.append(f"On at most {each} positive rows, and as many negative ones.")
        elif self._rows(part) < self.run.data.sampled:
            notes.append(f"On the first {self._rows(part)} rows of the sample.")
        is_chosen = (methods := f"{part.name}.methods") in options["set"]
        is_opaque = Ability.GRADIENTS not in model.model.abilities
        if part.name in BY_LEAVE_ONE_OUT and is_opaque and not is_chosen:
            options["set"][methods] = "leave-one-out"
            notes.append("By leave-one-out alone, since the model has no gradients.")
        part.note = " ".join(notes) or None
        rows = None if part.name == "negation" else data
        return probe(
            part.name, model, rows, out=self.path / part.name, progress=self.shown, **options
        )


def release_memory() -> None:
    """Free what only reference cycles hold. glibc keeps freed pages until it is asked for them."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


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
