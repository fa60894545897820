"""A linear layer in each number format, and a twin of any network that runs on such layers.

The oneDNN kernels give a row bit-identical results whatever else is in the batch. That lets a
resumed run on a CPU reproduce an uninterrupted one, even in reduced precision.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

CHANGED_IN_TORCH = (AttributeError, RuntimeError, TypeError)
"""The errors that a private torch function raises if it is missing or its arguments changed."""

_TYPICAL_ROWS = 512  # oneDNN optimises the weight layout for this many rows, but accepts any
_TILE = 256  # rows
# OneDNN compiles and caches a kernel for each shape, so row counts are rounded up to this step.
_ROW_STEP = 16


class Linear(Protocol):
    def __call__(self, x: Tensor, *, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
        """Map x [row, in] to [row, out], then apply GELU or add the residual `plus`."""


@dataclass(frozen=True)
class Kernel:
    """A number format, with the linear layer that computes in it."""

    name: str
    dtype: torch.dtype
    """The dtype of the activations between the layers."""
    linear: Callable[[Tensor, Tensor], Linear]
    slack: float = 1e-3
    """How far a gap between two logits may typically differ from that of the ordinary pass."""
    exact: bool = False
    differentiable: bool = False
    """Whether autograd knows its derivative, so that a backward pass copies no weights."""

    @property
    def number_format(self) -> str:
        return self.name.split()[-1]

    def with_derivative(self) -> "Kernel":
        """The same kernel for a pass that is also run backward."""
        if self.differentiable:
            return self
        return replace(
            self, linear=partial(_DifferentiableLinear, self.linear), differentiable=True
        )


class Dense:
    """torch's own linear layer, which runs on any device."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self.weight, self.bias = weight.to(dtype), bias.to(dtype)

    def __call__(self, x: Tensor, *, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
        return finish(functional.linear(x, self.weight, self.bias), gelu, plus)


class Prepacked:
    """oneDNN's linear layer, with weights that are laid out once and a fused GELU or residual."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        weight = weight.to(dtype).contiguous()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        self.bias = bias.to(dtype)

    def __call__(self, x: Tensor, *, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
        # Name the overload. Otherwise torch first tries the bias as a list, element by element.
        product = torch.ops.mkldnn._linear_pointwise
        y: Tensor = (
            product.default(x, self.weight, self.bias, "gelu" if gelu else "none", [], "none")
            if plus is None
            else product.binary(x, plus, self.weight, self.bias, "add")
        )
        return y


class Tiled:
    """A prepacked layer that always multiplies the same number of rows at a time.

    With AMX, oneDNN orders a bfloat16 sum by the number of rows, so a text's score would depend on
    its batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self._layer = Prepacked(weight, bias, dtype)

    def __call__(self, x: Tensor, *, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
        inputs = _tiles(x)
        residuals = [None] * len(inputs) if plus is None else _tiles(plus)
        tiles = [self._layer(a, gelu=gelu, plus=b) for a, b in zip(inputs, residuals, strict=True)]
        tiles[-1] = tiles[-1][: len(x) - _TILE * (len(tiles) - 1)]
        return torch.cat(tiles)


def _tiles(x: Tensor) -> list[Tensor]:
    *whole, last = x.split(_TILE)
    return [*whole, functional.pad(last, (0, 0, 0, _TILE - len(last)))]


class Int8:
    """An int8 linear layer, with a scale for each output channel and for each token.

    torch's dynamic quantisation uses one scale for the whole batch. There, an outlier in one token
    would reduce the precision of all others, and a text's score would depend on its batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor, levels: int) -> None:
        self.scales = weight.abs().amax(dim=1).clamp_min(1e-12) / levels
        rounded = (weight / self.scales[:, None]).round_()
        self.weight = torch.ops.onednn.qlinear_prepack(
            rounded.to(torch.int8).contiguous(), [_TYPICAL_ROWS, weight.shape[1]]
        )
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.sums = rounded.sum(dim=1) * self.scales
        self.bias = bias

    def __call__(self, x: Tensor, *, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
        low = x.amin(dim=1, keepdim=True)
        step = (x.amax(dim=1, keepdim=True) - low).clamp_min_(1e-12) / 255
        # Each of these steps is vectorised; addcmul and a direct cast are four times slower.
        rounded = (x * (1 / step)).add_(0.5 - low / step).to(torch.int16).to(torch.uint8)
        y = self.product(rounded)
        torch.addcmul(self.bias, y, step, out=y).addcmul_(low, self.sums)
        return finish(y, gelu, plus)

    def product(self, rounded: Tensor) -> Tensor:
        y: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            *(rounded, 1.0, 0, self.weight, self.scales, self.zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )
        return y


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, forth: Linear, back: Linear) -> Tensor:
        context.back = back
        return forth(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.back(gradient.contiguous()), None, None


class _DifferentiableLinear:
    """A differentiable linear layer.

    A kernel has no derivative of its own, so a second kernel with the transposed weights computes
    the backward pass. That is built when it is first needed.
    """

    def __init__(self, kernel: Callable[..., Linear], weight: Tensor, bias: Tensor) -> None:
        self._forth, self._kernel, self._weight = kernel(weight, bias), kernel, weight

    def __call__(self, x: Tensor, *, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
        if not (torch.is_grad_enabled() and x.requires_grad):
            return self._forth(x, gelu=gelu, plus=plus)
        y = _Product.apply(x, self._forth, self._back)  # type: ignore[no-untyped-call]
        return finish(y, gelu, plus)

    @cached_property
    def _back(self) -> Linear:
        weight = vars(self).pop("_weight")
        return self._kernel(weight.T.contiguous(), weight.new_zeros(weight.shape[1]))


def finish(y: Tensor, gelu: bool, plus: Tensor | None) -> Tensor:
    """Add the residual `plus` to a layer's output, or else apply GELU if asked."""
    if plus is not None:
        return y.add_(plus)
    if not gelu:
        return y
    return functional.gelu(y) if y.requires_grad else torch.ops.aten.gelu_.default(y)


def torch_reports(check: Callable[[], object]) -> bool:
    """Run one of torch's private hardware checks, and return False if it no longer exists."""
    try:
        return bool(check())
    except CHANGED_IN_TORCH:
        return False


def available(device: torch.device) -> list[Kernel]:
    """List the kernels that this device may be able to run, most accurate first."""
    single, half, bfloat = torch.float32, torch.float16, torch.bfloat16
    plain = Kernel(
        "packed float32", single, partial(Dense, dtype=single), exact=True, differentiable=True
    )
    if device.type != "cpu":
        return [plain, Kernel("packed float16", half, partial(Dense, dtype=half), 0.02)]
    if not torch.backends.mkldnn.is_available():
        return [plain]
    found = [
        Kernel("prepacked float32", single, partial(Prepacked, dtype=single), exact=True),
        plain,
    ]
    if torch_reports(lambda: torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        layer = Tiled if torch_reports(lambda: torch.cpu._is_amx_tile_supported()) else Prepacked
        found.append(Kernel("prepacked bfloat16", bfloat, partial(layer, dtype=bfloat), 0.1))
    # Without VNNI, pairs of products are summed in 16 bits, which full-range weights overflow.
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    vnni = wide and torch_reports(lambda: torch.cpu._is_vnni_supported())
    int8 = partial(Int8, levels=127 if vnni else 63)
    return [*found, Kernel("prepacked int8", single, int8, 0.5)]


_NARROW = 16  # a layer this narrow, such as a head or a router, costs little and decides much


def twin_of(network: Any, kernel: Kernel) -> Any:
    """Copy the network's modules and config, with dropout off. The copy shares its weights.

    Everything but the large linear layers stays in the network's own precision.
    """
    config, head = copy.deepcopy(network.config), network.get_output_embeddings()
    twins: dict[nn.Module, nn.Module] = {}

    def copied(module: nn.Module) -> nn.Module:
        if module not in twins:
            twin = twins[module] = copy.copy(module)
            twin.training = False
            twin._modules = {n: c if c is None else copied(c) for n, c in module._modules.items()}
            if vars(module).get("config") is network.base_model.config or module is network:
                twin.config = config
            if module is not head and (weight := _weight(module)) is not None:
                bias: Any = module.bias
                bias = weight.new_zeros(len(weight)) if bias is None else bias.detach()
                twin.forward = partial(in_kernel, kernel.linear(weight, bias), kernel)
        return twins[module]

    return copied(network)


def in_kernel(linear: Linear, kernel: Kernel, x: Tensor) -> Tensor:
    rows = x.reshape(-1, x.shape[-1])
    y = linear(filled(rows.to(kernel.dtype).contiguous()))[: len(rows)]
    return y.to(x.dtype).view(*x.shape[:-1], -1)


def widest_weight(network: Any) -> Tensor | None:
    """The largest matrix [out, in] that a twin would multiply in its kernel."""
    head = network.get_output_embeddings()
    weights = (_weight(module) for module in network.modules() if module is not head)
    return max((w for w in weights if w is not None), key=Tensor.numel, default=None)


def _weight(module: Any) -> Tensor | None:
    if type(module) is nn.Linear:
        weight: Tensor = module.weight.detach()
    elif type(module).__name__ == "Conv1D":  # GPT-2's linear layer
        weight = module.weight.detach().T
    else:
        return None
    return weight if min(weight.shape) > _NARROW else None


def filled(x: Tensor) -> Tensor:
    """Add rows of zeros, so that a CPU's kernels see few shapes."""
    spare = -len(x) % _ROW_STEP if x.is_cpu else 0
    return functional.pad(x, (0, 0, 0, spare)) if spare else x
