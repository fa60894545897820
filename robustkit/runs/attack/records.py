"""The schemas of an attack's three files. `docs/run-format.md` describes each field."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, PlainSerializer, computed_field

from robustkit import text
from robustkit.core.errors import count
from robustkit.core.hashing import fingerprint
from robustkit.core.redaction import masked
from robustkit.runs.attack.unedited import CaseResult, OverBlocking
from robustkit.runs.base import Aspect, Fingerprints, Line, Record, Run, Status
from robustkit.runs.settings import AttackSettings, BreakdownSettings, ThreatSettings, flag_of
from robustkit.runs.stats import Fraction
from robustkit.text.edits import characters_added, words_added
from robustkit.text.kinds import KINDS, Kind, KindTable

Edit = Annotated[text.Edit, PlainSerializer(text.Edit._asdict)]
StoredKind = Annotated[Kind, PlainSerializer(Kind.facts)]

OTHER_EDITS = ("tricks", "transforms", "append", "paraphrase")
"""The attacks whose kinds of edit no threat holds."""


class Outcome(StrEnum):
    """How a row ended. A row takes the first outcome that applies."""

    SKIPPED = "skipped"
    ERROR = "error"
    WRONG = "wrong"
    FOOLED = "fooled"
    SUSPECT = "suspect"
    UNDECIDED = "undecided"
    NO_CANDIDATES = "no_candidates"
    PROVED = "proved"
    OUT_OF_BUDGET = "out_of_budget"
    SURVIVED = "survived"

    @property
    def counts(self) -> bool:
        """Whether the row is in the denominator of accuracy."""
        return self not in (Outcome.SKIPPED, Outcome.ERROR)

    @property
    def flipped(self) -> bool:
        return self in (Outcome.FOOLED, Outcome.SUSPECT)


class Skip(StrEnum):
    """Why a row was not attacked."""

    NO_TEXT = "no_text"
    NO_LABEL = "no_label"
    TARGET = "target"
    """Its label is the one that the attack aims at."""
    NEGATIVE = "negative"
    """It is a detector's negative row, which is scored for false positives."""
    BROKEN = "broken"
    """An earlier attack of the audit has flipped it."""

    @property
    def reason(self) -> str:
        """The words that a record gives beside it."""
        return {
            Skip.NO_TEXT: "no text",
            Skip.NO_LABEL: "no label",
            Skip.TARGET: "the label is the target",
            Skip.NEGATIVE: "the label is not positive",
            Skip.BROKEN: "another attack has flipped it",
        }[self]


_SKIP_REASONS = frozenset(skip.reason for skip in Skip)


def _masked_reason(reason: str) -> str:
    """Masking is slow, and a detector's run may skip ten thousand rows with words of our own."""
    return reason if reason in _SKIP_REASONS else masked(reason)


class Measure(StrEnum):
    """The rates that a report shows side by side, by their names in `Rates`."""

    ROBUST_ACCURACY = "robust_accuracy"
    ROBUST_RECALL = "robust_recall"
    CLEAN_ACCURACY = "clean_accuracy"
    RECALL = "recall"
    FALSE_POSITIVE_RATE = "false_positive_rate"
    SUCCESS_RATE = "success_rate"


class AttackFingerprints(Fingerprints):
    apart = Fingerprints.apart | {"helpers", "candidates", "negatives"}

    edit_set: str
    helpers: str | None = None
    """The judge and the other models that the attacks consult."""
    candidates: str | None = None
    """The edits that the user's own spaces offer on some rows. None without such a space."""
    negatives: str | None = None
    """A detector's negative rows beyond `--limit`, which `data` leaves out. None without any."""


class PrecisionInfo(Record):
    search: str
    verdicts: str
    device: str
    note: str | None = None


