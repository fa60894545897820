"""Overriding the attention weights of a transformer, in any architecture.

In every architecture, eager attention is a softmax followed by a product with the values. One
forward pass records those products and a layer's input. Trying other weights then needs only that
layer and what follows it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from robustkit.models.base import Focus, Pooling
from robustkit.models.torch_utils import eager, mode, setting, two_or_more
from robustkit.text.tokens import Span

_SAME_PASS = 1e-3  # in logits: far above rounding, and far below the error of a wrong computation

Mix = Callable[[Tensor, Tensor], Tensor]
"""Computes what a layer takes for the product of its attention weights and its values."""


class CannotOverrideAttention(Exception):
    """The network is not built in a way that lets its attention be overridden."""


class _Mixing(TorchFunctionMode):
    """Passes each product of attention weights and values to `mix`."""

    def __init__(self, mix: Mix) -> None:
        super().__init__()
        self._mix = mix
        self._queries: int | None = None
        """How many rows the last softmax gave. The next product with as many is attention's."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("matmul", "__matmul__", "bmm") and args[0].shape[:-1].numel() == self._queries:
            self._queries = None
            return self._mix(*args)
        result = func(*args, **kwargs or {})
        if name == "softmax":  # A softmax over a plain matrix is a router that picks experts.
            self._queries = result.shape[:-1].numel() if result.ndim > 2 else None
        return result


class PausedPass:
    """A batch whose forward pass can start again from the layer `first`, under other attention."""

    weights: Tensor
    """The model's own, [text, head, query, token]. A query that is padding has zeros."""

    def __init__(self, network: Any, batch: Mapping[str, Tensor], first: int) -> None:
        self._network = network
        self._owner, self._attribute = _find_layers(network)
        self._layers = getattr(self._owner, self._attribute)
        self._first = self._layers[first]
        self._factors: list[list[Tensor]] = []
        entered: list[tuple[Tensor, int]] = []
        texts, tokens = batch["attention_mask"].shape

        def note_states(states: Tensor) -> Tensor:
            entered.append((states, len(self._factors)))
            return states

        def note_factors(*factors: Tensor) -> Tensor:
            self._factors.append([x.reshape(texts, -1, tokens, x.shape[-1]) for x in factors])
            return factors[0] @ factors[1]

        with self._entering(note_states), torch.no_grad():
            self._original = self._run(batch, note_factors)
        if not self._factors:
            raise CannotOverrideAttention("it forms no attention weights")
        if len(entered) != 1:
            raise CannotOverrideAttention("it does not call each layer once")
        self._states, self._earlier_factors = entered[0]

    def logits(self, weights: Tensor) -> Tensor:
        """Compute logits [text, sample, class] from weights [text, sample, head, query, token]."""
        raise NotImplementedError

    def focus(self, spans: list[list[Span | None]], tolerance: float) -> Focus:
        """Check that the model's own weights, imposed, give its own output."""
        try:
            with torch.no_grad():
                again = self.logits(self.weights[:, None])[:, 0]
        except (AttributeError, IndexError, KeyError, ValueError) as error:
            raise CannotOverrideAttention("it cannot start again from a layer") from error
        near = max(_SAME_PASS, tolerance)
        if not torch.allclose(again, self._original, rtol=near, atol=near):
            raise CannotOverrideAttention("its own weights, imposed, change its output")
        # The probes compute in at least float32, whatever precision the network has.
        own, wide = self.weights.dtype, torch.promote_types(self.weights.dtype, torch.float32)
        return Focus(spans, self.weights.to(wide), lambda x: self.logits(x.to(own)).to(wide))

    def _run(self, inputs: Mapping[str, Tensor], mix: Mix) -> Tensor:
        # In transformers 4, a fused layer forms its weights only when they are asked for.
        with _Mixing(mix):
            return two_or_more(self._network(**inputs, output_attentions=True).logits)

    @contextmanager
    def _entering(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Run eagerly and without dropout, and pass the first layer's input through `change`."""

        def hook(layer: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
            if args:
                return (change(args[0]), *args[1:]), kwargs
            name = "hidden_states" if "hidden_states" in kwargs else "x"
            return args, kwargs | {name: change(kwargs[name])}

        network = self._network
        with (
            mode(network),
            eager(network),
            self._first.register_forward_pre_hook(hook, with_kwargs=True),
        ):
            yield

    def _again(
        self, layers: Sequence[nn.Module], batch: Mapping[str, Tensor], samples: int, mix: Mix
    ) -> Tensor:
        """Run only `layers`, on `samples` copies of each text. Gives [text, sample, class]."""
        inputs = {name: x.repeat_interleave(samples, 0) for name, x in batch.items()}
        states = self._states.repeat_interleave(samples, 0)
        only = setting(self._owner, self._attribute, nn.ModuleList(layers))
        with only, self._entering(lambda _: states):
            return self._run(inputs, mix).view(len(self._states), samples, -1)


class LastLayer(PausedPass):
    """Overrides the last layer, at only the positions that the head reads."""

    def __init__(self, network: Any, batch: Mapping[str, Tensor], pooling: Pooling) -> None:
        super().__init__(network, batch, -1)
        if len(self._factors) != self._earlier_factors + 1:
            raise CannotOverrideAttention("its last layer does not attend exactly once")
        weights, self._values = self._factors[-1]
        self._factors.clear()
        mask = batch["attention_mask"]
        texts, tokens = mask.shape
        at = {
            "first": mask.new_zeros(texts, 1),
            "last": mask.sum(dim=1, keepdim=True) - 1,
            "mean": torch.arange(tokens, device=mask.device).expand(texts, -1),
        }[pooling]
        self._inputs = {name: batch[name].gather(1, at) for name in ("input_ids", "attention_mask")}
        self._states = self._states.take_along_dim(at[..., None], 1)
        real = self._inputs["attention_mask"][:, None, :, None]
        self.weights = weights.take_along_dim(at[:, None, :, None], 2) * real

    def logits(self, weights: Tensor) -> Tensor:
        mixed = torch.einsum("tdhrp,thpw->tdhrw", weights, self._values)

        def mix(own: Tensor, values: Tensor) -> Tensor:
            return mixed.reshape(*own.shape[:-1], -1)

        return self._again([self._first], self._inputs, weights.shape[1], mix)


class ChosenLayers(PausedPass):
    """Overrides some layers at every position. Their heads follow each other on the head axis.

    Each layer's values, and the attention of the other layers, are computed anew.
    """

    def __init__(self, network: Any, batch: Mapping[str, Tensor], chosen: Sequence[int]) -> None:
        super().__init__(network, batch, min(chosen))
        if len(self._factors) != len(self._layers):
            raise CannotOverrideAttention("it does not attend exactly once in each layer")
        self._batch, self._chosen = batch, chosen
        own = [self._factors[layer][0] for layer in chosen]
        self._factors.clear()
        self._heads = [each.shape[1] for each in own]
        self.weights = torch.cat(own, dim=1) * batch["attention_mask"][:, None, :, None]

    def logits(self, weights: Tensor) -> Tensor:
        imposed = dict(zip(self._chosen, weights.split(self._heads, dim=2), strict=True))
        numbers = iter(range(first := min(self._chosen), len(self._layers)))

        def mix(own: Tensor, values: Tensor) -> Tensor:
            return torch.matmul(imposed.get(next(numbers), own).reshape(own.shape), values)

        return self._again(self._layers[first:], self._batch, weights.shape[1], mix)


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
