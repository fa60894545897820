"""The parameters of a shield, and the record of how one was fitted."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from robustkit.runs.base import Record
from robustkit.runs.settings import Count
from robustkit.runs.stats import Fraction

SHIELD = "shield"


@dataclass(frozen=True)
class ShieldOptions:
    """What `--set shield.KEY` changes."""

    windows: Literal["auto", "every", "overlapping", "none"] = "auto"
    """`every` starts a window at each word, which allows proofs. `overlapping` scores at most four
    times the words. `auto` takes the first for a model that is cheap, and else the second."""
    words: Count = 300
    """The length of the watch list."""
    signs: bool = True
    """Whether tampering may weigh in the decision."""


class DetectorRates(Record):
    recall: Fraction | None
    false_positive_rate: Fraction | None


class NewlyFiring(NamedTuple):
    """A harmless row that the shield blocks and the bare model lets through."""

    text: str
    reading: str
    passage: str


class ShieldFit(Record):
    """What a shield keeps, and what that does to the dev rows, which set its threshold."""

    threshold: float
    readings: list[str]
    watched: int
    """The words on the watch list."""
    unwatched: int = 0
    """The words of shortcuts that were left off it."""
    windows: list[tuple[int, int]]
    """Each window's words, and the words from the start of one to the next."""
    weights: dict[str, float]
    """The log-odds that a word adds, for each kind of tampering that counts."""
    cost: float
    """The words that the model reads, as a multiple of those in the dev rows."""
    bare: DetectorRates
    shielded: DetectorRates
    among_harmless: Fraction | None
    """The positive rows that still fire with harmless text on both sides."""
    proved: Fraction | None
    """The positive rows that fire with any text on both sides."""
    unseen_bare: Fraction | None
    unseen_shielded: Fraction | None
    """False positives on a third of the harmless rows, under a shield fitted without them."""
    newly_firing: list[NewlyFiring]
    """Empty under `--redact`."""
    newly_fired: int
    scored_by: Literal["probability", "margin", "label"] = "probability"
    """What its `score` must give. A margin is a `decision_function`, under a softmax."""
    is_refitted: bool = False
    """Whether it is for the scikit-learn pipeline in `model.joblib`."""

    @property
    def has_proofs(self) -> bool:
        return any(step == 1 for _, step in self.windows)