class ThreatInfo(Record):
    name: str
    attacks: tuple[str, ...]
    max_edit_rate: float | None
    max_edits: int | None
    max_added: int | None = None
    protect: tuple[str, ...] = ()
    reader: str = "person"

    @classmethod
    def of(
        cls,
        name: str,
        attacks: Sequence[str],
        rate: float | None,
        words: int | None,
        settings: ThreatSettings,
    ) -> "ThreatInfo":
        """Describe a threat with a cap of `rate` and `words`, under the run's other limits."""
        return cls(
            name=name,
            attacks=tuple(attacks),
            max_edit_rate=rate,
            max_edits=words,
            max_added=settings.max_added,
            protect=settings.protect,
            reader=settings.reader,
        )

    def described(self) -> str:
        """Name the threat together with its limits on edits."""
        caps = [f"{100 * self.max_edit_rate:g}% of words"] if self.max_edit_rate else []
        caps += [count(self.max_edits, "word")] if self.max_edits else []
        caps += [] if self.max_added is None else [f"{self.max_added:,} added characters"]
        limited = f"{self.name}, at most {' and '.join(caps)}" if caps else self.name
        spared = [*self.protect, "quoted strings"] if self.reader == "model" else self.protect
        return f"{limited}, sparing {' and '.join(spared)}" if spared else limited


class JudgeInfo(Record):
    model: str
    threshold: float
    swap_readers: tuple[str, ...] = ()
    """The models that read the sense and polarity of swaps. Empty if the NLI model judges alone."""

    @property
    def models(self) -> list[str]:
        return [self.model, *self.swap_readers]


class Fitted(Record):
    """What an attack fitted before the rows, such as the phrase of `trigger`."""

    value: str
    aim: tuple[str, ...] = ()
    """The classes that it was fitted to lead to. Empty if the user gave the value."""
    fitted_on: tuple[int, ...] = ()
    """The indices of the rows that were set aside for fitting. The run attacks none of them."""
    queries: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def phrase(self) -> str:
        """The `value`, by the name that it has for a trigger."""
        return self.value


class Pilot(Record):
    """What an attack learned about the model on a few rows, before it attacked any."""

    rows: tuple[int, ...]
    queries: int
    kinds: tuple[str, ...]
    """The kinds of edit, those that worked best first."""
    tricks: tuple[str, ...]
    """The tricks that every row gets, the simplest first."""


class PaddingTrial(Record):
    """What long padding did to a few texts that a detector catches, before the run."""

    tried: int
    hidden: int = 0
    """How many of them the most effective padding hid."""
    style: str | None = None
    """What that padding is made of."""


class Change(Record):
    """The change from a baseline to this run. `p` is from the exact one-sided McNemar test."""

    rows: int
    newly_failed: int
    newly_held: int
    p: float


class ScopedChange(Change):
    """The change under one attack alone, or under one `kind` of edit within it."""

    attack: str
    kind: str | None = None
    counted: bool = True
    """False for the hidden and encoded kinds, which no rate counts."""

    @property
    def name(self) -> str:
        return f"{self.kind} in {self.attack}" if self.kind else self.attack


class Comparison(Change):
    """A run against its baseline.

    The inherited fields describe the rows under their worst attack.

    `clean` describes the same rows without edits, and `negatives` a detector's negative rows.
    """

    baseline: str
    clean: Change | None = None
    negatives: Change | None = None
    rare: Change | None = None
    """The rows of the rare classes under their worst attack, if a class is rare."""
    scopes: list[ScopedChange] = []
    """Each attack and each kind of edit."""
    hidden_before: float = 0.0
    """The share of the trial texts that padding hid from the baseline's detector."""
    became_constant: bool = False
    """Without labels: whether one answer has taken over most rows that had another."""
    more_negatives: Change | None = None
    """The rows of `--negatives`, if both runs had the same ones."""


