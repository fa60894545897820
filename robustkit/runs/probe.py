"""The records of `explain` and of every probe. A probe adds its own fields to its lines."""

from typing import Any, Literal, NamedTuple

from robustkit.runs.base import Fingerprints, Line, Reason, Record, Run, Status
from robustkit.runs.settings import ProbeSettings
from robustkit.runs.stats import Estimate

Figures = dict[str, dict[str, Estimate | None]]
"""A table: what was measured, then the measure. None where no row defines it."""


class ProbeFingerprints(Fingerprints):
    training: str | None = None
    """The rows, vocabulary, vectors and schedule of a probe that trains."""
    others: str | None = None
    """The checkpoints that MODEL is compared with."""


class ProbeRun(Run):
    """Its `kind` is the probe's name."""

    settings: ProbeSettings
    parameters: dict[str, Any] = {}
    lines: int
    """How many the finished run has."""
    unit: str = "row"
    """What a line stands for."""
    attack: str | None = None
    """The run folder that was given as DATA."""
    notes: list[str] = []
    given: dict[str, list[str]] = {}
    """The files and folders that were given as `data`, `train`, `dev`, `tuned` and `control`."""
    fingerprints: ProbeFingerprints

    @property
    def lines_due(self) -> int:
        return self.lines

    @property
    def is_pinned(self) -> bool:
        """So is a probe that was given no model, and trains all of its own."""
        return super().is_pinned or bool(self.fingerprints.training and not self.fingerprints.model)

    def identity(self) -> dict[str, object]:
        return super().identity() | {"the probe": (self.kind, self.parameters)}


class ProbeRow(Line):
    """A row of the data. Unless it was `measured`, what a probe adds is empty."""

    outcome: Literal["measured", "skipped", "error"] = "measured"
    reason: Reason | None = None
    label: str | None = None
    original: list[str]
    prediction: str | None = None
    probability: float | None = None
    truncated: bool = False

    @property
    def broke(self) -> bool:
        return self.outcome == "error"


class WordSpan(Record):
    field: int
    start: int
    end: int
    text: str


class Explanation(Record):
    words: list[WordSpan] = []
    scores: dict[str, list[float | None]] = {}
    """By method, a number for each word; None for a word that the length limit cuts off."""
    outside: dict[str, float] = {}
    """The share of attention on special tokens and punctuation, which `scores` leave out."""
    convergence_error: float | None = None
    """Of integrated gradients: how far their sum is from the change that they should add up to."""
    converged: bool | None = None


class Edited(Explanation):
    """The explanation of an attack's adversarial text."""

    text: list[str]
    prediction: str
    probability: float


class Shift(Record):
    """How one method's explanation differs between an original and its adversarial text."""

    tvd: float | None = None
    shuffled_tvd: float | None = None
    tau: float | None = None
    edited_before: float | None = None
    edited_after: float | None = None


class ExplainRow(Explanation, ProbeRow):
    adversarial: Edited | None = None
    shift: dict[str, Shift] = {}


class ProbeSummary(Record):
    kind: str
    status: Status
    seconds: float
    rows: int
    counts: dict[str, int]
    """Rows that were skipped, in error, truncated, undefined and the like."""
    figures: Figures
    by_class: dict[str, Figures]
    verdict: str


class Histogram(NamedTuple):
    title: str
    axis: str
    span: tuple[float, float]
    values: dict[str, list[float]]


class Violins(NamedTuple):
    """For each class, rows as (the largest attention weight, the value)."""

    title: str
    axis: str
    span: tuple[float, float]
    rows: dict[str, list[tuple[float, float]]]


class Intervals(NamedTuple):
    title: str
    axis: str
    estimates: dict[str, Estimate | None]
    baseline: str | None = None


class Curve(NamedTuple):
    """A line through named points, and markers of other kinds beside it."""

    title: str
    axes: tuple[str, str]
    name: str
    line: dict[str, tuple[float, float]]
    markers: dict[str, list[tuple[float, float]]]


class HeadMap(NamedTuple):
    title: str
    axis: str
    values: list[list[float]]
    """[layer][head]."""
    signed: bool = False
    most: float = 0
    """The least that the scale must reach, so that maps can share one."""


class WordBars(NamedTuple):
    """A sentence's words, each with a weight and perhaps a role."""

    title: str
    axis: str
    words: list[str]
    weights: list[float]
    roles: dict[str, list[int]]
    strongest: list[bool]
    """Whether the weight is the word's largest."""


class Series(NamedTuple):
    x: list[float]
    y: list[float]
    band: list[tuple[float, float]] = []


class Lines(NamedTuple):
    """Over whole numbers. `shares` fall in steps, and are drawn as percentages."""

    title: str
    axes: tuple[str, str]
    series: dict[str, Series]
    shares: bool = False
    logarithmic: bool = False


Panel = Histogram | Violins | Intervals | Curve | HeadMap | WordBars | Lines
