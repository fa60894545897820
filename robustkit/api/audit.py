"""The `audit` verb."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robustkit.api import options as opt
from robustkit.api.attack.gate_preconditions import check_gates
from robustkit.api.attack.plan import AttackPlan, plan_attack
from robustkit.api.attack.run import run_attack
from robustkit.api.attack.session import AttackSession, own_folder
from robustkit.api.audit_repair import behind_repair, what_it_wins
from robustkit.api.audit_steps import STEPS, TRAINING, chosen, options_for
from robustkit.api.detector_sample import DetectorSampler
from robustkit.api.inputs import LoadedModel, model_source, open_model_for, read_rows
from robustkit.api.metering import limit_texts, metered, queries_to_explain
from robustkit.api.probe.run import configure_probe, probe
from robustkit.api.redaction import redactable
from robustkit.api.report import report
from robustkit.api.results import AttackResult, AuditResult
from robustkit.core.errors import IncompatibleError, InputError, describe
from robustkit.core.hashing import fingerprint
from robustkit.core.memory import release_memory
from robustkit.core.metering import metering
from robustkit.core.progress import StagedProgress, announce
from robustkit.data.dataset import DataSource
from robustkit.models import Ability
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.probes.base import RowProbe
from robustkit.runs.attack.baseline import compare
from robustkit.runs.attack.records import AttackRun
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.audit import (
    AUDIT,
    REPAIR,
    REPORT,
    AuditFolder,
    AuditPart,
    AuditRun,
    merge_worst_case,
)
from robustkit.runs.folder import discard
from robustkit.runs.settings import NOT_FOR_AUDITS, AuditSettings, ProbeSettings

ROWS = 100
_BY_LEAVE_ONE_OUT = ("explain", "faithfulness")


@redactable
def audit(
    model: Any,
    data: DataSource,
    *,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> AuditResult:
    """Attack a classifier in several ways, probe it, and write one report. The same call resumes.

    The headline and the gates count a row as flipped if any of the attacks flips it. The attacks
    are then made afresh behind the built-in repair, to show what it would win back.

    Args:
        model: As for `attack`.
        data: As for `attack`.
        out: The run folder. The default is under `./runs`, and follows from the other arguments.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: As for `attack`, but `limit` is 100 unless given. `parts="synonym,agreement"`
            picks the parts to run.
    """
    options = {"limit": ROWS} | opt.gather(config, options | {"out": out})
    out = options.pop("out", None)
    for name in options.keys() & NOT_FOR_AUDITS:
        raise InputError(f"audit chooses its own attacks. Leave out --{name}, or use --parts.")
    settings = opt.validate(AuditSettings, options)
    parts = [AuditPart(name=name, kind=STEPS[name].kind) for name in chosen(settings)]
    if not any(part.kind == "attack" for part in parts):
        raise InputError("--parts names no attack. Add one, or use robustkit probe.")
    announce("Reading the data and loading the model…", shown=progress)
    data = list(data) if isinstance(data, Iterator) else data
    with metered(AUDIT.kind, model, data, options, out, not fresh, progress):
        loaded = open_model_for(read_rows(data, settings), model, settings)
        opened = LoadedModel(loaded, model_source(model))
        plans = _plan(opened, data, settings, parts, progress)
        run = _header(settings, plans, parts)
        plan = [*plans.values()][-1]  # the session keeps it, and the last has no helper models
        folder = AuditFolder(own_folder(out, run, plan, AUDIT), AUDIT)
        baseline = check_gates(run, plan.rows, folder)
        limit_texts(loaded, _most_queries(plans, parts, settings), run.model.random)
        with _AuditSession(folder, run, fresh, progress, plan).open() as session:
            (folder.path / REPORT).unlink(missing_ok=True)
            _Auditor(session).run_parts(plans, opened, data)
            if baseline:
                run.comparison = compare(baseline, run, folder.rows())
    return AuditResult(folder.path)


def _most_queries(
    plans: dict[str, AttackPlan], parts: list[AuditPart], settings: AuditSettings
) -> int:
    """Of the probes, only those that can leave words out run without gradients."""
    texts = [row.fields for row in next(iter(plans.values())).rows]
    queries = sum(plan.most_queries for plan in plans.values())
    queries *= 2 if any(part.name == REPAIR for part in parts) else 1
    for name in (part.name for part in parts if part.name in _BY_LEAVE_ONE_OUT):
        method, _ = configure_probe(name, ProbeSettings(set=options_for(name, settings)["set"]))
        assert isinstance(method, RowProbe)
        queries += queries_to_explain(texts[: STEPS[name].most], method.queries_per_word)
    return queries


def _plan(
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


def _header(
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
        "fingerprints": runs[0].fingerprints.model_copy(update=prints),
    }
    return AuditRun.model_validate(dict(runs[0]) | own)


class _AuditSession(AttackSession[AuditRun]):
    def discard(self, saved: AuditRun) -> None:
        for part in (part for part in saved.parts if part.status != "left out"):
            path = self.folder.path / Path(part.name).name
            for name in saved.settings.attack if part.name == REPAIR else ():
                discard(path / Path(name).name)
            discard(path)

    def on_finish(self) -> None:
        report(self.folder.path, out=self.folder.path / REPORT, overwrite=True)

    on_interrupt = on_finish


class _RepairedSession(_AuditSession):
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


class _Auditor:
    """Each part resumes in a folder of its own, and the worst case is computed from them anew."""

    def __init__(self, session: _AuditSession, called: str = "Part") -> None:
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
            plans = _plan(model, data, settings, parts, self.shown)
            run, last = _header(settings, plans, parts), [*plans.values()][-1]
            with _RepairedSession(folder, run, False, self.shown, last).open() as session:
                _Auditor(session, "Behind the repair, part").run_parts(plans, model, data)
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
        if part.name in _BY_LEAVE_ONE_OUT and is_opaque and not is_chosen:
            options["set"][methods] = "leave-one-out"
            notes.append("By leave-one-out alone, since the model has no gradients.")
        part.note = " ".join(notes) or None
        rows = None if part.name == "negation" else data
        return probe(
            part.name, model, rows, out=self.path / part.name, progress=self.shown, **options
        )
