"""An audit under way: its session, and the parts that it runs in folders of their own."""

import gc
import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from robustkit.attacks.running.plan import AttackPlan
from robustkit.attacks.running.run import attack_share
from robustkit.attacks.running.session import AttackSession
from robustkit.core.distributed import process_group
from robustkit.core.errors import IncompatibleError, InputError, describe
from robustkit.core.hashing import fingerprint
from robustkit.core.memory import trim_heap
from robustkit.core.metering import metering
from robustkit.core.progress import StagedProgress, log_progress
from robustkit.core.sharing import stop_sharing
from robustkit.data.dataset import DataSource
from robustkit.inputs.sources import LoadedModel
from robustkit.inputs.task import bind_task
from robustkit.models import Model
from robustkit.reports.pages.findings import verdict
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.attack.summary import AttackFolder
from robustkit.runs.audit import AUDIT, SHIELD_TRIAL, AuditRun, PartRecord, merge_worst_case
from robustkit.runs.folder import discard
from robustkit.runs.settings import AuditSettings, GateSettings, Settings

_TRAINING = ("uniform", "seed-variance", "guided-mlp", "trained-adversary", "negation-finetune")


@dataclass(frozen=True)
class AuditPart(ABC):
    """One part of an audit. It runs in the subfolder `name`, and can resume there."""

    kind: ClassVar[Literal["attack", "repair", "probe"]]

    name: str
    """What `--parts` calls it."""
    _: KW_ONLY
    seconds: float = 1.0
    """Its cost for a row on DistilBERT and two cores, which orders the attacks, and weighs it in
    the progress bar."""

    @abstractmethod
    def run(self, auditor: "Auditor", record: PartRecord) -> int:
        """Run the part, and return how many rows ended in error.

        Raises:
            IncompatibleError: If it does not suit the model. The audit then goes on without it.
        """

    def new_record(self) -> PartRecord:
        return PartRecord(name=self.name, kind=self.kind)

    def plan(self, auditor: "Auditor") -> AttackPlan | None:
        """Check the attack whose flips the headline counts, if the part is one."""
        return None

    def is_usual(self, settings: AuditSettings) -> bool:
        """Whether a built-in part runs when `--parts` is not given."""
        return True

    def methods(self, settings: AuditSettings) -> list[str]:
        """The methods whose `--set` values it takes."""
        return [self.name]

    def rows(self, sampled: int) -> int:
        """How many rows of the audit's sample it takes."""
        return sampled

    def most_queries(self, auditor: "Auditor") -> int:
        """The most texts that it may send to a model without gradients."""
        return 0

    def options_of(self, settings: AuditSettings, kind: type[Settings]) -> dict[str, Any]:
        """Those of the audit's options that apply to a run with this kind of settings."""
        fields = set(kind.model_fields) - {
            "attack",
            "vectors",
            "negatives",
            *GateSettings.model_fields,
        }
        fields -= set() if self.kind == "attack" else {"by", "target"}
        methods = self.methods(settings)
        own = {key: v for key, v in settings.set.items() if key.rpartition(".")[0] in methods}
        return settings.model_dump(include=fields, exclude_defaults=True) | {"set": own}


@dataclass
class AuditSession(AttackSession[AuditRun]):
    """The audit behind the repair `is_part` of the outer one, whose report shows it."""

    write_report: Callable[[Path], None] = lambda folder: None

    def changes(self, saved: AuditRun) -> Sequence[object]:
        if not self.is_part:
            return super().changes(saved)
        old, new = ((run.settings.windows, run.fingerprints.setup) for run in (saved, self.run))
        self.fresh = old != new
        return []

    def reason_to_repeat(self, saved: AuditRun) -> str | None:
        if reason := super().reason_to_repeat(saved):
            return reason
        return None if saved.sample == self.run.sample else "the baseline's attacks took other rows"

    def discard(self, saved: AuditRun) -> None:
        for part in (part for part in saved.parts if part.status != "left out"):
            path = self.folder.path / Path(part.name).name
            for name in saved.settings.attack if part.kind == "repair" else ():
                discard(path / Path(name).name)
            discard(path)
        shutil.rmtree(self.folder.path / SHIELD_TRIAL, ignore_errors=True)

    def on_finish(self) -> None:
        self.write_report(self.folder.path)

    on_interrupt = on_finish


class Fix(NamedTuple):
    """What an audit puts in front of the model, in a form that other processes can be sent."""

    apply: Callable[[Model], Model]
    settings: AuditSettings
    """Those of the audit behind it."""


