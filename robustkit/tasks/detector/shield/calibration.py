"""Choosing the readings, the weight of tampering and the threshold, within the false positives."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from robustkit.models.logits import Array
from robustkit.repair.texts import Repair
from robustkit.shield.letters import Alphabet
from robustkit.shield.readings import (
    BOLD,
    DECODED,
    RAW,
    REPAIRED,
    SUSPICIOUS,
    Piece,
    Reader,
    Window,
    pieces,
)
from robustkit.shield.signs import OFTEN_HONEST, Tampering
from robustkit.shield.suspicious import Daring, WatchList
from robustkit.tasks.detector.shield.scoring import Mask, Scores

CLEARANCE = 0.02  # log-odds, far above the rounding of another batch or device

_EXPECTED = (7.6, 6.8, 6.0, 5.2, 0.0)  # how boldly a spelling is taken for a watched word
_BONUSES = (3.0, 1.5, 0.3)  # and how much more so in the bold reading
_LOST_RECALL, _LOST_FOR_A_READING = 0.005, 0.02
_UPPER, _TO_COMPARE = 0.9, 10  # the quantile at which known rows are matched to others, of so many
# The share of the harmless rows that may newly fire.
_BY_A_READING, _BY_A_GUESS, _BY_A_SIGN = 0.012, 0.003, 0.001
# The most that one word may add, as a share of the way from a usual harmless text to the threshold.
# Missing spaces are no evidence, since every name in code lacks them.
_HEAVIEST = {
    kind: 1 / 6 if kind in OFTEN_HONEST else 1 / 4 if kind is Tampering.DIGITS else 1 / 3
    for kind in Tampering
    if kind is not Tampering.GLUED
}


class Rows(NamedTuple):
    harmless: Sequence[str]
    """Rows that no model has seen, which set the threshold."""
    allowed: int
    """How many of those may fire."""
    more_harmless: Sequence[str]
    """Rows that the model may know. They still show what a reading or a window gets wrong."""
    positives: Sequence[str]
    optimism: float = 0.0
    """By how much `more_harmless` score lower because the model knows them, in log-odds."""
    more_allowed: int | None = None
    """How many of them may fire, with that added. With None, they do not set the threshold."""


@dataclass(frozen=True)
class Draft:
    """A shield in the making. `limit` is its threshold, in log-odds."""

    limit: float
    readings: tuple[str, ...] = (RAW,)
    daring: Daring = field(default_factory=Daring)
    weights: tuple[tuple[str, float], ...] = ()
    layout: tuple[Window, ...] = ()


class Workbench:
    """Tries drafts on texts, by the deployed code. It keeps each text's readings."""

    def __init__(
        self, scores: Scores, repair: Repair, characters: Mapping[str, str], watch: WatchList
    ) -> None:
        self.scores, alphabet, repaired = scores, Alphabet(characters), cache(repair)

        @cache
        def reader(daring: Daring) -> Reader:
            found = Reader(repair, alphabet, watch._replace(daring=daring))
            found.repair = repaired
            return found

        self._views = cache(lambda text, readings, daring: reader(daring)(text, readings))

    def for_scores(self, scores: Scores) -> "Workbench":
        """The same readings in front of another model."""
        other = copy(self)
        other.scores = scores
        return other

    def pieces(self, draft: Draft, texts: Sequence[str]) -> list[list[Piece]]:
        weights = dict(draft.weights)
        every = (self._views(text, draft.readings, draft.daring) for text in texts)
        return [list(pieces(views, draft.layout, weights)) for views in every]

    def odds(self, draft: Draft, texts: Sequence[str]) -> Array:
        return self.scores.highest(self.pieces(draft, texts))

    def fires(self, draft: Draft, texts: Sequence[str]) -> Mask:
        return np.asarray(self.odds(draft, texts) >= draft.limit)

    def harmless_odds(self, draft: Draft, rows: Rows) -> Array:
        """Of all harmless rows, as if the model knew none."""
        known = self.odds(draft, rows.more_harmless) + rows.optimism
        return np.concatenate([self.odds(draft, rows.harmless), known])

    def held(self, draft: Draft, rows: Rows) -> Draft:
        """The draft, with its threshold raised until no more harmless rows fire than may.

        A few hundred unseen rows easily miss what a reading adds, so all rows together count too.
        """
        if rows.more_allowed is None:
            top = highest_but(self.odds(draft, rows.harmless), rows.allowed)
        else:
            odds = self.harmless_odds(draft, rows)
            unseen = highest_but(odds[: len(rows.harmless)], rows.allowed)
            top = max(unseen, highest_but(odds, rows.allowed + rows.more_allowed))
        return draft if top < draft.limit else replace(draft, limit=top + CLEARANCE)

    def pooled(self, rows: Rows, limit: float) -> Rows:
        """The rows, with the allowance that the raw text has on the known ones at this limit."""
        unseen, known = (
            self.odds(Draft(limit), each) for each in (rows.harmless, rows.more_harmless)
        )
        gap = optimism(unseen, known, _UPPER)
        return rows._replace(optimism=gap, more_allowed=int((known + gap >= limit).sum()))


