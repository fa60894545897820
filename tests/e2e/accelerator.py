"""An accelerator imitated on the CPU, with the limits that CUDA and MPS have between them.

Its tensors refuse `.numpy()`, float64, and operations that mix them with the CPU's tensors, in
forward and backward passes alike. It has a random generator of its own. torch cannot forget a
device once it is registered, so only a child process calls `install`.
"""

import traceback

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

NAME = "imitated"
refused = []
"""What a real device would have raised. Raising in a backward pass would abort the process."""

aten = torch.ops.aten
_COPIES = (aten._to_copy.default, aten.copy_.default)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Backend(_DummyBackendModule):
    generator = torch.Generator()

    def get_rng_state(self, device=None):
        return self.generator.get_state()

    def set_rng_state(self, state, device=None):
        self.generator.set_state(state)

    def manual_seed_all(self, seed):
        self.generator.manual_seed(seed)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=f"{NAME}:0", **layout
        )
        tensor.on_cpu = values
        return tensor

    def __repr__(self):
        return f"OnDevice({self.on_cpu})"

    def tolist(self):
        return self.on_cpu.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


def _run(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    from_device, target = any(isinstance(t, OnDevice) for t in tensors), kwargs.get("device")
    to_device = target.type == NAME if target else from_device
    if not (from_device or to_device):
        return operation(*args, **kwargs)
    if operation not in _COPIES:
        # Indices and scalars may come from the CPU.
        checked = [args[0], *args[2:3]] if operation.overloadpacket in _INDEXING else tensors
        if from_device and any(type(t) is not OnDevice and t.dim() for t in checked):
            _refuse(f"{operation} mixes devices")
    plain, named = tree_map_only(OnDevice, lambda tensor: tensor.on_cpu, (args, kwargs))
    result = _compute(operation, plain, named | ({"device": torch.device("cpu")} if target else {}))
    leaves = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
    if any(leaf.dtype == torch.float64 for leaf in leaves):
        _refuse(f"{operation} makes float64")
    if operation is aten.copy_.default:
        return args[0]
    if not to_device or result is None:
        return result
    wrapped = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(operation, args, kwargs, wrapped)


def _refuse(what):
    callers = [frame for frame in traceback.extract_stack() if "/robustkit/" in frame.filename]
    refused.append(what + "".join(f" at {f.filename}:{f.lineno}" for f in callers[-1:]))


def _compute(operation, args, kwargs):
    if torch.Tag.nondeterministic_seeded not in operation.tags:
        return operation(*args, **kwargs)
    usual = torch.get_rng_state()
    torch.set_rng_state(Backend.generator.get_state())
    try:
        return operation(*args, **kwargs)
    finally:
        Backend.generator.set_state(torch.get_rng_state())
        torch.set_rng_state(usual)


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    """torch builds a tensor from Python's data out of sight of a dispatch mode."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.tensor, torch.as_tensor) and (device := kwargs.pop("device", None)):
            return function(*args, **kwargs).to(device)
        if function is torch.Tensor.new_tensor:
            return torch.tensor(args[1], **{"dtype": args[0].dtype} | kwargs).to(args[0].device)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(i).long() if isinstance(i, list) else i for i in index)
            values = (v if torch.is_tensor(v) else torch.tensor(v).to(args[0]) for v in args[2:])
            args = (args[0], index, *values)
        return function(*args, **kwargs)


def install():
    _setup_privateuseone_for_python_backend(NAME, Backend())
    torch.autograd.set_multithreading_enabled(False)
    _Operations().__enter__()
    _Constructors().__enter__()
