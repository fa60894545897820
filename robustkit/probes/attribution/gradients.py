"""Word scores from gradients at the embeddings."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import Tensor
from torch.overrides import TorchFunctionMode

from robustkit.core.errors import RobustkitError
from robustkit.models.base import Embedded
from robustkit.probes import measures
from robustkit.probes.attribution.methods import Explained, MethodOptions, pooled_positions, through
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import Target, shares

_CPU_TOKENS = 1536  # per transformer pass, which then stays in cache and takes about 0.5 GB
_TOKEN_CHARACTERS = 4  # a token's rough length
_TOLERANCE = 0.05  # the convergence error allowed, as a share of the summed absolute scores
_ADDS_UP = 1e-4  # the error allowed in a decomposition's sum, as a share of the size of its parts


def times_input(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    """Gradient times input, summed into words."""
    cases = [each.case for each in found]
    holding = subject.model.traits.hold_attention if options.hold else None
    with (holding or nullcontext)():
        embedded = subject.model.embedded([case.text.fields for case in cases])
        vectors = embedded.vectors.requires_grad_()
        with torch.enable_grad():
            output = _target(embedded, cases, options.target, vectors).sum()
            (gradient,) = torch.autograd.grad(output, vectors)
    _add_by_word("gradient", found, embedded, gradient * vectors)


def integrate(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    """Compute integrated gradients (Sundararajan et al., 2017) for each case.

    The path starts at the model's baseline embeddings, and Captum integrates it by the
    Gauss-Legendre rule.
    """
    model, steps = subject.model, options.steps
    max_tokens = _CPU_TOKENS * subject.batch_scale
    longest = max(sum(each.case.visible) for each in found) // _TOKEN_CHARACTERS + 2
    together = max(max_tokens // (longest * steps), 1)
    for start in range(0, len(found), together):
        part = found[start : start + together]
        embedded = model.embedded([each.case.text.fields for each in part], subject.scorer)
        passes = math.ceil(steps * embedded.vectors[..., 0].numel() / max_tokens)
        output = partial(_target, embedded, [each.case for each in part], options.target)
        parts = IntegratedGradients(output).attribute(
            embedded.vectors,
            embedded.baseline,
            n_steps=steps,
            internal_batch_size=math.ceil(steps / passes) * len(part),
        )
        with torch.no_grad():  # Captum's convergence delta, with both ends of the path in one pass
            ends = output(torch.cat([embedded.vectors, embedded.baseline]))
        at_input, at_baseline = ends.chunk(2)
        by_token = parts.sum(dim=2)
        errors = (by_token.sum(dim=1) - (at_input - at_baseline)).detach().abs()
        converged = errors <= _TOLERANCE * by_token.abs().sum(dim=1) + 1e-6
        _add_by_word("integrated-gradients", part, embedded, parts)
        for each, error, is_small in zip(part, errors.tolist(), converged.tolist(), strict=True):
            each.convergence_error, each.converged = error, is_small


def decompose(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    """Split each case's output into a part for each word and a bias (Modarressi et al., 2023).

    They carry every token's part forward through the linearized network. That network is affine,
    so one backward pass gives the same parts. The bias is its output without the words'
    embeddings, which a second pass computes, so that the sum tests the linearization.
    """
    cases, target = [each.case for each in found], options.target
    embedded = subject.model.embedded([case.text.fields for case in cases])
    vectors, others = embedded.vectors.requires_grad_(), embedded.vectors.detach().clone()
    for own, case, spans in zip(others, cases, embedded.spans, strict=True):
        own[np.flatnonzero(case.grid(spans).any(axis=1)).tolist()] = 0
    output = partial(_target, embedded, cases, "log-odds" if target == "probability" else target)
    with torch.enable_grad():
        with Linearization() as linear:
            whole = output(vectors)
        (gradient,) = torch.autograd.grad(whole.sum(), vectors)
        with linear.replay():
            biases = output(others.requires_grad_()).tolist()
    _add_by_word("decomposition", found, embedded, gradient * vectors)
    allowed = max(_ADDS_UP, subject.model.traits.tolerance)
    for each, bias, odds in zip(found, biases, whole.tolist(), strict=True):
        scores = each.scores["decomposition"]
        size = max(abs(scores).sum() + abs(bias), 1)
        if not abs(scores.sum() + bias - odds) <= allowed * size:
            raise RobustkitError("A step of its network cannot be split into parts that add up.")
        if target == "probability":  # The probability less a half is one more activation.
            slope = math.tanh(odds / 2) / (2 * odds) if odds else 0.25
            scores, bias = slope * scores, slope * bias + 0.5
        each.scores["decomposition"], each.bias["decomposition"] = scores, bias


def weigh(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    """Each attention weight times its gradient, through the layers (Chefer et al., 2021). The
    identity that they start from says nothing, and is taken out."""
    cases, readers = [each.case for each in found], pooled_positions(subject)
    output = partial(_explained, cases, options.target)
    maps = subject.model.weighted_attention([case.text.fields for case in cases], output)
    for each, (spans, products) in zip(found, maps, strict=True):
        layers = products.double().relu().mean(dim=1).numpy()
        relevance = through(layers, readers) - np.eye(len(spans))[readers]
        each.scores["attention-gradient"] = shares(relevance.mean(axis=0) @ each.case.grid(spans))


def _target(embedded: Embedded, cases: Sequence[Case], target: Target, vectors: Tensor) -> Tensor:
    """`vectors` may stack several copies of the batch."""
    logits = embedded.logits(vectors.unflatten(0, (-1, len(cases))))
    return _explained(cases, target, logits).to(vectors.dtype)


def _explained(cases: Sequence[Case], target: Target, given: Tensor) -> Tensor:
    """Compute the output that is explained, from logits [..., case, class]."""
    odds = measures.odds(cases, given.cpu().double(), target)
    values = odds if target != "probability" else -torch.sigmoid(-odds)  # the probability minus 1
    # Cast before moving. Otherwise the backward pass needs float64 on the device, which MPS lacks.
    return values.flatten().to(given.dtype).to(given.device)


def _add_by_word(
    method: str, found: Sequence[Explained], embedded: Embedded, parts: Tensor
) -> None:
    by_token = parts.detach().cpu().double().sum(dim=2).numpy()
    for each, spans, scores in zip(found, embedded.spans, by_token, strict=True):
        each.scores[method] = scores[: len(spans)] @ each.case.grid(spans)


_HELD = frozenset({"softmax", "sigmoid", "rsqrt", "sqrt"})
_ACTIVATIONS = frozenset({"gelu", "relu", "relu6", "leaky_relu", "elu", "silu", "mish", "tanh"})
_PRODUCTS = frozenset({"mul", "__mul__", "__rmul__"})


class Linearization(TorchFunctionMode):
    """Runs a network as the affine map that it is at one input, as DecompX does.

    DecompX (Modarressi et al., 2023) holds attention weights and the scale of each normalization at
    their values for the text, and takes each activation f(x) as x times the fixed factor f(x) / x.
    Here that is done to torch's functions, so it needs no code for any one architecture.

    It records the held values during one pass. After `replay`, the next pass uses them again.
    A tensor depends on the input if it requires a gradient and is not a parameter.
    """

    def __init__(self) -> None:
        super().__init__()
        self._held: list[Tensor] = []
        self._replayed: Iterator[Tensor] | None = None
        self._activated: Tensor | None = None
        self._rules: dict[str, Callable[..., Any]] = {
            "layer_norm": self._layer_norm,
            "rms_norm": self._rms_norm,
            "logsumexp": self._log_sum_exp,
            "maximum": lambda a, b: torch.where(self._hold(a >= b), a, b),
        }

    def replay(self) -> "Linearization":
        self._replayed = iter(self._held)
        return self

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if not any(map(_varies, (*args, *kwargs.values()))):
            return func(*args, **kwargs)
        if name == "softplus":  # On a short text, its error can be too small for the sum to show.
            raise RobustkitError("Its state-space layers cannot be split into parts that add up.")
        if name in _HELD:
            return self._hold(func(*args, **kwargs))
        if name in _ACTIVATIONS:
            x = args[0]
            factor = func(x.detach().clone(), *args[1:], **kwargs) / x.detach()
            self._activated = x * self._hold(factor.nan_to_num(0, 0, 0))
            return self._activated
        if name in _PRODUCTS and all(map(_varies, args)):
            gate, value = args if args[0] is self._activated else args[::-1]
            return self._hold(gate) * value
        if name == "scaled_dot_product_attention":
            kwargs = dict(zip(("query", "key", "value", "attn_mask"), args, strict=False)) | kwargs
            for fixed in ("query", "key", "attn_mask"):
                if _varies(kwargs.get(fixed)):
                    kwargs[fixed] = self._hold(kwargs[fixed])
            return func(**kwargs)
        rule: Callable[..., Any] = self._rules.get(name, func)
        return rule(*args, **kwargs)

    def _hold(self, value: Tensor) -> Tensor:
        if self._replayed:
            return next(self._replayed)
        self._held.append(value.detach())
        return self._held[-1]

    def _layer_norm(
        self, x: Tensor, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
    ) -> Tensor:
        scaled = self._rms_norm(x - x.mean(dim=-1, keepdim=True), shape, weight, eps)
        return scaled if bias is None else scaled + bias

    def _rms_norm(self, x: Tensor, shape: Any, weight: Any = None, eps: Any = None) -> Tensor:
        squares = x.detach().float().square().mean(dim=-1, keepdim=True)
        scale = (squares + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
        scaled = x * self._hold(scale.to(x.dtype))
        return scaled if weight is None else scaled * weight

    def _log_sum_exp(self, x: Tensor, dim: int) -> Tensor:
        """Weigh the classes by their probabilities, as attention weighs tokens."""
        weights = self._hold(x.softmax(dim))
        mean = (weights * x.masked_fill(weights == 0, 0)).sum(dim)
        return mean + self._hold(x.logsumexp(dim) - mean)


def _varies(value: object) -> bool:
    is_tensor = isinstance(value, Tensor) and not isinstance(value, torch.nn.Parameter)
    return is_tensor and value.requires_grad  # type: ignore[attr-defined]
