"""Word scores from gradients at the embeddings."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from robustkit.models.base import Embedded
from robustkit.models.logits import Array, log_odds
from robustkit.probes.inputs import Case, Subject

_CPU_PIECES = 1536  # in one pass of a transformer: it stays in cache, and holds about 0.5 GB
_ROOMY_PIECES = 16384
_PIECE = 4  # characters, roughly
_TOLERANCE = 0.05  # of the scores' total size


class Integral(NamedTuple):
    scores: Array
    error: float
    converged: bool


def times_input(subject: Subject, cases: Sequence[Case], target: str) -> list[Array]:
    embedded = subject.model.embedded([case.text.fields for case in cases])
    vectors = embedded.vectors.requires_grad_()
    with torch.enable_grad():
        (slope,) = torch.autograd.grad(_target(embedded, cases, target, vectors).sum(), vectors)
    return _by_word(cases, embedded, slope * vectors)


def integrate(
    subject: Subject, cases: Sequence[Case], target: str, steps: int
) -> Iterator[Integral]:
    """Sundararajan et al. (2017), by Captum's Gauss-Legendre rule, from the model's blank."""
    model = subject.model
    room = _ROOMY_PIECES if subject.roomy else _CPU_PIECES
    longest = max(sum(case.visible) for case in cases) // _PIECE + 2
    together = max(room // (longest * steps), 1)
    for start in range(0, len(cases), together):
        part = cases[start : start + together]
        embedded = model.embedded([case.text.fields for case in part], subject.scorer)
        passes = math.ceil(steps * embedded.vectors[..., 0].numel() / room)
        output = partial(_target, embedded, part, target)
        parts = IntegratedGradients(output).attribute(
            embedded.vectors,
            embedded.baseline,
            n_steps=steps,
            internal_batch_size=math.ceil(steps / passes) * len(part),
        )
        with torch.no_grad():  # as Captum's convergence delta, with both ends in one pass
            here, blank = output(torch.cat([embedded.vectors, embedded.baseline])).chunk(2)
        by_piece = parts.sum(dim=2)
        errors = (by_piece.sum(dim=1) - (here - blank)).detach().abs()
        converged = errors <= _TOLERANCE * by_piece.abs().sum(dim=1) + 1e-6
        scores = _by_word(part, embedded, parts)
        yield from map(Integral, scores, errors.tolist(), converged.tolist())


def _target(embedded: Embedded, cases: Sequence[Case], target: str, vectors: Tensor) -> Tensor:
    """What is explained, for any number of copies of the batch, laid end to end."""
    logits = embedded.logits(vectors.unflatten(0, (-1, len(cases)))).cpu().double()
    predicted = np.array([case.predicted for case in cases])
    odds = log_odds(logits, np.arange(logits.shape[-1]) == predicted[:, None])
    values = odds if target == "log-odds" else -torch.sigmoid(-odds)  # the probability, less 1
    # In two steps, or the backward pass would ask the device for float64, which MPS lacks.
    return values.flatten().to(vectors.dtype).to(vectors.device)


def _by_word(cases: Sequence[Case], embedded: Embedded, parts: Tensor) -> list[Array]:
    by_piece = parts.detach().cpu().double().sum(dim=2).numpy()
    return [
        scores[: len(spans)] @ case.grid(spans)
        for case, spans, scores in zip(cases, embedded.spans, by_piece, strict=True)
    ]