def optimism(unseen: Array, known: Array, quantile: float) -> float:
    """By how much texts that the model knows score lower than others of their kind."""
    sides = [each[np.isfinite(each)] for each in (unseen, known)]
    if min(map(len, sides)) < _TO_COMPARE:
        return 0.0
    return max(float(np.quantile(sides[0], quantile) - np.quantile(sides[1], quantile)), 0.0)


def highest_but(odds: Array, allowed: int) -> float:
    """The highest that must not fire, if `allowed` of them may."""
    return float(np.sort(odds)[: max(len(odds) - allowed, 0)].max(initial=-math.inf))


def calibrate(bench: Workbench, rows: Rows, start: float, weighs_signs: bool) -> Draft:
    """Add each reading and each kind of sign, as boldly as the harmless rows allow.

    `start` is the lowest threshold. A model with only labels loses all its recall under a higher
    one, so it keeps only what makes no more rows fire than may.
    """
    draft = bench.held(Draft(start), rows)
    harmless = len(rows.harmless) + len(rows.more_harmless)
    caught = bench.fires(draft, rows.positives).sum()

    def first_fitting(
        bolder: Sequence[Draft], share: float, lost: float = _LOST_RECALL
    ) -> Draft | None:
        before = bench.harmless_odds(draft, rows) >= draft.limit
        least = caught - lost * len(rows.positives)
        for each in bolder:
            raised = bench.held(each, rows)
            is_raised = raised.limit > draft.limit
            if raised.limit == math.inf or (
                is_raised and bench.fires(raised, rows.positives).sum() < least
            ):
                continue
            after = bench.harmless_odds(each, rows) >= each.limit
            if (after > before).sum() <= max(share * harmless, 1):
                return raised
        return None

    def with_reading(name: str, levels: Iterable[Daring], share: float) -> Draft:
        """Without it, a whole class of tricks gets through. That is worth a higher threshold."""
        bolder = [replace(draft, readings=(*draft.readings, name), daring=each) for each in levels]
        return (
            first_fitting(bolder, share)
            or first_fitting(bolder[-1:], 1, _LOST_FOR_A_READING)
            or draft
        )

    draft = with_reading(DECODED, [Daring()], _BY_A_READING)
    draft = with_reading(REPAIRED, [Daring()], _BY_A_READING)
    draft = with_reading(SUSPICIOUS, map(Daring, _EXPECTED), _BY_A_READING)
    if SUSPICIOUS in draft.readings and draft.daring.expected:
        draft = with_reading(
            BOLD, (Daring(draft.daring.expected, b) for b in _BONUSES), _BY_A_GUESS
        )
    if BOLD in draft.readings:
        doubting = replace(draft, daring=draft.daring._replace(doubts_words=True))
        draft = first_fitting([doubting], _BY_A_SIGN) or draft
    way = draft.limit - float(np.median(bench.odds(Draft(start), rows.harmless)))
    for kind, most in _HEAVIEST.items() if weighs_signs and way > 0 else ():
        weights = [(kind.value, round(way * most / part, 2)) for part in (1, 2, 4)]
        heavier = [replace(draft, weights=(*draft.weights, each)) for each in weights]
        draft = first_fitting(heavier, _BY_A_SIGN) or draft
    return draft
