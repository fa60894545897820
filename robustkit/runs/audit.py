"""The records of `audit`.

An audit's folder is an attack run that holds each row's worst outcome over the attacks. Each part
of the audit is a run in a subfolder.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from robustkit.runs.attack import summary
from robustkit.runs.attack.evidence import Paired, worst
from robustkit.runs.attack.gates import gates
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Flag, Outcome
from robustkit.runs.attack.summary import ATTACK
from robustkit.runs.base import Record, Schema
from robustkit.runs.folder import RunFolder, read_kind
from robustkit.runs.harden import CleanChanges
from robustkit.runs.settings import AuditSettings
from robustkit.runs.shield import ShieldFit
from robustkit.runs.stats import Fraction

REPAIR = "repair"
"""The part that repeats the attacks behind the built-in repair. It is an audit itself."""
SHIELD_TRIAL = "trial-shield"
"""The subfolder with the `shield.py` behind which the part `shield` repeats them."""
SAMPLE = 20
"""The rows that every attack of a default audit searches."""


class PartRecord(Record):
    """One attack or probe of an audit, or its repair. Its subfolder is called `name`."""

    name: str
    kind: Literal["attack", "repair", "probe"]
    threat: str | None = None
    """What an attack runs on. None for one with its own edits, and before format 3."""
    status: Literal["waiting", "finished", "left out"] = "waiting"
    note: str | None = None
    """Why the part was left out, or how it was reduced."""
    errors: int = 0
    flags: list[Flag] = []


class Repaired(Record):
    """What an audit's attacks found when they were made afresh behind the built-in repair."""

    windows: bool
    """Whether long texts were scored in windows too."""
    clean: Fraction | None
    headline: Fraction | None
    false_positive_rate: Fraction | None
    on_negatives: Fraction | None = None
    """The false positive rate on the rows of `--negatives`."""
    by_attack: dict[str, Fraction | None]
    change: Paired
    doubts: list[str]
    """Why these figures cannot be relied on, if they cannot."""
    blocking: list[str] = []
    """The names of the flags among those doubts."""
    shield: ShieldFit | None = None
    """If the model stood behind a shield, and not behind the repair, how that was fitted."""

    @property
    def called(self) -> str:
        if self.shield:
            return "a shield"
        return "the built-in repair with windows" if self.windows else "the built-in repair"


class AuditRun(AttackRun):
    kind: str = "audit"
    settings: AuditSettings
    parts: list[PartRecord]
    sample: int | None = None
    """How many rows every attack searches, even if an earlier one has flipped them. None if all."""
    repaired: Repaired | None = None
    shielded: Repaired | None = None
    clean_changes: CleanChanges | None = None

    @property
    def title(self) -> str:
        return self.kind

    @property
    def children(self) -> tuple[str, ...]:
        return tuple(part.name for part in self.parts if part.status != "left out")


class AuditSummary(AttackSummary):
    kind: str = "audit"
    parts: list[PartRecord]
    sample: int | None = None
    """The rows that the figures by attack and kind, and the curves, rest on. None if on all."""
    repaired: Repaired | None = None
    shielded: Repaired | None = None
    clean_changes: CleanChanges | None = None


def merge_worst_case(runs: Mapping[str, Iterable[AttackRow]]) -> Iterator[AttackRow]:
    """Merge finished runs on one sample, keeping each row's worst outcome.

    Each attempt is renamed after the run that it came from.
    """
    for rows in zip(*runs.values(), strict=True):
        for name, row in zip(runs, rows, strict=True):
            row.attack = row.attack and name
            for attempt in row.attempts:
                attempt.attack = name
        yield _merged(rows)


def _merged(rows: Sequence[AttackRow]) -> AttackRow:
    """Merge one row's records. An error is kept, unless another attack flipped the row."""
    totals = {
        "queries": sum(row.queries for row in rows),
        "non_labels": sum(row.non_labels for row in rows),
        "non_label": next((row.non_label for row in rows if row.non_labels), None),
        "beyond_sample": any(row.beyond_sample for row in rows),
    }
    attacked = [row for row in rows if row.attempts]
    broken = next((row for row in rows if row.outcome is Outcome.ERROR), None)
    # A stochastic model may be wrong or undecided on the original text in only one of the parts.
    unattacked = broken or next((row for row in rows if not row.attempts), None)
    if unattacked and not any(row.outcome.flipped for row in rows):
        return unattacked.model_copy(update=totals)
    attempts = [row.attempts[0] for row in attacked]
    index, outcome = worst(attempts, one_edit_set=False)
    foreign = any(row.foreign for row in rows)
    return attacked[index].model_copy(
        update=totals | {"outcome": outcome, "attempts": attempts, "foreign": foreign}
    )


def summarize(run: AuditRun, rows: Iterable[AttackRow]) -> AuditSummary:
    """Summarize the merged rows.

    The flags are taken from the parts, because merging can hide a problem with one attack.
    """
    rows = list(rows)
    found = summary.summarize(run, (r.model_copy(update={"beyond_sample": False}) for r in rows))
    raised: dict[str, tuple[Flag, list[str]]] = {}
    for part in run.parts:
        for flag in part.flags:
            if flag.uncounted in found.by_kind:
                continue  # another part counts it
            raised.setdefault(flag.message, (flag, []))[1].append(part.name)
    flags = [
        flag.model_copy(update={"message": f"Under {', '.join(parts)}: {flag.message}"})
        for flag, parts in raised.values()
    ]
    missing = [p.name for p in run.parts if p.kind == "attack" and p.status == "left out"]
    doubts = [
        f"the attack {name} was left out (name those that fit with --parts)" for name in missing
    ]
    verdicts = gates(run, found.model_copy(update={"flags": flags}), doubts)
    own: dict[str, Any] = {"kind": run.kind, "flags": flags, "gates": verdicts, "parts": run.parts}
    of_repair = {name: getattr(run, name) for name in ("repaired", "shielded", "clean_changes")}
    if any(row.beyond_sample for row in rows):
        own |= {"sample": run.sample} | _by_sample(found, summary.summarize(run, rows))
    return AuditSummary.model_validate(dict(found) | own | of_repair)


def _by_sample(whole: AttackSummary, sample: AttackSummary) -> dict[str, Any]:
    """The figures that need every attack's result on a row."""
    attacks = {
        name: own.model_copy(update={"queries": whole.by_attack[name].queries})
        for name, own in sample.by_attack.items()
    }
    names = ["by_kind", "by_kind_apart", "apart_rate", "by_trick", "by_edits", "by_queries"]
    if sample.edit_rate is not None:  # a first flip is seldom the smallest
        names += ["edit_rate", "words_added", "characters_added"]
    for by, slices in whole.slices.items():
        for value, own in slices.items():
            sampled = sample.slices.get(by, {}).get(value)
            own.by_attack = sampled.by_attack if sampled else {}
    return {name: getattr(sample, name) for name in names} | {"by_attack": attacks}


AUDIT = Schema("audit", AuditRun, AttackRow, summarize)
AuditFolder = RunFolder[AuditRun, AttackRow, AuditSummary]


def attack_or_audit(path: Path) -> RunFolder[Any, AttackRow, Any]:
    """The folder of an attack or of an audit. Reading it fails if it holds another kind of run."""
    return RunFolder(path, AUDIT) if read_kind(path) == AUDIT.kind else RunFolder(path, ATTACK)
