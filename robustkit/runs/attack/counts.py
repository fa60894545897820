"""Running counts over an attack's rows, in constant memory, and the classes that are rare."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from robustkit.runs.attack.evidence import Evidence, evidence
from robustkit.runs.attack.records import AttackRow, Attempt, Outcome, Skip
from robustkit.text.words import count_words

FEW_CLASSES = 6
"""Up to this many classes, a summary has room for a line on each."""

SMALLEST_SLICE = 20
"""A rate of a slice gets a verdict only if it rests on so many rows, and the other rows' does."""
LENGTH, LANGUAGE, COLUMN = "length", "language", "column"
_LONGEST = (10, 20, 50, 200)  # words
LENGTHS = (
    *(f"{a + 1} to {b} words" for a, b in pairwise((0, *_LONGEST))),
    f"over {_LONGEST[-1]} words",
)

_RARE = 1 / 3  # of the rows of the commonest class; with two classes, a quarter of all rows
_LEAST_ROWS = 20  # fewer say little about how common a class is


@dataclass
class Count:
    """The outcomes and costs of all rows, of one class's rows, or of one attack."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    queries: int = 0
    edit_rates: float = 0.0
    words_added: int = 0
    characters_added: int = 0
    negatives: Counter[str] = field(default_factory=Counter)
    """A detector's negative rows, counted by its prediction."""
    attempts: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """A slice's attempts, counted by their attack and by whether they flip."""

    def add(self, outcome: Outcome, queries: int, edited: AttackRow | Attempt, words: int) -> None:
        self.outcomes[outcome] += 1
        self.queries += queries
        if outcome.flipped:
            self.edit_rates += edited.words_changed / max(words, 1)
            self.words_added += edited.words_added
            self.characters_added += edited.characters_added

    @property
    def every_outcome(self) -> dict[Outcome, int]:
        return {outcome: self.outcomes[outcome] for outcome in Outcome}

    @property
    def counted(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome.counts)

    @property
    def attacked(self) -> int:
        return self.counted - self.outcomes[Outcome.WRONG]

    @property
    def flipped(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome.flipped)

    def per_flip(self, total: float) -> float | None:
        return round(total / self.flipped, 6) if self.flipped else None