class Auditor:
    """Checks an audit's attacks when it is made, and then runs its parts in a session.

    With a `fix`, it is the audit behind that, and a part of the outer one.
    """

    session: AuditSession

    def __init__(
        self,
        model: LoadedModel,
        data: DataSource,
        settings: AuditSettings,
        parts: Sequence[AuditPart],
        shown: bool,
        fix: Fix | None = None,
    ) -> None:
        self.model, self.data, self.settings, self.parts = model, data, settings, parts
        self.shown, self._fix = shown, fix
        self.task = bind_task(settings, model.model, shown)
        self.plans: dict[str, AttackPlan] = {}
        """The attacks that are still to run."""
        self._attacks: dict[str, AttackFolder] = {}
        self._verdict = ""
        records = [self._planned(part) for part in parts]
        self.run, self.rows = _header(settings, self.plans, records), self.last_plan.rows

    @property
    def last_plan(self) -> AttackPlan:
        """The plan for the session to keep."""
        return [*self.plans.values()][-1]

    def behind(self, fix: Fix) -> "Auditor":
        """An audit of the fixed model by the same attacks."""
        model = self.model._replace(model=fix.apply(self.model.model))
        attacks = [part for part in self.parts if part.name in fix.settings.attack]
        inner = Auditor(model, self.data, fix.settings, attacks, self.shown, fix)
        inner.run.sample = self.run.sample
        return inner

    def run_parts(self, session: AuditSession) -> None:
        """The cheapest attacks go first, since each spares later ones the rows that it flips."""
        self.session = session
        due = {record.name: record for record in self.run.parts if record.status == "waiting"}
        parts = [part for part in self.parts if part.name in due]
        parts.sort(key=lambda part: part.seconds if part.kind == "attack" else math.inf)
        costs = {part.name: part.seconds * part.rows(self.run.data.sampled) for part in parts}
        fix = "shield" if self.settings.shield else "repair"
        called = f"Behind the {fix}, part" if session.is_part else "Part"
        stages = StagedProgress(costs, self.shown, called)
        first_probe = next((part for part in parts if part.kind == "probe"), None)
        for part in parts:
            record = due[part.name]
            if part is first_probe:
                self._end_attacks()
            with stages.stage(part.name):
                try:
                    record.errors, record.status = part.run(self, record), "finished"
                except IncompatibleError as error:
                    if part.kind == "attack":
                        raise
                    record.status, record.note = "left out", describe(error)
            session.save_header()
            if part.kind == "attack" and not (session.is_part or part is parts[-1]):
                self._tell_verdict()

    def call_workers(self, attack: str) -> None:
        """Have the other processes join in an attack."""
        process_group().broadcast((self._fix, attack))

    def dismiss_workers(self) -> None:
        process_group().broadcast(None)
        process_group().continue_alone()

    def _end_attacks(self) -> None:
        """The probes need neither workers nor helper models, and a plugin's probe may train."""
        self.dismiss_workers()
        stop_sharing()
        gc.collect()
        trim_heap()

    def assist(self) -> None:
        """In another process than the first, share the rows of each attack, and then exit."""
        auditor, group = self, process_group()
        while call := group.broadcast():
            fix, attack = call
            if fix and (auditor._fix is None or fix.settings != auditor._fix.settings):
                auditor = self.behind(fix)
            with metering():
                attack_share(auditor.plans.pop(attack))
        group.continue_alone()

    def folder_of(self, part: AuditPart) -> Path:
        return self.session.folder.path / part.name

    def worst_case(self) -> Iterator[AttackRow]:
        """Each row's worst outcome over the attacks that have finished."""
        names = (name for name in self.run.settings.attack if name in self._attacks)
        return merge_worst_case({name: self._attacks[name].rows() for name in names})

    def merge(self, name: str, attack: AttackFolder) -> None:
        """Add a finished attack, and save each row's worst case anew."""
        self._attacks[name] = attack
        self.session.discard_records()
        for row in self.worst_case():
            self.session.append(row)

    def _tell_verdict(self) -> None:
        """Further attacks can only make it worse, so it is worth reading at once."""
        found = AUDIT.summarize(self.run, self.session.folder.rows())
        if (now := verdict(self.run, found)) != self._verdict:
            log_progress(now, self.shown)
        self._verdict = now

    def _planned(self, part: AuditPart) -> PartRecord:
        """Only an attack that does not suit the model is left out. Leaving one out for another
        error, such as a failed download, would make the model look better than it is."""
        record = part.new_record()
        try:
            plan = part.plan(self)
        except IncompatibleError as error:
            attacks = [each for each in self.parts if each.kind == "attack"]
            if not self.plans and part is attacks[-1]:
                raise
            return record.model_copy(update={"status": "left out", "note": describe(error)})
        if plan and self.plans and plan.rows != self.last_plan.rows:
            raise InputError(
                f"The part {part.name} sets rows aside, and an audit's attacks must share their "
                "rows. Give a lower --limit, or run it with robustkit attack."
            )
        if plan:
            self.plans[part.name] = plan
        return record


def _header(
    settings: AuditSettings, plans: dict[str, AttackPlan], parts: list[PartRecord]
) -> AuditRun:
    headers = {name: plan.new_header() for name, plan in plans.items()}
    runs = list(headers.values())
    if not settings.parts:
        note = "These train models, which takes long. Run each with robustkit probe."
        parts = parts + [
            PartRecord(name=n, kind="probe", status="left out", note=note) for n in _TRAINING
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
        "judge": next((run.judge for run in runs if run.judge), None),
        "versions": {name: each for run in runs for name, each in run.versions.items()},
        "custom_parts": any(run.custom_parts for run in runs),
        "fingerprints": runs[0].fingerprints.model_copy(update=prints),
    }
    return AuditRun.model_validate(dict(runs[0]) | own)
