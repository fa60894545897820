"""The records of `certify`."""

from collections import Counter
from collections.abc import Iterable
from statistics import median_low
from typing import Any, Literal, get_args

from robustkit.runs.attack.records import Flag
from robustkit.runs.base import Line, Reason, Record, Run, Schema, Status
from robustkit.runs.settings import CertifySettings
from robustkit.runs.stats import Fraction, wilson

Verdict = Literal["skipped", "error", "abstained", "wrong", "uncovered", "certified"]


class CertifyRun(Run):
    kind: Literal["certify"] = "certify"
    settings: CertifySettings
    noise: dict[str, Any]
    draws: int
    alpha: float

    def identity(self) -> dict[str, object]:
        return super().identity() | {"--set certify.alpha": self.alpha}


class CertifyRow(Line):
    """One row's certificate. `lower` bounds the vote share, and `radius` counts words."""

    label: str | None
    outcome: Verdict
    reason: Reason | None = None
    original: list[str]
    words: int = 0
    prediction: str | None = None
    votes: int | None = None
    lower: float | None = None
    radius: int | None = None

    @property
    def is_error(self) -> bool:
        return self.outcome == "error"


class CertifySummary(Record):
    kind: Literal["certify"] = "certify"
    status: Status
    seconds: float
    rows: int
    outcomes: dict[Verdict, int]
    abstention_rate: Fraction | None
    certified_accuracy: list[Fraction]
    """The accuracy at 0, 1, 2 and more edited words, up to the largest radius plus one."""
    median_radius: int | None
    flags: list[Flag] = []


def summarize(run: CertifyRun, rows: Iterable[CertifyRow]) -> CertifySummary:
    """Count the outcomes, and compute the certified accuracy at each radius."""
    outcomes: Counter[Verdict] = Counter()
    certified: list[tuple[int, int]] = []
    gaps: Counter[str | None] = Counter()
    for row in rows:
        outcomes[row.outcome] += 1
        if row.outcome == "certified":
            certified.append((row.radius or 0, row.words))
        elif row.outcome == "uncovered":
            gaps[row.reason] += 1
    counted = len(certified) + outcomes["uncovered"] + outcomes["abstained"] + outcomes["wrong"]
    # A text whose every word may change is safe against any number of edits.
    held = (
        sum(radius >= min(edits, words) for radius, words in certified)
        + (0 if edits else outcomes["uncovered"])
        for edits in range(max(certified, default=(0, 0))[0] + 2)
    )
    return CertifySummary(
        status=run.status,
        seconds=run.seconds,
        rows=outcomes.total(),
        outcomes={verdict: outcomes[verdict] for verdict in get_args(Verdict)},
        abstention_rate=wilson(outcomes["abstained"], counted),
        certified_accuracy=[rate for count in held if (rate := wilson(count, counted))],
        median_radius=median_low(radius for radius, _ in certified) if certified else None,
        flags=_flags(gaps, any(radius for radius, _ in certified)) if counted else [],
    )


def _flags(gaps: Counter[str | None], covers_an_edit: bool) -> list[Flag]:
    said = [] if covers_an_edit else ["No certificate covers even one edit."]
    if gaps:
        said.append(
            f"Rows that are right but uncovered: {gaps.total():,}, most often because "
            f"{gaps.most_common(1)[0][0]}. They count only at 0 words."
        )
    flag = Flag(name="empty_certificates", message=" ".join(said), blocking=not covers_an_edit)
    return [flag] if said else []


CERTIFY = Schema("certify", CertifyRun, CertifyRow, summarize)