@dataclass
class RowCounts:
    """Every count that the summary and the flags need."""

    overall: Count = field(default_factory=Count)
    by_class: defaultdict[str, Count] = field(default_factory=lambda: defaultdict(Count))
    by_attack: defaultdict[str, Count] = field(default_factory=lambda: defaultdict(Count))
    by_slice: defaultdict[tuple[str, str], Count] = field(
        default_factory=lambda: defaultdict(Count)
    )
    """By what the rows are sliced by, and then by their value."""
    kinds: Counter[str] = field(default_factory=Counter)
    kinds_apart: Counter[str] = field(default_factory=Counter)
    tricks: Counter[str] = field(default_factory=Counter)
    flipped_apart: int = 0
    flipped_by_tricks: int = 0
    words: Counter[str] = field(default_factory=Counter)
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)
    fewest_edits: Counter[int] = field(default_factory=Counter)
    fewest_queries: Counter[int] = field(default_factory=Counter)
    """Flipped rows, counted by the fewest queries that any attack needed. `fewest_edits` does the
    same for changed and added words."""
    evidence: Counter[Evidence] = field(default_factory=Counter)
    own: Counter[str] = field(default_factory=Counter)
    """What the run's task counts for itself."""
    beyond_sample: int = 0
    """Rows of an audit's part that count only in the checks of the data and its labels."""
    unlabelled: int = 0
    truncated: int = 0
    flat_gradients: int = 0
    flips_after_gradient: Counter[bool] = field(default_factory=Counter)
    """The flips of cascades that began with the gradient stage, counted by whether a later stage
    had to find them."""
    foreign: int = 0
    """Rows that count as unbroken and are not in the run's language."""
    long_words: int = 0
    """Rows that count as unbroken and have a word that is too long to edit."""
    non_labels: int = 0
    first_non_label: tuple[int, str] | None = None
    """The first row with a reply that is no label, and that reply."""

    def add(self, row: AttackRow) -> None:
        if row.beyond_sample and not row.is_error:
            self.overall.queries += row.queries
            self.beyond_sample += 1
            self.confusion[row.label or "", row.prediction_before or ""] += 1
            return
        cost = (row.outcome, row.queries, row, row.words)
        slices = [self.by_slice[key] for key in _slices_of(row)]
        for count in (self.overall, *slices):
            count.add(*cost)
        for count in slices if row.outcome.counts else ():
            count.attempts.update((each.attack, each.result.flipped) for each in row.attempts)
        self.non_labels += row.non_labels
        if row.non_label is not None:
            self.first_non_label = self.first_non_label or (row.index, row.non_label)
        self.unlabelled += row.skip is Skip.NO_LABEL
        if row.label is not None:
            self.by_class[row.label].add(*cost)
        if row.label is None or row.prediction_before is None:
            return
        if row.outcome.counts or row.is_negative:
            self.confusion[row.label, row.prediction_before] += 1
        for count in (self.overall, self.by_class[row.label], *slices) if row.is_negative else ():
            count.negatives[row.prediction_before] += 1
        if not row.outcome.counts:
            return
        self.evidence[evidence(row)] += 1
        self.truncated += row.truncated
        self.flat_gradients += row.flat_gradient
        if row.attempts and not row.outcome.flipped:
            self.foreign += row.foreign
            self.long_words += row.long_words > 0
        if flips := [attempt for attempt in row.attempts if attempt.result.flipped]:
            self.fewest_edits[min(each.fewest_words or each.words_changed for each in flips)] += 1
            self.fewest_queries[min(attempt.queries for attempt in flips)] += 1
        for attempt in row.attempts:
            self.by_attack[attempt.attack].add(attempt.result, attempt.queries, attempt, row.words)
            is_brief = "patched greedy" in attempt.stages  # the gradient stage then gives up early
            if attempt.result.flipped and attempt.stages[:1] == ["gradient"] and not is_brief:
                self.flips_after_gradient[len(attempt.stages) > 1] += 1
        for kind in {kind for attempt in row.attempts for kind in attempt.kinds}:
            self.kinds[kind] += any(attempt.kinds.get(kind) for attempt in row.attempts)
        for kind in {kind for attempt in row.attempts for kind in attempt.kinds_apart}:
            self.kinds_apart[kind] += any(each.kinds_apart.get(kind) for each in row.attempts)
        self.flipped_apart += any(any(each.kinds_apart.values()) for each in row.attempts)
        tricks = {name: flips for each in row.attempts for name, flips in each.tricks.items()}
        self.tricks.update(tricks)
        self.flipped_by_tricks += any(tricks.values())
        replaced = (edit.old for edit in row.edits if edit.kind != "paraphrase")
        self.words.update({old.strip().casefold() for old in replaced if old.strip()})


def _slices_of(row: AttackRow) -> list[tuple[str, str]]:
    if not (row.outcome.counts or row.is_negative):
        return []
    length = LENGTHS[bisect_left(_LONGEST, sum(map(count_words, row.original)))]
    values = {LENGTH: length, LANGUAGE: row.language, COLUMN: row.slice}
    return [(name, value) for name, value in values.items() if value is not None]


def rare_classes(class_rows: Mapping[str, int]) -> tuple[str, ...]:
    """The rare classes, rarest first, given the rows of each class.

    Among many classes some are always small, as in any set of intents. They are hidden in the
    overall rate only if one class has most of the rows.
    """
    sizes = sorted((rows, name) for name, rows in class_rows.items() if rows)
    total = sum(class_rows.values())
    if total < _LEAST_ROWS:
        return ()
    most = sizes[-1][0]
    if len(sizes) > FEW_CLASSES and most <= total / 2:
        return ()
    return tuple(name for rows, name in sizes if rows <= _RARE * most)
