"""Checking that an adapter gives the same output as the user's object does for a single text."""

from collections.abc import Sequence

import numpy as np

from robustkit.core.errors import InputError, call_user_code, describe
from robustkit.core.redaction import quoted
from robustkit.models.base import Model
from robustkit.models.logits import Array
from robustkit.text.words import Fields

_TRIED_ALONE = 4  # texts
# Times a model's tolerance: far above rounding, and far below the error of a wrong computation.
_LEEWAY = 20


def distance(ours: Array, theirs: Array) -> float:
    """Return the largest change in any gap between two logits of a text, given [..., class]."""
    return float(np.ptp(ours - theirs, axis=-1).max())


def agree(ours: Array, theirs: Array, tolerance: float) -> bool:
    """Whether two sets of logits for one text differ by no more than rounding can explain."""
    return distance(ours, theirs) <= _LEEWAY * tolerance * max(float(np.abs(theirs).max()), 1)


def disagreement(model: Model, text: Fields, ours: Array, theirs: Array) -> str:
    """Write the error message for an adapter whose logits differ from the model's own."""

    def said(logits: Array) -> str:
        return f"{model.classes[logits.argmax()]} ({model.scores(logits).max():.4f})"

    return (
        f"robustkit misreads {model.name}: it finds {said(ours)} for {quoted(' | '.join(text))}, "
        f"where the model itself answers {said(theirs)} to that text alone. Give it as a function "
        "that classifies each text by itself."
    )


def answers_alone(model: Model, texts: Sequence[Fields]) -> list[Array]:
    """The model's own answer to each text alone. A server gets those requests side by side."""
    if one_per_request := model.traits.one_per_request:
        with one_per_request():
            return list(model.logits(texts))
    return [call_user_code(model.own_answer, text) for text in texts]


def check_agreement(model: Model, texts: Sequence[Fields]) -> None:
    """Refuse a deterministic model whose batched scores differ from its scores for single texts."""
    by_length = sorted(texts, key=lambda text: sum(map(len, text)))
    tried = list(dict.fromkeys(by_length[: _TRIED_ALONE // 2] + by_length[-_TRIED_ALONE // 2 :]))
    try:
        batch = call_user_code(model.logits, tried)
        alone = answers_alone(model, tried)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"A trial call of {model.name} failed. {describe(error):.300}") from error
    for text, ours, theirs in zip(tried, batch, alone, strict=True):
        if not agree(ours, theirs, model.traits.tolerance):
            raise InputError(disagreement(model, text, ours, theirs))
