"""The base classes of probes.

A probe is a dataclass of parameters. It measures a model, saves a record for each measurement, and
draws its conclusion from those records.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from robustkit.core.errors import RobustkitError
from robustkit.models import Ability
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.attack.counts import SMALLEST_SLICE
from robustkit.runs.base import FORMAT, L, Line, Schema
from robustkit.runs.probe import Figures, Panel, ProbeRow, ProbeRun, ProbeSlice, ProbeSummary
from robustkit.runs.stats import Estimate

Row = TypeVar("Row", bound=ProbeRow)

UNDEFINED = "No row has two words with different scores, so there is nothing to conclude."
OUTDATED = "An earlier robustkit measured these rows, and saved too little. Run the command again."


class Findings(NamedTuple):
    """A probe's conclusion, from which the summary and the report are made."""

    figures: Figures
    """The table of results, as `figures[what was measured][measure]`. Each entry is an `Estimate`,
    or None where no row defines it."""
    verdict: str
    """A few sentences on how the result compares with its baseline, and what it does not show."""
    by_class: dict[str, Figures] = {}
    """A table like `figures` for each class."""
    counts: dict[str, int] = {}
    """Numbers of rows that the reader should know about, such as `undefined`."""
    plot: Sequence[Panel] = ()
    """The panels of `plot.png`."""
    rows: int = 0
    """The number of data rows that the records cover. 0 means one row for each record."""
    more: dict[str, Any] = {}
    """Values for the extra fields of a probe that has its own summary class."""


class Probe(Generic[L]):
    """The base class of all probes.

    `robustkit list` shows the first line of a probe's docstring.
    """

    name: ClassVar[str]
    """The name that `robustkit probe` and `--set` use, and that the run folder records."""
    line: ClassVar[type[Line]]
    """The class of the probe's records. Each is saved as one line of `results.jsonl`."""
    summary: ClassVar[type[ProbeSummary]] = ProbeSummary
    """The class of `summary.json`."""
    unit: ClassVar[str] = "row"
    """What one record describes, such as a row, a sentence or a model."""
    takes: ClassVar[frozenset[str]] = frozenset({"text"})
    """Which of the probe-specific options, such as `text` or `train`, this probe accepts."""
    takes_any_model: ClassVar[bool] = False
    """Whether MODEL may be a function or a server, with thresholds or a step in front of it."""

    @property
    def needs(self) -> frozenset[Ability]:
        """The abilities that the model must have. The default is scores and attention."""
        return frozenset({Ability.SCORES, Ability.ATTENTION})

    def conclude(self, run: ProbeRun, lines: list[L]) -> Findings:
        """Draw the conclusion from the saved run alone, without the model.

        Args:
            run: The run's header. Read the probe's parameters from `run.parameters`.
            lines: The saved records, of which there is at least one. A `RowProbe` gets only those
                of the rows that were measured.

        Returns:
            The figures and the verdict.
        """
        raise NotImplementedError

    def findings(self, run: ProbeRun, lines: Iterable[L]) -> Findings:
        """Call `conclude`, unless there are no records, and fill in the number of rows."""
        saved = list(lines)
        found = self.conclude(run, saved) if saved else Findings({}, "Nothing was measured.")
        figures = (figure for row in found.figures.values() for figure in row.values())
        if not all(figure is None or isinstance(figure, Estimate) for figure in figures):
            raise RobustkitError(
                f"Each figure of {self.name} must be an estimate, as robustkit.probes.mean gives."
            )
        return found._replace(rows=found.rows or len(saved))

    def summarize(self, run: ProbeRun, lines: Iterable[L]) -> ProbeSummary:
        """The content of `summary.json`: the findings, with the run's status and duration."""
        found = self.findings(run, lines)
        return self.summary(
            kind=run.kind,
            status=run.status,
            seconds=run.seconds,
            texts_sent=run.texts_sent,
            rows=found.rows,
            counts=found.counts,
            figures=found.figures,
            by_class=found.by_class,
            verdict=found.verdict,
            **found.more,
        )

    def compared(self, run: ProbeRun, lines: list[L]) -> dict[str, Estimate | None]:
        """Return the figures by which models are compared, by name. The default is none.

        They should stay the same when a model's logits are scaled. `compare` also calls this on
        subsets of the records, for its intervals.
        """
        return {}

    def save(self, lines: Sequence[L], folder: Path) -> None:
        """Write the files that follow from a finished run's records, beside its plot."""

    def schema(self) -> Schema[ProbeRun, Any, ProbeSummary]:
        """Return the types of the run folder's files, and the function that summarizes them."""
        return Schema(self.name, ProbeRun, self.line, self.summarize)


