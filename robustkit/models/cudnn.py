"""Changing cuDNN's settings for a block.

`cudnn.flags` is avoided because it would reset the caller's other flags, and because it raises once
`fp32_precision` is set.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch


def without_cudnn() -> AbstractContextManager[None]:
    return _setting(torch.backends.cudnn, "enabled", False)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN's attention, which half precision selects, takes longer to plan for each new shape of
    batch than the other kernels take to run."""
    cuda = torch.backends.cuda
    before = cuda.cudnn_sdp_enabled()
    cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        cuda.enable_cudnn_sdp(before)


@contextmanager
def exact_cudnn() -> Iterator[None]:
    """Make cuDNN compute in true float32, and give the same bits each time.

    By default it rounds to TF32, and sums a convolution's gradient in an order that varies.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    with ExitStack() as stack:
        stack.enter_context(_setting(cudnn, "deterministic", True))
        stack.enter_context(without_cudnn_attention())
        if not hasattr(cudnn, "fp32_precision"):  # before torch 2.9
            stack.enter_context(_setting(cudnn, "allow_tf32", False))
        else:
            # An unset precision reads as the global one, and restoring that would leave it set.
            unset = "none" if cudnn.fp32_precision == backends.fp32_precision else None
            stack.enter_context(_setting(cudnn, "fp32_precision", "ieee", unset))
            for operation in (cudnn.conv, cudnn.rnn):
                if operation.fp32_precision != "ieee":  # its own setting, as in torch 2.11
                    stack.enter_context(_setting(operation, "fp32_precision", "ieee"))
        yield


@contextmanager
def _setting(owner: object, name: str, value: object, restored: object = None) -> Iterator[None]:
    before = restored or getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
