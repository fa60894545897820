"""Small things that every pass through a torch network needs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from robustkit.core.errors import InputError, describe


@contextmanager
def mode(network: nn.Module, training: bool = False) -> Iterator[None]:
    """Switch dropout on or off for a block, then give each module its own mode back."""
    changed = [module for module in network.modules() if module.training != training]
    for module in changed:
        module.training = training
    try:
        yield
    finally:
        for module in changed:
            module.training = not training


def two_or_more(logits: Tensor) -> Tensor:
    """A head with one logit scores class 1 against a class 0 that stays at zero."""
    return torch.cat([torch.zeros_like(logits), logits], dim=1) if logits.shape[1] == 1 else logits


def find_device(name: str | None) -> torch.device:
    """The named device, if it is there; with no name, the accelerator if there is one."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"Cannot use --device {name} ({describe(error):.150}). Try --device cpu."
        ) from None
