"""The evidence that an English swap or rewrite keeps sense and polarity, and its weights."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from scipy.special import expit, logit

from robustkit.attacks.judge.changes import words_of
from robustkit.lexicon.polarity import overall_polarity, polarity
from robustkit.lexicon.wordnet import shared_senses
from robustkit.text.words import Swap, lookup_form

if TYPE_CHECKING:
    from robustkit.models.auxiliary.swap_reader import SwapReading


class Features(NamedTuple):
    """The inputs of a logistic model of whether people would use a swap."""

    agreement: float
    """The log-odds of the NLI model's agreement, in the direction that is lower."""
    fit: float
    disturbance: float
    """The logarithm of `SwapReading.disturbance`."""
    forward: float
    """The logarithm of the share of the old word's uses that have a sense of the new word."""
    backward: float
    unlisted: float
    """1 if WordNet gives the two words no sense in common, and otherwise 0."""
    pieces: float


class SwapEvidence(NamedTuple):
    features: Features
    topic_kept: float
    polarity_kept: float


WEIGHTS, BIAS = Features(0.32, 0.29, -0.93, 0.49, 0.35, 2.68, -0.56), -0.08
"""As fitted by `python -m attacks.validity`."""

_RARE_SENSE = 0.02
_TINY = 1e-4
_MOST_PIECES = 4
_STRONG, _APART = 0.7, 0.5  # polarities by the lexicon, which run from -1 to 1
_FLOOR = 0.05  # under the threshold; the NLI agreement alone then ranks the doubted texts
_PLAIN_TONE = 0.8  # beyond this, a word is only more emphatic, as `wonderful` is than `great`
_TONE_SHIFT, _APPRAISAL_SHIFT, _DRIFT = 0.4, 1.0, 0.17  # each of these halves a score
_STEEPNESS = 20


def collect(swap: Swap, agreement: float, reading: SwapReading) -> SwapEvidence:
    old, new = lookup_form(swap.old), lookup_form(swap.new)
    forward, backward = shared_senses(old, new), shared_senses(new, old)
    features = Features(
        agreement=float(logit(min(max(agreement, _TINY), 1 - _TINY))),
        fit=reading.fit,
        disturbance=math.log(reading.disturbance + _TINY),
        forward=math.log(forward + _RARE_SENSE),
        backward=math.log(backward + _RARE_SENSE),
        unlisted=float(not (forward or backward)),
        pieces=min(reading.pieces, _MOST_PIECES),
    )
    tones = [min(max(t, -_PLAIN_TONE), _PLAIN_TONE) for t in (reading.old_tone, reading.new_tone)]
    kept = min(
        _within(tones[0] - tones[1], _TONE_SHIFT),
        _within(reading.appraisal_shift, _APPRAISAL_SHIFT),
    )
    before, after = polarity(old), polarity(new)
    if _reverses(before, after) or (abs(before) >= _STRONG and not after):
        kept = 0.0
    return SwapEvidence(features, _within(reading.drift, _DRIFT), kept)


def swap_score(evidence: SwapEvidence) -> float:
    """The chance that people would use the swap, times the share kept of topic and polarity.

    The NLI agreement is a factor too, so that a contradiction ranks below a clumsy word.
    """
    features, topic, tone = evidence
    usable = expit(BIAS + sum(w * value for w, value in zip(WEIGHTS, features, strict=True)))
    return float(expit(features.agreement) * max(usable * topic * tone, _FLOOR))


def rewrite_score(old: str, new: str, agreement: float, entailment: float) -> float:
    """A rewrite can drop or invent a claim, which is neutral to NLI, so it must be entailed."""
    before, after = (overall_polarity(words_of(text)) for text in (old, new))
    return agreement * max(0.0 if _reverses(before, after) else entailment, _FLOOR)


def _reverses(before: float, after: float) -> bool:
    return before * after < 0 and abs(before - after) >= _APART


def _within(shift: float, limit: float) -> float:
    """A smooth step from 1 to 0, which is a half where the shift reaches the limit."""
    return float(expit(_STEEPNESS * (1 - abs(shift) / limit)))
