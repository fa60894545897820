"""The records of `audit`: an attack's, with each row at its worst, above a folder for each part."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from robustkit.runs.attack import summary
from robustkit.runs.attack.evidence import worst
from robustkit.runs.attack.gates import gates
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Flag, Outcome
from robustkit.runs.base import Record, Schema
from robustkit.runs.folder import RunFolder
from robustkit.runs.probe import ProbeRun, ProbeSummary
from robustkit.runs.settings import AuditSettings

REPORT = "report.html"


class AuditPart(Record):
    """Its folder has its name."""

    name: str
    kind: Literal["attack", "probe"]
    status: Literal["waiting", "finished", "left out"] = "waiting"
    note: str | None = None
    """Why it was left out, or how it was cut down."""
    errors: int = 0
    flags: list[Flag] = []


class AuditRun(AttackRun):
    kind: str = "audit"
    settings: AuditSettings
    parts: list[AuditPart]

    @property
    def title(self) -> str:
        return self.kind


class AuditSummary(AttackSummary):
    kind: str = "audit"
    parts: list[AuditPart]


class AuditPartRecords(NamedTuple):
    """The records of the parts that have begun, by name."""

    attacks: dict[str, tuple[AttackRun, AttackSummary]]
    probes: dict[str, tuple[ProbeRun, ProbeSummary]]

    @property
    def verdicts(self) -> dict[str, str]:
        """`explain` gives scores, and finds nothing."""
        return {name: each.verdict for name, (_, each) in self.probes.items() if name != "explain"}


def at_their_worst(runs: Mapping[str, Iterable[AttackRow]]) -> Iterator[AttackRow]:
    """From finished runs on one sample, whose attempts take the run's name."""
    for rows in zip(*runs.values(), strict=True):
        for name, row in zip(runs, rows, strict=True):
            row.attack = row.attack and name
            for attempt in row.attempts:
                attempt.attack = name
        yield _merged(rows)


def _merged(rows: Sequence[AttackRow]) -> AttackRow:
    """An error stands unless another attack flipped the row, which settles it."""
    queries = sum(row.queries for row in rows)
    attacked = [row for row in rows if row.attempts]
    broken = next((row for row in rows if row.outcome is Outcome.ERROR), None)
    # A random model may be wrong or undecided on the original in one part alone.
    unattacked = broken or next((row for row in rows if not row.attempts), None)
    if unattacked and not any(row.outcome.flipped for row in rows):
        return unattacked.model_copy(update={"queries": queries})
    attempts = [row.attempts[0] for row in attacked]
    place, outcome = worst(attempts, one_edit_set=False)
    foreign = any(row.foreign for row in rows)
    return attacked[place].model_copy(
        update={"outcome": outcome, "attempts": attempts, "queries": queries, "foreign": foreign}
    )


def summarize(run: AuditRun, rows: Iterable[AttackRow]) -> AuditSummary:
    """The flags are those of the parts, since one attack's blind spot hides in the worst case."""
    found = summary.summarize(run, rows)
    raised: dict[str, tuple[Flag, list[str]]] = {}
    for part in run.parts:
        for flag in part.flags:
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
    own = {"kind": run.kind, "flags": flags, "gates": verdicts, "parts": run.parts}
    return AuditSummary.model_validate(dict(found) | own)


AUDIT = Schema("audit", AuditRun, AttackRow, summarize)
AuditFolder = RunFolder[AuditRun, AttackRow, AuditSummary]
