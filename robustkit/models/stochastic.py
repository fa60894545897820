"""Whether a model gives a text the same answer every time, and sampling one that does not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import InputError, blaming_input, call_user_code
from robustkit.core.redaction import quoted
from robustkit.models.base import Model
from robustkit.models.black_box import answers_alone
from robustkit.models.logits import Array, agree, safe_log, softmax
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.models.wrappers.smoothed import Smoothed, count_votes
from robustkit.text.words import Fields

_SAME = 0.02  # in logits: a GPU's kernels may round differently from call to call
_RECHECK_SAMPLES = 32  # samples
_TRIED_ALONE = 4  # texts
_CLEAR = 3.0  # standard errors by which a class must lead to count as the majority prediction


def is_stochastic(model: Model, samples: Sequence[Fields]) -> bool:
    """Whether classifying the same texts again gives different outputs."""
    return check_determinism(model, samples).is_stochastic


def is_smoothed(model: Model) -> bool:
    """Whether this is a smoothed model.

    Its votes may be unanimous on every trial text, so it is recognised by its type.
    """
    return (
        is_smoothed(model.base) if isinstance(model, ModelWrapper) else isinstance(model, Smoothed)
    )


class DeterminismCheck(NamedTuple):
    """The result of `check_determinism`."""

    outputs: Array
    """The logits of the first call, [text, class]."""
    is_stochastic: bool


def check_determinism(model: Model, samples: Sequence[Fields]) -> DeterminismCheck:
    """Classify some texts repeatedly to find out whether the model is stochastic.

    A deterministic model must also agree with its own output for each text alone.
    """
    texts, count = (samples[:1], 1) if is_smoothed(model) else model.determinism_check(samples)
    sampled = Sampler(model).sample(texts, count)
    stochastic = is_smoothed(model) or samples_differ(sampled)
    if not stochastic:
        try:
            check_agreement(model, texts)
        except InputError:
            # Label noise may show in only one call of many, and then looks like a disagreement.
            if not (stochastic := samples_differ(Sampler(model).sample(texts, _RECHECK_SAMPLES))):
                raise
    return DeterminismCheck(sampled[:, 0], stochastic)


def check_agreement(model: Model, texts: Sequence[Fields]) -> None:
    """Refuse a deterministic model whose batched scores differ from its scores for single texts."""
    by_length = sorted(texts, key=lambda text: sum(map(len, text)))
    tried = list(dict.fromkeys(by_length[: _TRIED_ALONE // 2] + by_length[-_TRIED_ALONE // 2 :]))
    with blaming_input(f"A trial call of {model.name} failed."):
        batch = call_user_code(model.logits, tried)
        alone = answers_alone(model, tried)
    for text, ours, theirs in zip(tried, batch, alone, strict=True):
        if not agree(ours, theirs, model.traits.tolerance):
            raise InputError(disagreement(model, text, ours, theirs))


def disagreement(model: Model, text: Fields, ours: Array, theirs: Array) -> str:
    """Write the error message for an adapter whose logits differ from the model's own."""

    def said(logits: Array) -> str:
        return f"{model.classes[logits.argmax()]} ({model.scores(logits).max():.4f})"

    return (
        f"robustkit misreads {model.name}: it finds {said(ours)} for {quoted(' | '.join(text))}, "
        f"where the model itself answers {said(theirs)} to that text alone. Give it as a function "
        "that classifies each text by itself."
    )


def samples_differ(sampled: Array) -> bool:
    """Whether any text's samples differ from each other, given logits [..., sample, class]."""
    return bool(np.ptp(sampled - sampled[..., :1, :], axis=-1).max() > _SAME)


@dataclass(frozen=True)
class Sampler:
    """Estimates a stochastic model's majority prediction: the class that most samples give.

    A verdict takes fresh samples, `round` at a time and at most `most` in all, until one side leads
    the other by a sign test. A flip must lead by `errors` standard errors, because a search
    proposes many texts and some of them flip by chance.
    """

    model: Model
    round: int = 16
    most: int = 1536
    errors: float = 4.3
    fixed_noise: bool = False
    """Whether the search sees the same noise on every text."""

    def sample(self, texts: Sequence[Fields], count: int) -> Array:
        """Sample the model `count` times, and return logits [text, sample, class]."""
        if self.model.traits.is_served:  # in one call, whose requests go side by side
            return np.stack(np.split(self.model.logits([*texts] * count), count), axis=1)
        return np.stack([self.model.logits(texts) for _ in range(count)], axis=1)

    def search(self, texts: Sequence[Fields]) -> Array:
        """Estimate logits [text, class] from a few samples, to guide a search."""
        return count_votes(self.sample(texts, 4))

    def verdict(self, texts: Sequence[Fields]) -> Array:
        """Return vote counts as logits [text, class], from as many samples as each text needs."""
        sampled, close = list(self.sample(texts, self.round)), list(range(len(texts)))
        while close := [
            row
            for row in close
            if len(sampled[row]) < self.most and not has_clear_winner(sampled[row])
        ]:
            more = self.sample([texts[row] for row in close], self.round)
            for row, each in zip(close, more, strict=True):
                sampled[row] = np.concatenate([sampled[row], each])
        return np.stack(list(map(count_votes, sampled)))

    def decide(self, sampled: Array, wanted: NDArray[np.bool_]) -> bool | None:
        """Whether the majority prediction of [sample, class] is a wanted class. None if unclear."""
        lead = _lead(sampled, wanted)
        return True if lead >= self.errors else False if lead <= -_CLEAR else None


def has_clear_winner(sampled: Array) -> bool:
    """Whether one class is clearly the majority prediction, given logits [sample, class]."""
    return _lead(sampled, np.arange(sampled.shape[1]) == count_votes(sampled).argmax()) >= _CLEAR


def _lead(sampled: Array, wanted: NDArray[np.bool_]) -> float:
    """Return the best wanted class's lead over the best other, in a fair coin's standard errors."""
    votes = np.bincount(sampled.argmax(axis=1), minlength=len(wanted))
    ours, theirs = int(votes[wanted].max()), int(votes[~wanted].max())
    return (ours - theirs) / math.sqrt(ours + theirs)


@dataclass(frozen=True)
class _SmoothedSampler(Sampler):
    """Samples a smoothed model, for which one sample is one noised copy of the text.

    The search follows the mean probability over fixed copies. That changes even when the vote does
    not, and a lucky sample cannot mislead it.
    """

    model: Smoothed

    def sample(self, texts: Sequence[Fields], count: int) -> Array:
        return self.model.copies(texts, count)

    def search(self, texts: Sequence[Fields]) -> Array:
        return safe_log(softmax(self.model.fixed_copies(texts)).mean(axis=-2))


def sampler_for(model: Model) -> Sampler:
    """Choose the sampler and its settings for a stochastic model."""
    if isinstance(model, Smoothed):
        return _SmoothedSampler(model, round=48, most=480, errors=3.5, fixed_noise=True)
    return Sampler(model)
