"""What a probe is: a dataclass of parameters that measures lines and draws a conclusion."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from robustkit.models import Ability
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.base import L, Line, Schema
from robustkit.runs.probe import Figures, Panel, ProbeRow, ProbeRun, ProbeSummary

Row = TypeVar("Row", bound=ProbeRow)

UNDEFINED = "No row has two words with different scores, so there is nothing to conclude."


class Findings(NamedTuple):
    figures: Figures
    verdict: str
    """What the figure means against its baseline, and what it does not show."""
    by_class: dict[str, Figures] = {}
    counts: dict[str, int] = {}
    plot: Sequence[Panel] = ()
    rows: int = 0
    """How many of the data's rows the lines stand for, if not one each."""
    more: dict[str, Any] = {}
    """The fields that a probe's own kind of summary adds."""


class Probe(Generic[L]):
    """The first line of its docstring stands in `robustkit list`."""

    name: ClassVar[str]
    line: ClassVar[type[Line]]
    summary: ClassVar[type[ProbeSummary]] = ProbeSummary
    unit: ClassVar[str] = "row"
    """What a line stands for."""
    takes: ClassVar[frozenset[str]] = frozenset({"text"})
    """The options that it uses, of those that not every probe does."""

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.SCORES, Ability.ATTENTION})

    def conclude(self, run: ProbeRun, lines: list[L]) -> Findings:
        """From the record alone, which holds the parameters. There is at least one line."""
        raise NotImplementedError

    def findings(self, run: ProbeRun, lines: Iterable[L]) -> Findings:
        saved = list(lines)
        found = self.conclude(run, saved) if saved else Findings({}, "Nothing was measured.")
        return found._replace(rows=found.rows or len(saved))

    def summarize(self, run: ProbeRun, lines: Iterable[L]) -> ProbeSummary:
        found = self.findings(run, lines)
        return self.summary(
            kind=run.kind,
            status=run.status,
            seconds=run.seconds,
            rows=found.rows,
            counts=found.counts,
            figures=found.figures,
            by_class=found.by_class,
            verdict=found.verdict,
            **found.more,
        )

    def schema(self) -> Schema[ProbeRun, Any, ProbeSummary]:
        return Schema(self.name, ProbeRun, self.line, self.summarize)


class RowProbe(Probe[Row]):
    """Measures a given model, a line for each row."""

    line: ClassVar[type[ProbeRow]]
    follows_attacks: ClassVar[bool] = False
    """Whether DATA may be an attack's run folder."""

    def notes(self, subject: Subject) -> list[str]:
        """What a reader must know of how this model is measured."""
        return []

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        """The fields that each case's line adds. The cases are a batch of similar length."""
        raise NotImplementedError

    def findings(self, run: ProbeRun, lines: Iterable[Row]) -> Findings:
        lines = list(lines)
        found = super().findings(run, [row for row in lines if row.outcome == "measured"])
        outcomes = Counter(row.outcome for row in lines)
        counts = {"skipped": outcomes["skipped"], "error": outcomes["error"]}
        counts["truncated"] = sum(row.truncated for row in lines)
        return found._replace(counts=counts | found.counts, rows=len(lines))


def by_prediction(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.prediction or ""].append(row)
    return dict(sorted(groups.items()))


def each_class(rows: Iterable[Row], table: Callable[[list[Row]], Figures]) -> dict[str, Figures]:
    return {name: table(group) for name, group in by_prediction(rows).items()}
