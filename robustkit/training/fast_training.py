"""A faster training pass, which skips work that does not affect the gradient."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from robustkit.models.fast.layouts import NoLayout, find_layout

_LEVELS = 2**16


@contextmanager
def fast_training(network: Any, every_position: bool = False) -> Iterator[None]:
    """Speed up forward passes within the block.

    The last feed-forward layer runs only on the position that the head reads, unless
    `every_position` is wanted. On a CPU, dropout uses fewer random bits.
    """
    with ExitStack() as stack:
        with suppress(NoLayout):
            layout = find_layout(network)
            norm = layout.last_mix_norm
            if layout.head is not None and norm is not None and not every_position:
                stack.enter_context(norm.register_forward_hook(lambda _, given, x: x[:, :1]))
        if network.device.type == "cpu":
            stack.enter_context(_CheapDropout())
        yield


def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Apply dropout with 16 random bits per element.

    torch samples 64 bits per element, which takes an eighth of a training step's time.
    """
    if not training or not p:
        return x
    dropped = min(round(p * _LEVELS), _LEVELS - 1)
    bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= dropped - _LEVELS // 2
    return x * kept.view(torch.uint8).to(x.dtype) * (_LEVELS / (_LEVELS - dropped))


def _attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float, scale: float | None
) -> Tensor:
    """Compute attention with our `dropout`. On a CPU, torch takes the same steps with its own."""
    scores = (query @ key.mT).float() * (scale or query.shape[-1] ** -0.5)
    if mask is not None:
        lowest = torch.finfo(scores.dtype).min
        scores = scores + (torch.where(mask, 0.0, lowest) if mask.dtype == torch.bool else mask)
    return dropout(scores.softmax(dim=-1).to(value.dtype), p) @ value


class _CheapDropout(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        named = kwargs or {}
        if function is functional.dropout:
            return dropout(*args, **named)
        if function is functional.scaled_dot_product_attention and len(args) == 3:
            usual = not (named.get("is_causal") or named.get("enable_gqa"))
            if usual and (p := named.get("dropout_p")):
                return _attention(*args, named.get("attn_mask"), p, named.get("scale"))  # type: ignore[call-arg]
        return function(*args, **named)
