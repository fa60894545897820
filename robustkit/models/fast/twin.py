"""A network of any architecture whose linear layers run in another kernel."""

import copy
from functools import partial
from typing import Any

from torch import Tensor, nn

from robustkit.models.fast.kernels import Kernel, Linear
from robustkit.models.fast.layers import filled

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
