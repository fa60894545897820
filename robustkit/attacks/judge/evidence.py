"""The evidence that an English swap keeps the word's sense and polarity, and its weights."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from scipy.special import expit, logit

from robustkit.attacks.judge.changes import words_of
from robustkit.lexicon.polarity import overall_polarity, polarity
from robustkit.lexicon.senses import shared_senses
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


class Evidence(NamedTuple):
    features: Features
    polarity_kept: float


WEIGHTS, BIAS = Features(0.33, 0.29, -1.02, 0.48, 0.29, 2.41), -1.25
"""As fitted by `python -m attacks.validity`."""

_RARE_SENSE = 0.02
_TINY = 1e-4
_STRONG, _APART = 0.7, 0.5  # polarities by the lexicon, which run from -1 to 1
_PENALTY = 0.1  # under the threshold, but not 0, so that doubted texts are still ranked
_PLAIN_TONE = 0.8  # beyond this, a word is only more emphatic, as `wonderful` is than `great`
_TONE_SHIFT, _SOFTNESS = 0.38, 0.04


def collect(swap: Swap, agreement: float, reading: SwapReading) -> Evidence:
    old, new = lookup_form(swap.old), lookup_form(swap.new)
    forward, backward = shared_senses(old, new), shared_senses(new, old)
    features = Features(
        agreement=float(logit(min(max(agreement, _TINY), 1 - _TINY))),
        fit=reading.fit,
        disturbance=math.log(reading.disturbance + _TINY),
        forward=math.log(forward + _RARE_SENSE),
        backward=math.log(backward + _RARE_SENSE),
        unlisted=float(not (forward or backward)),
    )
    kept = _tone_kept(reading.old_tone, reading.new_tone)
    before, after = polarity(old), polarity(new)
    is_lost = abs(before) >= _STRONG and not after
    return Evidence(features, kept * (_PENALTY if is_lost or _reverses(before, after) else 1.0))


def swap_score(evidence: Evidence) -> float:
    """The chance that people would use the swap, times the NLI agreement and the polarity kept.

    The second factor ranks a contradiction below a word that is merely clumsy.
    """
    features = evidence.features
    usable = expit(BIAS + sum(w * value for w, value in zip(WEIGHTS, features, strict=True)))
    return float(usable * expit(features.agreement) * evidence.polarity_kept)


def polarity_kept(old: str, new: str) -> float:
    """The factor for a rewritten passage, which is small if it turns praise into blame or back."""
    before, after = (overall_polarity(words_of(text)) for text in (old, new))
    return _PENALTY if _reverses(before, after) else 1.0


def _reverses(before: float, after: float) -> bool:
    return before * after < 0 and abs(before - after) >= _APART


def _tone_kept(before: float, after: float) -> float:
    before, after = (min(max(tone, -_PLAIN_TONE), _PLAIN_TONE) for tone in (before, after))
    return float(expit((_TONE_SHIFT - abs(before - after)) / _SOFTNESS))