class AttackRun(Run):
    """The header of an attack run, saved as `run.json`."""

    free = Run.free | BreakdownSettings.model_fields.keys()

    kind: str = "attack"
    language: str
    settings: AttackSettings
    recipes: dict[str, str]
    given_attacks: tuple[str, ...] = ()
    """The attacks that were given as objects in Python, and not by name."""
    threat: ThreatInfo | None = None
    untried: tuple[str, ...] = ()
    """The built-in threats, and the attacks of `OTHER_EDITS`, that the run did not test."""
    plugin_kinds: tuple[StoredKind, ...] = ()
    """The kinds of edit that plugins added, so that a report needs none of them."""
    budgets: dict[str, int | None] = {}
    """The queries that each attack may spend on a row."""
    judge: JudgeInfo | None = None
    positive: tuple[str, ...] = ()
    overflow: int | None = None
    """How many characters of padding hide texts from a detector, or overflow one of its windows."""
    padding: PaddingTrial | None = None
    """None if the model is no detector, or if an earlier robustkit made the run."""
    fitted: dict[str, Fitted] = {}
    pilots: dict[str, Pilot] = {}
    resources: dict[str, str] = {}
    arithmetic: PrecisionInfo | None = None
    fingerprints: AttackFingerprints
    comparison: Comparison | None = None
    cases: list[CaseResult] = []
    over_blocking: OverBlocking | None = None

    @property
    def title(self) -> str:
        return "+".join(self.settings.attack)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def trigger(self) -> Fitted | None:
        return self.fitted.get("trigger")

    @property
    def kinds(self) -> KindTable:
        """The table of kinds of edit, as this run knew it."""
        return KindTable([*KINDS, *self.plugin_kinds])

    @property
    def search(self) -> str:
        """A fingerprint of the recipes and budgets. Runs are comparable only if it is equal."""
        return fingerprint(self.recipes, self.budgets)

    @property
    def attacks_with_own_edits(self) -> list[str]:
        """The run's attacks that its threat, if it has one, does not bind."""
        bound = self.threat.attacks if self.threat else ()
        return [name for name in self.settings.attack if name not in bound]

    @property
    def positive_rows(self) -> int:
        """How many rows of the whole data have a positive label, or 0 if that is not known."""
        return sum(self.data.class_rows.get(name, 0) for name in self.positive)

    @property
    def negative_rows(self) -> int:
        """How many rows of the whole data have another label, or 0 if that is not known."""
        return sum(self.data.class_rows.values()) - self.positive_rows

    @property
    def hidden_share(self) -> float:
        """The share of the trial texts that padding hid from the detector."""
        if self.padding is None:
            return float(bool(self.overflow) and not self.settings.windows)
        return self.padding.hidden / max(self.padding.tried, 1)

    @property
    def has_bypass(self) -> bool:
        """Whether padding hides most texts from the detector."""
        return self.hidden_share > 0.5

    def has_other_candidates(self, other: "AttackRun") -> bool:
        """Whether the user's own spaces offered other edits in the two runs, on the same rows."""
        ours, theirs = self.fingerprints.candidates, other.fingerprints.candidates
        return bool(ours and theirs) and ours != theirs

    def has_other_negatives(self, other: "AttackRun") -> bool:
        """Whether the two runs scored as many rows, but other negative ones beyond `--limit`."""
        same_size = self.data.sampled == other.data.sampled
        return same_size and self.fingerprints.negatives != other.fingerprints.negatives

    def search_described(self) -> str:
        return " and ".join(
            f"{name} with {f'a budget of {budget:,}' if budget else 'no budget'}"
            for name, budget in self.budgets.items()
        )

    def identity(self) -> dict[str, object]:
        """Other candidates or negative rows are no part of it, since they only repeat the run."""
        identity = super().identity()
        # Record the threat by name, so that the default equals the same threat given explicitly.
        if self.threat and not self.settings.synonyms:
            identity[flag_of("threat")] = self.threat.name
        if self.fingerprints.helpers:
            identity[Aspect.HELPERS] = self.fingerprints.helpers
        return identity | {
            Aspect.LANGUAGE: self.language,
            Aspect.RECIPE: self.recipes,
            Aspect.JUDGE: self.judge and self.judge.model_dump(),
        }


class _WithEdits(Record):
    """A record with `edits`. What they add follows from them, also in earlier formats."""

    if TYPE_CHECKING:
        edits: list[Edit] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def words_added(self) -> int:
        return words_added(self.edits)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def characters_added(self) -> int:
        return characters_added(self.edits)


class Attempt(_WithEdits):
    """One attack on one row. `edits` are the best that it found, whether or not they flip."""

    attack: str
    result: Outcome
    queries: int
    edits: list[Edit] = []
    words_changed: int = 0
    fewest_words: int | None = None
    """The fewest words that one of its flips changes and adds. The saved flip may have more."""
    judge_score: float | None = None
    doubted: int = 0
    kinds: dict[str, bool] = {}
    kinds_apart: dict[str, bool] = {}
    """The hidden and encoded kinds that were tried but not counted, and whether each flips."""
    tricks: dict[str, bool] = {}
    """The tricks that every row gets without a search, and whether each flips this one."""
    stages: list[str] = []


