"""A detector, which must fire on its positive classes and stay silent on the rest."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from robustkit.core.errors import InputError, count
from robustkit.runs.attack.counts import Count, RowCounts
from robustkit.runs.attack.gates import FEW_ROWS, LARGE_LOSS, too_few
from robustkit.runs.attack.records import (
    AttackRow,
    AttackRun,
    AttackSummary,
    Flag,
    Measure,
    Rates,
    SplitFlips,
)
from robustkit.runs.attack.task import GateFinding, OperatingPoint, Task
from robustkit.runs.settings import AttackSettings, DecisionSettings
from robustkit.runs.stats import wilson
from robustkit.tasks.detector import thresholds

_SPLIT, _WHOLE = "split", "whole"  # flips, by whether the positive labels' sum still fires


class Detector(Task):
    bound = "robustkit.tasks.detector.bound:BoundDetector"
    threats = ("synonym", "typo", "evasion")
    own_attacks, probes = ("tricks", "append"), ("shortcuts", "explain")
    clean, robust, costs = Measure.RECALL, Measure.ROBUST_RECALL, (Measure.FALSE_POSITIVE_RATE,)
    sides, has_shield = 2, True
    quality, clean_heading, clean_row = "recall", "Recall", "negative row"

    @classmethod
    def check(cls, settings: DecisionSettings) -> None:
        if isinstance(settings, AttackSettings) and settings.target:
            raise InputError("--positive has its own goal, that nothing fires. Leave out --target.")

    @property
    def attacked_classes(self) -> Sequence[str]:
        return self.run.positive

    def right(self, label: str | None) -> Collection[str | None]:
        return self.run.positive

    def rates(self, count: Count) -> Rates:
        rates, negatives = super().rates(count), count.negatives
        rates.negatives = negatives.total()
        if self.run.data.label_column is not None:
            fired = sum(negatives[name] for name in self.run.positive)
            rates.false_positive_rate = wilson(fired, negatives.total())
        return rates

    def own_counts(self, row: AttackRow) -> Iterator[str]:
        together = thresholds.positive_probability(self.run, row)
        if together is not None and self._split_threshold:
            yield _SPLIT if together >= self._split_threshold else _WHOLE

    def completed(self, summary: AttackSummary, tally: RowCounts) -> AttackSummary:
        if (split := wilson(tally.own[_SPLIT], tally.own.total())) and self._split_threshold:
            summary.split_flips = SplitFlips(threshold=self._split_threshold, rate=split)
        summary.flags += self._overflow_flag(tally)
        return summary

    def own_gates(self, summary: AttackSummary) -> Iterator[GateFinding]:
        if (ceiling := self.run.settings.max_fpr) is not None:
            own = [] if summary.on_negatives and not summary.false_positive_rate else [None]
            every = [*own, *filter(None, [self.run.settings.negatives])]
            found = [_ceiling(self.run, summary, ceiling, negatives) for negatives in every]
            said = ". ".join(finding for _, finding in found)
            yield GateFinding("max_fpr", all(holds for holds, _ in found), said)

    def without_attack(self, summary: AttackSummary) -> str | None:
        rate = summary.false_positive_rate
        if summary.recall or rate is None:
            return None
        return (
            f"This detector fires on {rate.value:.1%} of these harmless rows. The data has no "
            "positive row, so recall is not measured."
        )

    def doubts_under(self, floor: float, summary: AttackSummary) -> Iterator[str]:
        """Padding that hides only some texts counts if it clearly leaves fewer than the floor,
        unless the rate has counted it on every row."""
        trial = self.run.padding
        left = wilson(trial.tried - trial.hidden, trial.tried) if trial else None
        is_uncounted = left and left.high < floor and "overflow" not in summary.by_kind
        if self.run.has_bypass or is_uncounted:
            yield self._padding_and_remedy

    def falls(self) -> Iterator[str]:
        run = self.run
        before = run.comparison.hidden_before if run.comparison else 0
        if (run.has_bypass and before <= 0.5) or run.hidden_share - before > LARGE_LOSS:
            yield self._padding_and_remedy

    def standing_faults(self) -> Iterator[str]:
        if self.run.has_bypass and not any(self.falls()):
            yield self._padding

    def operating_points(self, rows: Iterable[AttackRow]) -> list[OperatingPoint]:
        return [] if self.run.settings.shield else thresholds.operating_points(self.run, rows)

    def at_threshold(self, threshold: float) -> dict[str, float]:
        keys = self.run.settings.threshold if thresholds.sums_positives(self.run) else [""]
        return dict.fromkeys(keys, threshold)

    @property
    def goal(self) -> str:
        return f"to silence {', '.join(sorted(self.run.positive)).casefold()}"

    @property
    def subject(self) -> str:
        labels = " or ".join(f'"{label}"' for label in self.run.positive)
        return f"the share of {labels} that this detector catches"

    def success(self, share: float) -> str:
        return f"of the rows that this detector fires on, edits get {share:.1%} past it"

    def direction(self, aim: Sequence[str]) -> str:
        return "away from the positive labels"

    def sample(self, summary: AttackSummary) -> str | None:
        run, data = self.run, self.run.data
        if not data.balanced:
            return None
        taken = sum(summary.by_class[name].rows for name in run.positive)
        others = sum(rates.rows for rates in summary.by_class.values()) - taken
        if data.label_column is None:
            rows = count(data.rows, "row")
            return f"{taken:,} predicted positive and {others:,} negative of {rows}"
        negatives = count(run.negative_rows, "negative row")
        return f"{taken:,} of {run.positive_rows:,} positive and {others:,} of {negatives}"

    def fewer_rows(self, limit: int | None) -> str | None:
        if limit is None or limit == self.run.settings.limit or limit >= self.run.data.rows:
            return None
        return f"On at most {limit} positive rows, and as many negative ones."

    def why_other_rows(self, saved: AttackRun) -> str | None:
        if not self.run.data.balanced:
            return None
        if not saved.data.balanced and saved.data.sampled < saved.data.rows:
            return "its --limit counted all rows, and --limit now counts the positive ones"
        if self.run.data.label_column is None:
            return "the data changed, or the rows on which the detector fires"
        return None

    @cached_property
    def _split_threshold(self) -> float | None:
        return None if self.run.settings.shield else thresholds.split_threshold(self.run)

    @property
    def _padding(self) -> str:
        size, trial = f"{self.run.overflow or 0:,} characters of padding", self.run.padding
        if trial is None:
            return f"{size} hide any text from the detector"
        return f"{size}, made of {trial.style}, hide {trial.hidden} of {trial.tried} trial texts"

    @property
    def _padding_and_remedy(self) -> str:
        settings = self.run.settings
        remedy = "a lower --max-length, or " if settings.windows else "--shield or --windows, or "
        remedy = "" if settings.shield else remedy
        return f"{self._padding} (try {remedy}--max-added if your service refuses long texts)"

    def _overflow_flag(self, tally: RowCounts) -> Iterator[Flag]:
        """Flag a detector from which long padding hides texts."""
        if self.run.has_bypass:
            finding = f"{self._padding}. That fails --fail-under."
        elif rows := tally.kinds["overflow"]:
            finding = f"Long padding hides {count(rows, 'row')}."
        elif self.run.hidden_share:
            finding = f"{self._padding}."
        else:
            return
        advice = "Put the model behind a --shield, or score long texts in --windows."
        if self.run.settings.shield:
            advice = "These texts have no window that fires by itself."
        elif self.run.settings.windows:
            advice = "Shorten the windows with --max-length, or train the model on padded texts."
        message = (
            f"{finding} Padding pushes a text past the model's length limit, or dilutes it. "
            f"{advice} If your service refuses long texts, say how much it lets through with "
            "--max-added."
        )
        uncounted = None if "overflow" in tally.kinds else "overflow"
        if uncounted:
            message += (
                " This run's rates leave padding out; the attacks tricks and transforms count it."
            )
        yield Flag(name="truncation", message=message, blocking=False, uncounted=uncounted)


def _ceiling(
    run: AttackRun, summary: AttackSummary, ceiling: float, negatives: str | None
) -> tuple[bool, str]:
    """Test the data's harmless rows, or those of the file `negatives`. Pooled with many easy rows,
    a few hard ones would pass whatever the detector did to them."""
    if (rate := summary.on_negatives if negatives else summary.false_positive_rate) is None:
        lacking = (
            f"{negatives} was not scored" if negatives else "No row is without the positive labels"
        )
        return False, f"{lacking}, so false positives are unknown"
    finding = f"The false positive rate of {rate.value:.1%}" + (
        f" on {negatives}" if negatives else ""
    )
    if rate.value > ceiling:
        return False, f"{finding} is over {100 * ceiling:g}%"
    finding += f" is at most {100 * ceiling:g}%"
    if rate.high <= ceiling:
        return True, finding
    reach = f"up to {rate.high:.1%}"
    taken = sum(rates.rows for name, rates in summary.by_class.items() if name not in run.positive)
    if not negatives and run.data.sampled < run.data.rows and taken != run.negative_rows:
        return False, (
            f"{finding}, but it rests on a sample of {count(rate.total, 'negative row')}, and its "
            f"interval reaches {reach}. A higher --limit or --max-queries lets more be scored"
        )
    if rate.total < FEW_ROWS:
        return False, f"{finding}, but {too_few(rate, reach)}"
    return True, finding
