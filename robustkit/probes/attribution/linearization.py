"""Running a network as the affine map that it is at one input, as DecompX does.

DecompX (Modarressi et al., 2023) holds attention weights and the scale of each normalization at
their values for the text, and takes each activation f(x) as x times the fixed factor f(x) / x.
Here that is done to torch's functions, so it needs no code for any one architecture.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from robustkit.core.errors import RobustkitError

_HELD = frozenset({"softmax", "sigmoid", "rsqrt", "sqrt"})
_ACTIVATIONS = frozenset({"gelu", "relu", "relu6", "leaky_relu", "elu", "silu", "mish", "tanh"})
_PRODUCTS = frozenset({"mul", "__mul__", "__rmul__"})


class Linearization(TorchFunctionMode):
    """Records the held values during one pass. After `replay`, the next pass uses them again.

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
