"""The records of `explain` and of every probe, and the panels of their plots."""

from typing import Any, Literal, NamedTuple

from robustkit.runs.base import Fingerprints, Line, Reason, Record, Run, Status
from robustkit.runs.settings import ProbeSettings
from robustkit.runs.stats import Estimate

Figures = dict[str, dict[str, Estimate | None]]
"""A table, as `figures[what was measured][measure]`. An entry is None if no row defines it."""


class ProbeFingerprints(Fingerprints):
    training: str | None = None
    """The rows, vocabulary, vectors and schedule of a probe that trains."""
    others: str | None = None
    """The checkpoints that MODEL is compared with."""


class ProbeRun(Run):
    """The header of a probe's run. Its `kind` is the probe's name."""

    settings: ProbeSettings
    parameters: dict[str, Any] = {}
    registered: bool = True
    """False for a probe that only its object in Python can run."""
    lines: int | None
    """The number of records in the finished run, if that is known beforehand."""
    unit: str = "row"
    """What one record describes, such as a row, a sentence or a model."""
    attack: str | None = None
    """The run folder that was given as DATA."""
    notes: list[str] = []
    given: dict[str, list[str]] = {}
    """The files and folders that were given as `data`, `train`, `dev`, `tuned` and `control`."""
    fingerprints: ProbeFingerprints

    @property
    def lines_due(self) -> int | None:
        return self.lines

    @property
    def is_pinned(self) -> bool:
        """Also true for a probe that was given no model and trains all of its models itself."""
        return super().is_pinned or bool(self.fingerprints.training and not self.fingerprints.model)

    def identity(self) -> dict[str, object]:
        return super().identity() | {"the probe": (self.kind, self.parameters)}


class ProbeRow(Line):
    """The record of one row of the data.

    A `RowProbe` subclasses it to add its own fields.

    The added fields keep their defaults unless the row was measured. The inherited `index` is the
    row's number in the data, counted from 0.
    """

    outcome: Literal["measured", "skipped", "error"] = "measured"
    """Whether the row was measured, was skipped for having no words, or raised an error."""
    reason: Reason | None = None
    """Why the row was skipped or ended in error."""
    label: str | None = None
    """The row's label, if the data has one."""
    slice: str | None = None
    """The row's value in the column of `--by`."""
    original: list[str]
    """The text, as one string or the two strings of a pair."""
    prediction: str | None = None
    """The name of the predicted class."""
    probability: float | None = None
    """The model's probability for the predicted class."""
    truncated: bool = False
    """Whether the model's length limit cut off any word."""

    @property
    def is_error(self) -> bool:
        """Whether the row ended in error, so that resuming tries it again."""
        return self.outcome == "error"


class WordSpan(Record):
    field: int
    start: int
    end: int
    text: str


class Explanation(Record):
    """One text's words with their attribution scores."""

    words: list[WordSpan] = []
    scores: dict[str, list[float | None]] = {}
    """For each method, a score for each word. A word past the length limit has None."""
    outside: dict[str, float] = {}
    """The share of attention on special tokens and punctuation, which `scores` leave out."""
    convergence_error: float | None = None
    """How far the sum of the integrated gradients is from the change in the explained output."""
    converged: bool | None = None
    bias: dict[str, float] = {}
    """For `decomposition` and `shapley`, the part of the output that belongs to no word."""
    sampling_error: float | None = None
    """Half the width of the widest 95% interval of a word's Shapley value. 0 if they are exact."""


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


class ShiftedRow(ProbeRow):
    """The record of a probe that can follow a row to its adversarial text."""

    shift: dict[str, Shift] = {}
    flipped: bool | None = None
    """Whether this model answers the two texts differently. Another may have been attacked."""


class ExplainRow(Explanation, ShiftedRow):
    adversarial: Edited | None = None
    target: str | None = None
    """The class that the scores explain, if `--target` named one."""


class ProbeSlice(Record):
    rows: int
    figures: Figures
    """Empty if there are too few rows."""


class ProbeSummary(Record):
    kind: str
    status: Status
    seconds: float
    texts_sent: int | None = None
    rows: int
    counts: dict[str, int]
    """The numbers of rows that were skipped, in error, truncated, undefined and so on."""
    figures: Figures
    by_class: dict[str, Figures]
    by_slice: dict[str, ProbeSlice] = {}
    """For each value in the column of `--by`."""
    verdict: str


class RankedMethod(Record):
    """One attribution method's comprehensiveness, compared row by row, and its cost."""

    method: str
    over_random: Estimate
    behind_best: Estimate
    seconds: float | None
    """The mean time to explain one row."""


class FaithfulnessSummary(ProbeSummary):
    ranking: list[RankedMethod] = []
    """The most comprehensive method comes first."""
    recommended: str | None = None


class AdversarySummary(ProbeSummary):
    best_adversary: str | None = None
    example: ExplainRow | None = None
    """One test row under the attention of the base and of both kinds of adversary."""


class Histogram(NamedTuple):
    """A panel with one histogram for each class."""

    title: str
    axis: str
    span: tuple[float, float]
    values: dict[str, list[float]]


class Violins(NamedTuple):
    """A panel of violin plots. Each class's rows are (largest attention weight, value) pairs."""

    title: str
    axis: str
    span: tuple[float, float]
    rows: dict[str, list[tuple[float, float]]]


class Intervals(NamedTuple):
    """A panel of estimates with their intervals. A dotted line marks the one named `baseline`."""

    title: str
    axis: str
    estimates: dict[str, Estimate | None]
    baseline: str | None = None


class Curve(NamedTuple):
    """A panel with a line through named points, and other kinds of point as separate markers."""

    title: str
    axes: tuple[str, str]
    name: str
    line: dict[str, tuple[float, float]]
    markers: dict[str, list[tuple[float, float]]]


class HeadMap(NamedTuple):
    """A panel that shows one value for each attention head as a heat map."""

    title: str
    axis: str
    values: list[list[float]]
    """The values, [layer][head]."""
    signed: bool = False
    most: float = 0
    """The colour scale reaches at least this value, so that several maps can share a scale."""


class WordBars(NamedTuple):
    """A panel with a bar for each word of a sentence. Words with a role are labelled with it."""

    title: str
    axis: str
    words: list[str]
    weights: list[float]
    roles: dict[str, list[int]]
    strongest: list[bool]
    """For each word, whether the weight shown is its largest attention weight."""


class Series(NamedTuple):
    """One line of a `Lines` panel. `band` holds an interval for each point."""

    x: list[float]
    y: list[float]
    band: list[tuple[float, float]] = []


class Lines(NamedTuple):
    """A line chart over whole numbers. With `shares`, it is drawn in steps and as percentages."""

    title: str
    axes: tuple[str, str]
    series: dict[str, Series]
    shares: bool = False
    logarithmic: bool = False


class Tradeoff(NamedTuple):
    """A panel of a detector's recall without edits against its false positive rate."""

    title: str
    false_positives: list[float]
    recall: list[float]
    attacked: tuple[float, float]
    """The false positive rate and the robust recall at the threshold that was attacked."""


class Scatter(NamedTuple):
    """A panel of named points, each with an interval in both directions. The values are shares."""

    title: str
    axes: tuple[str, str]
    points: dict[str, tuple[Estimate, Estimate]]


Panel = Histogram | Violins | Intervals | Curve | HeadMap | WordBars | Lines | Tradeoff | Scatter
