"""A detector's scores while its shield is fitted."""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import halving
from robustkit.models import Ability
from robustkit.models.logits import Array
from robustkit.models.wrappers.shielded import positive_scores
from robustkit.models.wrappers.threshold import Thresholded
from robustkit.shield.deciding import odds_of
from robustkit.shield.readings import Piece

_BATCH = 128
_CHEAP, _TIMED_TEXTS = 2e-4, 64  # seconds for a text, in a batch

Mask = NDArray[np.bool_]


def is_cheap(detector: Thresholded, samples: Sequence[str]) -> bool:
    """A function or a pipeline is timed, since nothing else tells what it runs."""
    if detector.traits.is_served or Ability.HIDDEN_STATES in detector.abilities:
        return False
    seconds = []
    for number in range(3):
        started = time.perf_counter()
        with suppress(Exception):
            detector.logits([(f"{text[:100]} {number}",) for text in samples[:_TIMED_TEXTS]])
        seconds.append(time.perf_counter() - started)
    return min(seconds) < _CHEAP * _TIMED_TEXTS


class Scores:
    """Asks about each text once. A text on which the model raises gets NaN."""

    def __init__(self, detector: Thresholded, samples: Sequence[str]) -> None:
        self.detector, self._samples = detector, samples
        self._logits = detector.scorer("full", [(each,) for each in samples[:4]]).logits
        self._known: dict[str, tuple[float, bool]] = {}

    def odds(self, texts: Iterable[str]) -> Array:
        """The log-odds of each text."""
        return np.array([odds for odds, _ in self._answers(list(texts))])

    def fires(self, texts: Iterable[str]) -> Mask:
        """The detector's own decisions, without a shield."""
        return np.array([fires for _, fires in self._answers(list(texts))], bool)

    def highest(self, groups: Sequence[Sequence[Piece]]) -> Array:
        """The log-odds of each group's best piece. A deployed shield raises where the model does,
        so such a piece counts as firing."""
        odds = self.odds(piece.text for group in groups for piece in group)
        shifted = np.nan_to_num(odds, nan=math.inf) + [p.shift for group in groups for p in group]
        found = np.full(len(groups), -math.inf)
        np.maximum.at(found, np.repeat(np.arange(len(groups)), list(map(len, groups))), shifted)
        return found

    @cached_property
    def is_cheap(self) -> bool:
        return is_cheap(self.detector, self._samples)

    def _answers(self, texts: list[str]) -> list[tuple[float, bool]]:
        new = sorted({text for text in texts if text not in self._known}, key=lambda t: (len(t), t))
        size = self.detector.traits.batch_size or _BATCH
        for batch in (new[at : at + size] for at in range(0, len(new), size)):
            answers: list[tuple[float, bool] | Exception] = halving(self._asked, batch)
            for text, answer in zip(batch, answers, strict=True):
                self._known[text] = (math.nan, True) if isinstance(answer, Exception) else answer
        return [self._known[text] for text in texts]

    def _asked(self, texts: Sequence[str], is_half: bool) -> list[tuple[float, bool]] | Exception:
        try:
            logits = self._logits([(text,) for text in texts])
        except Exception as error:
            return error
        fires = np.isin(logits.argmax(axis=1), self.detector.positive).tolist()
        return list(zip(map(odds_of, positive_scores(self.detector, logits)), fires, strict=True))
