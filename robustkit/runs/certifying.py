"""The records of `certify`."""

from collections import Counter
from collections.abc import Iterable
from statistics import median_low
from typing import Any, Literal, get_args

from robustkit.runs.base import Line, Reason, Record, Run, Schema, Status
from robustkit.runs.settings import CertifySettings
from robustkit.runs.stats import Fraction, wilson

Verdict = Literal["skipped", "error", "abstained", "wrong", "certified"]


class CertifyRun(Run):
    kind: Literal["certify"] = "certify"
    settings: CertifySettings
    noise: dict[str, Any]
    draws: int
    alpha: float


class CertifyRow(Line):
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
    def broke(self) -> bool:
        return self.outcome == "error"


class CertifySummary(Record):
    kind: Literal["certify"] = "certify"
    status: Status
    seconds: float
    rows: int
    outcomes: dict[Verdict, int]
    abstention_rate: Fraction | None
    certified_accuracy: list[Fraction]
    """For 0, 1, 2 and more edited words, up to the largest radius and one more."""
    median_radius: int | None


def summarize(run: CertifyRun, rows: Iterable[CertifyRow]) -> CertifySummary:
    outcomes: Counter[Verdict] = Counter()
    certified: list[tuple[int, int]] = []
    for row in rows:
        outcomes[row.outcome] += 1
        if row.outcome == "certified":
            certified.append((row.radius or 0, row.words))
    counted = len(certified) + outcomes["abstained"] + outcomes["wrong"]
    # A text whose every word may change is safe against any number of edits.
    held = (
        sum(radius >= min(edits, words) for radius, words in certified)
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
    )


CERTIFY = Schema("certify", CertifyRun, CertifyRow, summarize)