class RowProbe(Probe[Row]):
    """A probe that measures a given model, and saves one record for each row of the data.

    Subclass it as a dataclass, whose fields are the parameters that `--set` changes. Set `name`,
    `line` and `needs`, and implement `measure` and `conclude`.
    """

    line: ClassVar[type[ProbeRow]]
    """The class of the probe's records: a subclass of `ProbeRow` with the fields that `measure`
    returns. Each needs a default, for rows that are skipped or end in error."""
    takes = frozenset({"text", "by"})
    takes_any_model = True
    follows_attacks: ClassVar[bool] = False
    """Whether DATA may be an attack's run folder."""
    reads_rationales: ClassVar[bool] = False
    """Whether DATA must have a `rationale` column, whose spans each case then holds."""
    compared_measures: ClassVar[frozenset[str] | None] = None
    """The figures that `compare` shows, as `measure` or as `row: measure`. None stands for all."""

    @property
    def queries_per_word(self) -> int:
        """The most texts that it scores for each word of a row, which sets a server's limit."""
        return 1

    def fitted_to(self, subject: Subject) -> Self:
        """The probe with any default that depends on the model filled in."""
        return self

    def check(self, subject: Subject) -> None:
        """Raise an `InputError` if the parameters do not fit the model. It precedes any work."""

    def notes(self, subject: Subject) -> list[str]:
        """What a reader must know about how this model is measured. It is saved with the run, and
        shown with its results."""
        return []

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        """Measure one batch of texts.

        If this raises, the batch is split and retried, and only the failing row is recorded as an
        error. An `InputError` stops the run.

        Args:
            subject: The model being probed.
            cases: Texts of similar length, each with the model's prediction.

        Returns:
            One dict for each case, in order, with values for the fields that `line` adds to
            `ProbeRow`.
        """
        raise NotImplementedError

    def findings(self, run: ProbeRun, lines: Iterable[Row]) -> Findings:
        """Conclude from the measured rows, and count those skipped, truncated or in error."""
        lines = list(lines)
        found = super().findings(run, [row for row in lines if row.outcome == "measured"])
        outcomes = Counter(row.outcome for row in lines)
        counts = {"skipped": outcomes["skipped"], "error": outcomes["error"]}
        counts["truncated"] = sum(row.truncated for row in lines)
        return found._replace(counts=counts | found.counts, rows=len(lines))

    def compared(self, run: ProbeRun, lines: list[Row]) -> dict[str, Estimate | None]:
        """Return the figures that `compared_measures` names, by their row and their measure."""
        return {
            f"{row}: {measure}": figure
            for row, figures in self.findings(run, lines).figures.items()
            for measure, figure in figures.items()
            if self.compared_measures is None
            or {measure, f"{row}: {measure}"} & self.compared_measures
        }

    def summarize(self, run: ProbeRun, lines: Iterable[Row]) -> ProbeSummary:
        """With `--by`, the figures are also drawn from the rows of each value."""
        lines, groups = list(lines), defaultdict(list)
        for row in (row for row in lines if row.slice is not None and row.outcome == "measured"):
            groups[row.slice or ""].append(row)
        summary = super().summarize(run, lines)
        for value, rows in sorted(groups.items()):
            figures = self.conclude(run, rows).figures if len(rows) >= SMALLEST_SLICE else {}
            summary.by_slice[value] = ProbeSlice(rows=len(rows), figures=figures)
        return summary


def no_verdict(run: ProbeRun) -> str:
    """Say why no row has the measure that a verdict rests on."""
    return UNDEFINED if run.format == FORMAT else OUTDATED


def by_sign(difference: Estimate, above: str, below: str, unclear: str) -> str:
    """Choose a verdict's words by where the interval of a difference lies from zero."""
    return above if difference.above(0) else below if difference.below(0) else unclear


def by_prediction(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.prediction or ""].append(row)
    return dict(sorted(groups.items()))


def each_class(rows: Iterable[Row], table: Callable[[list[Row]], Figures]) -> dict[str, Figures]:
    """Compute a table of figures for each predicted class."""
    return {name: table(group) for name, group in by_prediction(rows).items()}