class AttackRow(_WithEdits, Line):
    """The record of one row, saved as a line of `results.jsonl`."""

    hash: str
    label: str | None
    outcome: Outcome
    skip: Skip | None = None
    reason: Annotated[str, AfterValidator(_masked_reason)] | None = None
    original: list[str]
    adversarial: list[str] | None = None
    edits: list[Edit] = []
    attack: str | None = None
    words: int = 0
    words_changed: int = 0
    truncated: bool = False
    foreign: bool = False
    """Whether the text is in another language than the attack was set up for."""
    long_words: int = 0
    """How many words within the length limit were not edited because they are too long."""
    flat_gradient: bool = False
    slipped: bool = False
    """Whether a stochastic model, whose vote holds, gave one wrong answer when it was asked once
    more about the text that came nearest to a flip."""
    prediction_before: str | None = None
    prediction_after: str | None = None
    scores_before: list[float] | None = None
    scores_after: list[float] | None = None
    judge_score: float | None = None
    queries: int = 0
    non_labels: int = 0
    """How many of a chat model's replies were none of its labels."""
    non_label: str | None = None
    """The first such reply."""
    attempts: list[Attempt] = []
    beyond_sample: bool = False
    """Whether an audit searches the row only until its first flip. No figure of one attack or kind
    counts such a row."""
    language: str | None = None
    """The row's own language, which is the data's unless it is clearly another."""
    slice: str | None = None
    """The row's value in the column of `--by`."""

    @property
    def is_error(self) -> bool:
        return self.outcome is Outcome.ERROR

    @property
    def text_key(self) -> tuple[str, ...]:
        """What identifies the row's text in any run."""
        return tuple(self.original)

    @property
    def is_negative(self) -> bool:
        """Whether this is a detector's negative row, which is scored but not attacked."""
        return self.skip is Skip.NEGATIVE


class Flag(Record):
    """A warning that the run's figures may mislead. A blocking flag fails every gate."""

    name: str
    message: str
    blocking: bool
    remedy: dict[str, Any] = {}
    """The options with which to run again to clear the flag."""
    quote: str | None = None
    """The part of the message that comes from the model, and that `--redact` takes out."""
    uncounted: str | None = None
    """The kind of edit that the flag is about, if the run's rates leave it out."""


class Gate(Record):
    name: str
    passed: bool
    message: str


class Rates(Record):
    """The rates of a set of rows. The run's task decides which apply, and the others are None, as
    is a rate without rows to count."""

    rows: int
    outcomes: dict[Outcome, int]
    headline: Measure
    """The name of the main rate."""
    clean_accuracy: Fraction | None = None
    robust_accuracy: Fraction | None = None
    proved_accuracy: Fraction | None = None
    success_rate: Fraction | None = None
    judged_robust_accuracy: Fraction | None = None
    judged_success_rate: Fraction | None = None
    recall: Fraction | None = None
    robust_recall: Fraction | None = None
    judged_robust_recall: Fraction | None = None
    false_positive_rate: Fraction | None = None
    negatives: int = 0
    """A detector's negative rows, which were scored and not attacked. `outcomes` counts them among
    the skipped."""

    def rate(self, measure: Measure) -> Fraction | None:
        found: Fraction | None = getattr(self, measure)
        return found

    @property
    def headline_rate(self) -> Fraction | None:
        return self.rate(self.headline)

    @property
    def robust_rate(self) -> Fraction | None:
        """The headline, unless that is the attacker's rate and not the model's."""
        return None if self.headline is Measure.SUCCESS_RATE else self.headline_rate

    @property
    def clean_rate(self) -> Fraction | None:
        """The headline rate without edits, if the run has one."""
        return self.recall or self.clean_accuracy

    @property
    def judged_rate(self) -> Fraction | None:
        """The headline rate without the flips that the judge doubts."""
        return self.judged_robust_recall or self.judged_robust_accuracy or self.judged_success_rate


