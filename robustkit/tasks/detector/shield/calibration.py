"""Choosing the readings, the weight of tampering and the threshold, within the false positives."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from robustkit.models.logits import Array
from robustkit.repair.texts import Repair
from robustkit.shield.letters import Alphabet
from robustkit.shield.readings import (
    DECODED,
    RAW,
    REPAIRED,
    SUSPICIOUS,
    Piece,
    Reader,
    Window,
    pieces,
)
from robustkit.shield.standalone import WatchList
from robustkit.shield.suspicious import OFTEN_HONEST, Tampering
from robustkit.tasks.detector.shield.scoring import Mask, Scores

CLEARANCE = 0.02  # log-odds, far above the rounding of another batch or device

_EXPECTED = (7.6, 6.8, 6.0, 5.2, 0.0)  # how boldly a spelling is taken for a watched word
_LOST_RECALL = 0.005
_BY_A_READING, _BY_A_SIGN = 0.007, 0.001  # the share of the harmless rows that may newly fire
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


@dataclass(frozen=True)
class Draft:
    """A shield in the making. `limit` is its threshold, in log-odds."""

    limit: float
    readings: tuple[str, ...] = (RAW,)
    expected: float = 0.0
    weights: tuple[tuple[str, float], ...] = ()
    layout: tuple[Window, ...] = ()


class Workbench:
    """Tries drafts on texts, by the deployed code. It keeps each text's readings."""

    def __init__(
        self, scores: Scores, repair: Repair, characters: Mapping[str, str], watch: WatchList
    ) -> None:
        self.scores, alphabet, repaired = scores, Alphabet(characters), cache(repair)

        @cache
        def reader(expected: float) -> Reader:
            found = Reader(repair, alphabet, watch.watched, expected, watch.words)
            found.repair = repaired
            return found

        self._views = cache(lambda text, readings, expected: reader(expected)(text, readings))

    def for_scores(self, scores: Scores) -> "Workbench":
        """The same readings in front of another model."""
        other = copy(self)
        other.scores = scores
        return other

    def pieces(self, draft: Draft, texts: Sequence[str]) -> list[list[Piece]]:
        weights = dict(draft.weights)
        every = (self._views(text, draft.readings, draft.expected) for text in texts)
        return [list(pieces(views, draft.layout, weights)) for views in every]

    def odds(self, draft: Draft, texts: Sequence[str]) -> Array:
        return self.scores.highest(self.pieces(draft, texts))

    def fires(self, draft: Draft, texts: Sequence[str]) -> Mask:
        return np.asarray(self.odds(draft, texts) >= draft.limit)

    def held(self, draft: Draft, rows: Rows) -> Draft:
        """The draft, with its threshold raised until no more harmless rows fire than may."""
        odds = np.sort(self.odds(draft, rows.harmless))[: len(rows.harmless) - rows.allowed]
        if len(odds) and odds[-1] >= draft.limit:
            return replace(draft, limit=float(odds[-1]) + CLEARANCE)
        return draft


def calibrate(bench: Workbench, rows: Rows, start: float, weighs_signs: bool) -> Draft:
    """Add each reading and each kind of sign, as boldly as the harmless rows allow.

    `start` is the lowest threshold. A model with only labels loses all its recall under a higher
    one, so it keeps only what makes no more rows fire than may.
    """
    draft = bench.held(Draft(start), rows)
    harmless = [*rows.harmless, *rows.more_harmless]
    least = bench.fires(draft, rows.positives).sum() - _LOST_RECALL * len(rows.positives)

    def first_fitting(bolder: Sequence[Draft], share: float) -> Draft | None:
        before = bench.fires(draft, harmless)
        for each in bolder:
            raised = bench.held(each, rows)
            if raised.limit == math.inf or bench.fires(raised, rows.positives).sum() < least:
                continue
            if (bench.fires(each, harmless) > before).sum() <= max(share * len(harmless), 1):
                return raised
        return None

    for name in (DECODED, REPAIRED, SUSPICIOUS):
        with_it = replace(draft, readings=(*draft.readings, name))
        levels = _EXPECTED if name == SUSPICIOUS else [0.0]
        bolder = [replace(with_it, expected=each) for each in levels]
        # Without a reading, a whole class of tricks gets through. That is worth a higher threshold.
        draft = first_fitting(bolder, _BY_A_READING) or first_fitting(bolder[-1:], 1) or draft
    way = draft.limit - float(np.median(bench.odds(Draft(start), rows.harmless)))
    for kind, most in _HEAVIEST.items() if weighs_signs and way > 0 else ():
        weights = [(kind.value, round(way * most / part, 2)) for part in (1, 2, 4)]
        heavier = [replace(draft, weights=(*draft.weights, each)) for each in weights]
        draft = first_fitting(heavier, _BY_A_SIGN) or draft
    return draft
