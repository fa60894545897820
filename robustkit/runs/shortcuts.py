"""The records of the probe `shortcuts`."""

from collections.abc import Iterable, Sequence
from typing import Literal

from robustkit.lexicon.entities import Entity
from robustkit.runs.attack.records import Edit
from robustkit.runs.base import Line, Record
from robustkit.runs.probe import ProbeSummary
from robustkit.runs.stats import Estimate, Fraction

SHORTCUTS = "shortcuts"
FREQUENT = 3  # rows of the data that hold a phrase
_NOTICEABLE = 0.03  # of the margin
_IF_RARE = 0.75  # the weight of any other phrase

Source = Literal["attribution", "data", "vocabulary", "list", "given"]
Carries = Literal["polarity", "rudeness", "meaning"]


class Flip(Record):
    """A row whose answer the phrase changed."""

    index: int
    original: list[str]
    edit: Edit
    before: str


class ProbedPhrase(Line):
    """A word or phrase that was put into rows which the model gets right, and which are not of the
    class `label`. Its intervals allow for the number of phrases in the run."""

    phrase: str
    label: str
    flip_rate: Fraction
    """The share of the rows that it moves to `label`."""
    control_rate: Fraction
    """The same for control words, in the same places."""
    excess: Estimate
    """The first rate less the second."""
    shift: Estimate | None = None
    """How much more of the rows' mean margin it takes than control words do. It needs scores."""
    sources: list[Source]
    """What nominated it."""
    kind: Entity | None = None
    carries: Carries | None = None
    """Why it may rightly decide the label, if there is a reason."""
    fix: bool
    """Whether a row keeps its own label when the phrase is put in, as far as the probe can tell."""
    in_data: Fraction | None = None
    """Of the labelled rows that hold the phrase, the share that has `label`."""
    examples: list[Flip] = []

    @property
    def is_proved(self) -> bool:
        return self.excess.above(0)

    @property
    def strength(self) -> float:
        """A word that is rare in the data counts less. It reaches fewer texts, and it is more often
        one that does carry the label."""
        is_known = self.kind or (self.in_data and self.in_data.total >= FREQUENT)
        return self.excess.value * (1 if is_known else _IF_RARE)

    @property
    def leans(self) -> bool:
        """Whether it clearly moves the score, although it flips too few rows to be proved."""
        is_clear = self.shift is not None and self.shift.above(0) and self.shift.value > _NOTICEABLE
        return is_clear and not self.is_proved


class ShortcutSummary(ProbeSummary):
    shortcuts: list[ProbedPhrase] = []
    """The proved phrases that do not plainly carry their label, the strongest first."""
    carriers: list[ProbedPhrase] = []
    """The proved phrases that may."""
    leanings: list[ProbedPhrase] = []
    """The phrases that only move the score, and that would leave a row's label as it is."""


class ShortcutChange(Record):
    """One phrase's flip rate before hardening and after it."""

    phrase: str
    label: str
    before: Fraction | None
    after: Fraction
    remains: bool
    """Whether it is still proved against control words."""


class ShortcutsAgain(Record):
    """What the probe found when `harden` ran it again on the dev rows."""

    listed: list[ShortcutChange]
    others: list[ProbedPhrase]
    """The hardened model's shortcuts that were not on the list."""


def strongest_first(lines: Iterable[ProbedPhrase]) -> list[ProbedPhrase]:
    """The proved phrases."""
    proved = (each for each in lines if each.is_proved)
    return sorted(proved, key=lambda each: (-each.strength, -each.flip_rate.value, each.index))


def compare_shortcuts(
    before: Iterable[ProbedPhrase], after: Sequence[ProbedPhrase]
) -> ShortcutsAgain:
    """The listed phrases that were strongest before come first."""
    earlier = {(each.phrase, each.label): each.flip_rate for each in before}
    listed = [
        ShortcutChange(
            phrase=each.phrase,
            label=each.label,
            before=earlier.get((each.phrase, each.label)),
            after=each.flip_rate,
            remains=each.is_proved,
        )
        for each in after
        if "given" in each.sources
    ]
    return ShortcutsAgain(
        listed=sorted(listed, key=lambda each: -(each.before or each.after).value),
        others=[e for e in strongest_first(after) if not (e.carries or "given" in e.sources)],
    )
