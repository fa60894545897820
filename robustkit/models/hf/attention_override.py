"""Overriding the attention weights of a transformer's last layer, in any architecture.

In every architecture, eager attention is a softmax followed by a product with the values. One
forward pass records the last such product and the last layer's input. Trying other weights then
needs only that layer and the head, at the positions that the head reads.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from robustkit.models.base import Pooling
from robustkit.models.torch_utils import eager, mode, two_or_more


class CannotOverrideAttention(Exception):
    """The network is not built in a way that lets its attention be overridden."""


class _Mixing(TorchFunctionMode):
    """Records the last product of attention weights and values. If set, `mixed` replaces it."""

    def __init__(self, mixed: Tensor | None = None) -> None:
        super().__init__()
        self.mixed, self._after_softmax = mixed, False
        self.factors: tuple[Tensor, ...] = ()

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        name = getattr(func, "__name__", "")
        if name == "softmax":
            self._after_softmax = True
        elif self._after_softmax and name in ("matmul", "__matmul__", "bmm"):
            self._after_softmax, self.factors = False, tuple(args)
            return result if self.mixed is None else self.mixed.reshape(result.shape)
        return result


class LastLayer:
    """A batch whose forward pass is paused before the last layer applies its attention weights.

    `weights` has the shape [text, head, query, token], and is zero for a query that is padding.
    """

    def __init__(self, network: Any, batch: Mapping[str, Tensor], pooling: Pooling) -> None:
        self._network = network
        self._owner, self._attribute = _find_layers(network)
        self._layer = getattr(self._owner, self._attribute)[-1]
        entering: list[Tensor] = []

        def note(states: Tensor) -> Tensor:
            entering.append(states)
            return states

        with self._entering(note), torch.no_grad(), _Mixing() as mixing:
            self.original = self._run(batch)
        if not mixing.factors:
            raise CannotOverrideAttention("it forms no attention weights")
        mask = batch["attention_mask"]
        texts, tokens = mask.shape
        weights, self._values = (x.reshape(texts, -1, tokens, x.shape[-1]) for x in mixing.factors)
        at = {
            "first": mask.new_zeros(texts, 1),
            "last": mask.sum(dim=1, keepdim=True) - 1,
            "mean": torch.arange(tokens, device=mask.device).expand(texts, -1),
        }[pooling]
        self._inputs = {name: batch[name].gather(1, at) for name in ("input_ids", "attention_mask")}
        self._states = entering[0].take_along_dim(at[..., None], 1)
        real = self._inputs["attention_mask"][:, None, :, None]
        self.weights = weights.take_along_dim(at[:, None, :, None], 2) * real

    def logits(self, weights: Tensor) -> Tensor:
        """Compute logits [text, sample, class] from weights [text, sample, head, query, token]."""
        texts, samples = weights.shape[:2]
        mixed = torch.einsum("tdhrp,thpw->tdhrw", weights, self._values)
        inputs = {name: x.repeat_interleave(samples, 0) for name, x in self._inputs.items()}
        states = self._states.repeat_interleave(samples, 0)
        with self._alone(), self._entering(lambda _: states), _Mixing(mixed):
            return self._run(inputs).view(texts, samples, -1)

    def _run(self, inputs: Mapping[str, Tensor]) -> Tensor:
        # In transformers 4, a fused layer forms its weights only when they are asked for.
        return two_or_more(self._network(**inputs, output_attentions=True).logits)

    @contextmanager
    def _entering(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Run eagerly and without dropout, and pass the last layer's input through `change`."""

        def hook(layer: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
            if args:
                return (change(args[0]), *args[1:]), kwargs
            name = "hidden_states" if "hidden_states" in kwargs else "x"
            return args, kwargs | {name: change(kwargs[name])}

        network = self._network
        with (
            mode(network),
            eager(network),
            self._layer.register_forward_pre_hook(hook, with_kwargs=True),
        ):
            yield

    @contextmanager
    def _alone(self) -> Iterator[None]:
        layers = getattr(self._owner, self._attribute)
        setattr(self._owner, self._attribute, nn.ModuleList([self._layer]))
        try:
            yield
        finally:
            setattr(self._owner, self._attribute, layers)


def _find_layers(network: Any) -> tuple[nn.Module, str]:
    count = getattr(network.config, "num_hidden_layers", None)
    found = [
        (owner, name)
        for owner in network.modules()
        for name, child in owner.named_children()
        if isinstance(child, nn.ModuleList) and len(child) == count
    ]
    if not found:
        raise CannotOverrideAttention("its layers are shared, or not one stack")
    return found[0]
