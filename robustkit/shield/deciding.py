"""The decision: a text fires if any piece of any reading does."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, ClassVar, NamedTuple

from robustkit.shield.readings import RAW, Piece, Reader, Window, pieces
from robustkit.shield.signs import View

LONGEST_TEXT = 1_000_000  # characters

_AT_ONCE = 20_000  # pieces in memory
_SHOWN_SIGNS, _SHOWN_CHARACTERS = 20, 60
_SUREST, _OVER_ONE = 1e-12, 1.001  # a sum of probabilities may be rounded up
# Another device or precision moves a score this far, in log-odds and as a share of them. Very small
# probabilities are often rounded away.
_DRIFT, _DRIFT_SHARE, _ROUNDED, _MAY_DIFFER = 0.15, 0.03, 0.002, 0.1
_BEYOND_ROUNDING = 0.01  # log-odds

Score = Callable[[list[str]], Iterable[Any]]


class Decision(NamedTuple):
    """What the shield makes of one text."""

    fires: bool
    score: float
    """From 0 to 1. The text fires from the shield's `threshold` up."""
    reading: str
    """The reading that scored highest: raw, repaired, decoded, suspicious or bold."""
    signs: tuple[str, ...]
    """What was disguised, in words for a log. They quote the text, in ASCII."""
    passage: str
    """The part of that reading which the score is for."""
    is_proved: bool = False
    """Whether the text also fires with any other text before and after it."""


class Calibration(NamedTuple):
    """What `harden` has chosen for one model."""

    threshold: float
    readings: Sequence[str]
    layout: Sequence[Window] = ()
    weights: Mapping[str, float] = {}
    """The log-odds that a word adds for each kind of tampering."""
    trials: Mapping[str, float] = {}
    """The model's scores on some made-up texts, by which it is recognized."""


class WrongModel(ValueError):
    """The scores are not those of the model that the shield was calibrated for."""


class BaseShield:
    """`score` maps a list of texts to the positive class's probabilities, or to 0 and 1. It gets at
    most `batch_size` texts in a call. Threads may share a shield, if they may share `score`.

    Raises:
        WrongModel: If `score` does not answer as the model did when the shield was made.
    """

    reader: ClassVar[Reader]
    calibration: ClassVar[Calibration]

    def __init__(self, score: Score, batch_size: int = 256) -> None:
        self.score, self.batch_size = score, batch_size
        self.threshold = self.calibration.threshold
        trials = self.calibration.trials
        now = self._scores(trials)
        if (others := sum(_differ(now[text], trials[text]) for text in trials)) > _MAY_DIFFER * len(
            trials
        ):
            raise WrongModel(
                f"This shield was calibrated for another model: {others} of {len(trials)} trial "
                "texts score differently. Give it that model's probabilities of the positive "
                "class, or run robustkit harden for this one."
            )

    def check(self, texts: Iterable[str]) -> list[Decision]:
        """Give a decision for each text. An error of the model is raised, and is never a pass."""
        given = [texts] if isinstance(texts, str) else list(texts)
        if isinstance(texts, str) or not all(isinstance(text, str) for text in given):
            raise TypeError("check takes a list of strings, as in check([text]).")
        signs: dict[int, tuple[str, ...]] = {}
        best: dict[int, tuple[float, float, Piece]] = {}
        proved: set[int] = set()
        limit, asked = odds_of(self.threshold), self._pieces(given, signs)
        while chunk := list(islice(asked, _AT_ONCE)):
            scores = self._scores(piece.text for _, piece in chunk)
            for number, piece in chunk:
                odds = odds_of(score := scores[piece.text]) + piece.shift
                if number not in best or odds > best[number][0]:
                    best[number] = (odds, score, piece)
                if odds >= limit + _BEYOND_ROUNDING and piece.reading == RAW and piece.window:
                    proved.update([number] if piece.window.step == 1 else [])
        return [
            self._decision(*best[number], signs[number], number in proved)
            if number in best
            else Decision(True, 1.0, RAW, (f"too long: over {LONGEST_TEXT:,} characters",), "")
            for number in range(len(given))
        ]

    def _pieces(
        self, texts: Sequence[str], signs: dict[int, tuple[str, ...]]
    ) -> Iterator[tuple[int, Piece]]:
        """Each text's pieces with its number. Its signs are put into `signs` on the way."""
        _, readings, layout, weights, _ = self.calibration
        for number, text in enumerate(texts):
            if len(text) <= LONGEST_TEXT:
                views = self.reader(text, readings)
                signs[number] = _in_words(views.values())
                yield from ((number, piece) for piece in pieces(views, layout, weights))

    def _decision(
        self, odds: float, score: float, piece: Piece, signs: tuple[str, ...], is_proved: bool
    ) -> Decision:
        shifted = max(probability_of(odds), score * (piece.shift > 0)) if piece.shift else score
        fires = shifted >= self.threshold
        return Decision(fires, shifted, piece.reading, signs, piece.text, is_proved)

    def _scores(self, texts: Iterable[str]) -> dict[str, float]:
        """Texts of like length share a batch, and none is scored twice."""
        distinct, found = sorted(dict.fromkeys(texts), key=len), dict[str, float]()
        for at in range(0, len(distinct), self.batch_size):
            batch = distinct[at : at + self.batch_size]
            answer = self.score(list(batch))
            try:
                scores = [float(each) for each in answer]
            except (TypeError, ValueError):
                scores = []
            if len(scores) != len(batch) or not all(0 <= each <= _OVER_ONE for each in scores):
                raise ValueError(
                    "score must return one number from 0 to 1 for each text: the probability of "
                    "the positive class."
                )
            found.update((text, min(each, 1.0)) for text, each in zip(batch, scores, strict=True))
        return found


def odds_of(probability: float) -> float:
    """The log-odds, which are finite even for 0 and 1."""
    return math.log((probability + _SUREST) / (1 - probability + _SUREST))


def probability_of(odds: float) -> float:
    return 1 / (1 + math.exp(min(-odds, 700)))


def _differ(now: float, then: float) -> bool:
    allowed = _DRIFT + _DRIFT_SHARE * abs(odds_of(then))
    return abs(now - then) > _ROUNDED and abs(odds_of(now) - odds_of(then)) > allowed


def _in_words(views: Iterable[View]) -> tuple[str, ...]:
    signs = islice((sign for view in views for sign in view.signs), _SHOWN_SIGNS)
    said = (
        f"{kind}: {typed[:_SHOWN_CHARACTERS]!a}"
        + (f" for {word[:_SHOWN_CHARACTERS]!a}" if word != typed.lower() else "")
        for _, kind, typed, word in signs
    )
    return tuple(dict.fromkeys(said))
