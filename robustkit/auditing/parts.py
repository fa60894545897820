"""The parts that attack the model and those that probe it."""

from dataclasses import dataclass
from typing import Any

from robustkit.attacks.running.plan import AttackPlan, plan_attack
from robustkit.attacks.running.run import run_attack
from robustkit.attacks.running.session import AttackSession
from robustkit.auditing.auditor import Auditor, AuditPart
from robustkit.auditing.sampling import spared
from robustkit.core.errors import IncompatibleError, InputError
from robustkit.core.metering import metering
from robustkit.inputs.metering import queries_to_explain
from robustkit.inputs.options import Call
from robustkit.inputs.sources import LoadedModel
from robustkit.models.base import Ability
from robustkit.models.stochastic import is_smoothed
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.probes import PROBES
from robustkit.probes.base import RowProbe
from robustkit.probes.run import configure_probe, run_probe
from robustkit.probes.shortcuts.probe import FEWEST_QUERIES, SERVED_QUERIES, usual_queries
from robustkit.runs.attack.records import Outcome
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.attack.task import task_of, task_type
from robustkit.runs.audit import PartRecord
from robustkit.runs.folder import RunFolder
from robustkit.runs.settings import (
    AttackSettings,
    AuditSettings,
    ModelSettings,
    ProbeSettings,
    split_names,
)

_SHORTCUT_ROWS = 400


@dataclass(frozen=True, kw_only=True)
class AttackPart(AuditPart):
    """One attack of an audit. The headline counts a row as flipped if any of them flips it."""

    kind = "attack"

    threat: str | None = None
    """As `--threat`: the edits to allow."""
    attack: str = "standard"
    """As `--attack`, but only one name."""

    def __post_init__(self) -> None:
        if "," in self.attack:
            raise InputError(f"The part {self.name} has several attacks. Make a part of each.")

    def new_record(self) -> PartRecord:
        return PartRecord(name=self.name, kind=self.kind, threat=self.threat)

    def is_usual(self, settings: AuditSettings) -> bool:
        task = task_type(settings)
        return (self.threat or self.attack) in (*task.threats, *task.own_attacks, "transforms")

    def methods(self, settings: AuditSettings) -> list[str]:
        names = split_names(self.threat or self.attack)
        is_judged = self._swaps_words or self.attack == "append"
        return [*names, "judge"] if is_judged and not settings.no_judge else names

    def plan(self, auditor: Auditor) -> AttackPlan:
        options = self.options_of(auditor.settings, AttackSettings)
        options["attack"] = self.attack
        if self.threat:
            options["threat"] = self.threat
        if not self._swaps_words:
            options.pop("synonyms", None)
        attacks = (part.attack for part in auditor.parts if isinstance(part, AttackPart))
        if self.attack == "standard" and set(attacks) != {"standard"}:
            options["set"]["standard.prove"] = False  # no row is proved against the other attack
        return plan_attack(auditor.model, auditor.data, options, auditor.shown, auditor.task)

    def most_queries(self, auditor: Auditor) -> int:
        return auditor.plans[self.name].most_queries if self.name in auditor.plans else 0

    def run(self, auditor: Auditor, record: PartRecord) -> int:
        plan, folder = auditor.plans.pop(self.name), AttackFolder(auditor.folder_of(self), ATTACK)
        run = plan.new_header()
        less = spared(plan, auditor.worst_case(), auditor.run.sample)
        auditor.call_workers(self.name)
        with metering():
            run_attack(AttackSession(folder, run, False, auditor.shown, plan, True, spared=less))
        summary = folder.summary()
        auditor.run.model.random |= run.model.random
        record.flags, auditor.run.arithmetic = summary.flags, run.arithmetic
        auditor.merge(self.name, folder)
        return summary.outcomes[Outcome.ERROR]

    @property
    def _swaps_words(self) -> bool:
        return self.threat == "synonym"