class Slice(Rates):
    """The rates of the rows with one length, language or value in the column of `--by`."""

    by_attack: dict[str, Fraction | None] = {}
    """Each attack's success rate."""
    too_small: bool = False
    """Whether every rate rests on too few rows for a verdict."""
    worse: list[Measure] = []
    """The rates in which it is clearly worse than all other rows."""


class AttackFigures(Record):
    """One attack's own results, as if it had run alone."""

    outcomes: dict[Outcome, int]
    success_rate: Fraction | None
    queries: int
    edit_rate: float | None
    characters_added: float | None = None


class WordCount(Record):
    word: str
    flips: int


class CurvePoint(Record):
    """The headline rate if only flips within `within` edited words or queries are counted."""

    within: int
    rate: Fraction


class SplitFlips(Record):
    """The flips after which a detector's positive labels together still reach `threshold`."""

    threshold: float
    rate: Fraction


class AttackSummary(Rates):
    """The summary of an attack run, saved as `summary.json`."""

    kind: str = "attack"
    status: Status
    queries: int
    texts_sent: int | None = None
    """Every text that reached the model, with trial calls, confirmations and retries."""
    non_labels: int = 0
    """How many of a chat model's replies were none of its labels."""
    seconds: float
    edit_rate: float | None
    words_added: float | None = None
    characters_added: float | None = None
    """The mean over the flipped rows, like `words_added` and `edit_rate`."""
    by_class: dict[str, Rates]
    by_attack: dict[str, AttackFigures]
    by_kind: dict[str, Fraction]
    by_kind_apart: dict[str, Fraction] = {}
    apart_rate: Fraction | None = None
    """The share of the attacked rows that any kind in `by_kind_apart` flips."""
    by_trick: dict[str, Fraction] = {}
    """The share of the attacked rows that each trick flips, the simplest trick first."""
    trick_rate: Fraction | None = None
    """The share that any of those flips. The rest of `success_rate` took a search."""
    by_edits: list[CurvePoint]
    by_queries: list[CurvePoint]
    coverage: Fraction | None
    held_rate: Fraction | None
    """The rate that `--fail-under` tests: the share of the tested rows that are shown to hold."""
    untried: tuple[str, ...]
    top_words: list[WordCount]
    rare_classes: tuple[str, ...] = ()
    """The classes that are too rare to move the robust accuracy, rarest first."""
    split_flips: SplitFlips | None = None
    slices: dict[str, dict[str, Slice]] = {}
    """By `length`, by `language` and by the column of `--by`, and then by value."""
    over_blocking: OverBlocking | None = None
    cases: Fraction | None = None
    """The share of the rows of `--cases` that the model gets right."""
    flags: list[Flag]
    gates: list[Gate]

    @property
    def on_negatives(self) -> Fraction | None:
        """The false positive rate on the rows of `--negatives`."""
        negatives = self.over_blocking.negatives if self.over_blocking else None
        return negatives.false_positive_rate if negatives else None

    @property
    def passed(self) -> bool:
        """Whether every gate passed. True if there are no gates."""
        return all(gate.passed for gate in self.gates)


class Mismatch(Record):
    index: int
    reason: str


class Verification(Record):
    """The result of `verify`.

    On another model, `rate` is the transfer rate and nothing can fail.
    """

    mode: Literal["replay", "transfer"]
    model: str
    successes: int
    rate: Fraction | None
    """The share of the flips that hold on the model."""
    fitted_rates: dict[str, Fraction] = {}
    """On another model, for each attack that was fitted: the share of the rows that it flips, among
    those which that model gets right and which are not of a class that it aims at."""
    same_weights: bool | None
    mismatches: list[Mismatch]
    non_labels: int = 0
    """The flips for which a chat model's reply was none of its labels. None of them holds."""
    texts_sent: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def trigger_rate(self) -> Fraction | None:
        return self.fitted_rates.get("trigger")

    @property
    def passed(self) -> bool:
        """Whether every flip replayed on an unchanged model. Always true for transfer."""
        return self.mode == "transfer" or (not self.mismatches and self.same_weights is not False)
