"""What a run's task decides from the records alone: its rates, its gates and its wording.

`tasks` has the implementations. `inputs/task.py` has the half that needs the model.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple

from robustkit.runs.attack.counts import Count, RowCounts, rare_classes
from robustkit.runs.attack.records import (
    AttackRow,
    AttackRun,
    AttackSummary,
    Measure,
    Outcome,
    Rates,
)
from robustkit.runs.settings import AttackSettings, DecisionSettings, Settings
from robustkit.runs.stats import Fraction, wilson


class GateFinding(NamedTuple):
    """What a gate found, before any doubt about the run as a whole."""

    name: str
    holds: bool
    finding: str


class OperatingPoint(NamedTuple):
    """The rates of a model that fires from `threshold`."""

    threshold: float
    false_positive_rate: Fraction
    recall: Fraction


@dataclass(frozen=True)
class Task(ABC):
    """What a model is for, and so what counts as fooling it."""

    bound: ClassVar[str]
    """`module:class` of its `BoundTask`, which is imported only where a model is loaded."""
    threats: ClassVar[tuple[str, ...]]
    """The threats that apply unless `--threat` is given."""
    has_shield: ClassVar[bool] = False
    """Whether `harden` and `audit` fit a shield."""
    probes: ClassVar[tuple[str, ...] | None] = None
    """The probes that bear on it, and so are part of a default audit. None stands for all."""
    own_attacks: ClassVar[tuple[str, ...]] = ()
    """The attacks that run before `standard`, unless `--attack` or `--threat` is given."""
    clean: ClassVar[Measure]
    robust: ClassVar[Measure]
    """The headline, if the data has labels. `clean` is the same rate without edits."""
    costs: ClassVar[tuple[Measure, ...]] = ()
    """The rates that a fix must not raise."""
    sides: ClassVar[int] = 1
    """`--limit` takes its number of rows from each of so many groups."""
    quality: ClassVar[str]
    """What the headline measures, as in "robust accuracy"."""
    clean_heading: ClassVar[str]
    """The heading of the column of `clean` in a narrow table."""
    clean_row: ClassVar[str]
    """What to call a row in which a repair should change nothing."""

    run: AttackRun

    @classmethod
    @abstractmethod
    def check(cls, settings: DecisionSettings) -> None:
        """Refuse options that have no meaning for the task."""

    @property
    @abstractmethod
    def attacked_classes(self) -> Sequence[str]: ...

    @abstractmethod
    def right(self, label: str | None) -> Collection[str | None]:
        """The answers that are right for an attacked row with this label."""

    @property
    def rare_classes(self) -> tuple[str, ...]:
        """The attacked classes that are too rare to move the headline."""
        rows = self.run.data.class_rows
        return rare_classes({name: rows[name] for name in self.attacked_classes if name in rows})

    def rates(self, count: Count) -> Rates:
        """A total of 0 makes a rate None. Without labels, no answer is known to be right. A row
        that resists one target may still flip to another class, so it is not shown to be robust."""
        labelled = count.counted if self.run.data.label_column is not None else 0
        total = labelled if self.run.settings.target is None else 0
        fooled = count.outcomes[Outcome.FOOLED]
        decided = count.attacked - count.outcomes[Outcome.UNDECIDED]
        return Rates(
            rows=count.outcomes.total(),
            outcomes=count.every_outcome,
            headline=self.robust if total else Measure.SUCCESS_RATE,
            proved_accuracy=wilson(count.outcomes[Outcome.PROVED], total),
            success_rate=wilson(count.flipped, count.attacked),
            judged_success_rate=wilson(fooled, count.attacked),
        ).model_copy(
            update={
                self.clean.value: wilson(count.attacked, labelled),
                self.robust.value: wilson(decided - count.flipped, total),
                f"judged_{self.robust}": wilson(decided - fooled, total),
            }
        )

    def own_counts(self, row: AttackRow) -> Iterable[str]:
        """The names under which `RowCounts.own` counts this row, for the task's own figures."""
        return ()

    def completed(self, summary: AttackSummary, tally: RowCounts) -> AttackSummary:
        """The summary with the task's own figures and flags."""
        return summary

    def own_gates(self, summary: AttackSummary) -> Iterable[GateFinding]:
        return ()

    def without_attack(self, summary: AttackSummary) -> str | None:
        """The verdict on a run that had no row to attack, if it still has a finding."""
        return None

    def doubts_under(self, floor: float, summary: AttackSummary) -> Iterable[str]:
        """What fails `--fail-under` although the headline clears it."""
        return ()

    def falls(self) -> Iterable[str]:
        """What fails `--baseline` although no test of the rows does."""
        return ()

    def standing_faults(self) -> Iterable[str]:
        """What the baseline suffered from too, which a passing gate must still say."""
        return ()

    def operating_points(self, rows: Iterable[AttackRow]) -> list[OperatingPoint]:
        """The rates at other thresholds, from the highest down, if the task has a threshold."""
        return []

    def at_threshold(self, threshold: float) -> dict[str, float]:
        """The value of `--threshold` that attacks one of the `operating_points`."""
        return {"": threshold}

    @property
    @abstractmethod
    def goal(self) -> str:
        """What the attacks try. Two runs can be compared only if it is the same."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """What edits lower, as in "this model's accuracy"."""

    @abstractmethod
    def success(self, share: float) -> str:
        """The attacker's success rate as a clause, for a run that has no other headline."""

    @abstractmethod
    def direction(self, aim: Sequence[str]) -> str:
        """Where an attack that was fitted to these classes leads."""

    def sample(self, summary: AttackSummary) -> str | None:
        """The run's rows in words, if they are no plain sample of the data."""
        return None

    def fewer_rows(self, limit: int | None) -> str | None:
        """What to say of an audit's part that ran with this `limit`, if that left rows out."""
        is_cut = limit is not None and limit < self.run.data.sampled
        return f"On the first {limit} rows of the sample." if is_cut else None

    def why_other_rows(self, saved: AttackRun) -> str | None:
        """Why the same data may have given an earlier run other rows."""
        return None


def task_type(settings: Settings) -> type[Task]:
    """The task that the options ask for. It is the class of that name in `tasks.NAME`."""
    found: type[Task] = resolve_name(f"robustkit.tasks.{settings.task}:{settings.task.title()}")
    return found


def usual_attacks(settings: AttackSettings) -> tuple[str, ...]:
    """The attacks of a run that names none. A threat that the user gives narrows them."""
    is_narrowed = settings.threat or settings.synonyms
    return *(() if is_narrowed else task_type(settings).own_attacks), "standard"


def task_of(run: AttackRun) -> Task:
    return task_type(run.settings)(run)