@dataclass(frozen=True, kw_only=True)
class ProbePart(AuditPart):
    """A part of an audit that runs the probe called `name` on the audit's rows."""

    kind = "probe"

    most: int | None = None
    """A costly probe takes only so many rows of the sample."""
    by_leave_one_out: bool = False
    """Whether it has `methods`, and so can do without gradients."""

    def is_usual(self, settings: AuditSettings) -> bool:
        return self.name in (task_type(settings).probes or [self.name])

    def rows(self, sampled: int) -> int:
        return min(sampled, self.most or sampled)

    def most_queries(self, auditor: Auditor) -> int:
        own = self.options_of(auditor.settings, ProbeSettings)["set"]
        probe, _ = configure_probe(self.name, ProbeSettings(set=own))
        needs_gradients = not probe.needs <= auditor.model.model.abilities
        if not isinstance(probe, RowProbe) or (needs_gradients and not self.by_leave_one_out):
            return 0
        texts = [row.fields for row in auditor.last_plan.rows[: self.most]]
        return queries_to_explain(texts, probe.queries_per_word)

    def run(self, auditor: Auditor, record: PartRecord) -> int:
        settings, task = auditor.settings, task_of(auditor.run)
        limits = filter(None, (settings.limit, self.most and self.most // task.sides))
        options = self.options_of(settings, ProbeSettings)
        options["limit"] = min(limits, default=None)
        notes = [task.fewer_rows(options["limit"])]
        is_opaque = Ability.GRADIENTS not in auditor.model.model.abilities
        if self.by_leave_one_out and is_opaque and f"{self.name}.methods" not in options["set"]:
            options["set"][f"{self.name}.methods"] = "leave-one-out"
            notes.append("By leave-one-out alone, since the model has no gradients.")
        record.note = " ".join(filter(None, notes)) or None
        return self._probe(auditor, auditor.model, auditor.data, options)

    def _probe(
        self, auditor: Auditor, model: LoadedModel, data: Any, options: dict[str, Any]
    ) -> int:
        call = Call.of(options, None, auditor.folder_of(self), False, auditor.shown)
        folder = RunFolder(run_probe(self.name, model, data, call), PROBES[self.name]().schema())
        return sum(row.is_error for row in folder.rows())


class ShortcutsPart(ProbePart):
    """It takes more rows than the attacks do, and fewer queries than it would by itself."""

    def most_queries(self, auditor: Auditor) -> int:
        own = auditor.settings.set.get(f"{self.name}.queries") or self._queries(auditor)
        return int(own) + _SHORTCUT_ROWS * task_of(auditor.run).sides

    def run(self, auditor: Auditor, record: PartRecord) -> int:
        settings, queries = auditor.settings, self._queries(auditor)
        options = self.options_of(settings, ProbeSettings)
        if f"{self.name}.queries" not in options["set"]:
            if queries < FEWEST_QUERIES or is_smoothed(auditor.model.model):
                raise IncompatibleError("It costs too much here. Run: robustkit probe shortcuts")
            options["set"][f"{self.name}.queries"] = queries
            record.note = f"With {queries:,} queries. `robustkit probe shortcuts` looks further."
        options |= {"negatives": settings.negatives, "limit": min(_SHORTCUT_ROWS, queries // 10)}
        return self._probe(auditor, auditor.model, auditor.data, options)

    def _queries(self, auditor: Auditor) -> int:
        settings, model = auditor.settings, auditor.model.model
        wanted = min(max(60 * (settings.limit or 0), SERVED_QUERIES // 2), 6000)
        scaled = usual_queries(model, auditor.rows, wanted)
        return min(scaled, (settings.max_queries or 10**9) // 10)


class HeadsPart(ProbePart):
    """A probe of the network's own heads, on the bundled sentences."""

    def run(self, auditor: Auditor, record: PartRecord) -> int:
        model = auditor.model
        while isinstance(model.model, ModelWrapper):
            model = model._replace(model=model.model.base)
        options = self.options_of(auditor.settings, ModelSettings)
        return self._probe(auditor, model, None, options | {"redact": auditor.settings.redact})
