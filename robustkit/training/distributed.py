"""A training step that several processes take together.

Each process has a part of the batch, and they sum their gradients once, after the step. DDP would
wait in every backward pass, and defenses make different numbers of those.
"""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import nn

from robustkit.core.distributed import process_group

T = TypeVar("T")


def split_evenly(items: Sequence[T], count: int) -> list[Sequence[T]]:
    """The items in `count` consecutive parts of nearly equal size. Some may be empty."""
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def sum_gradients(network: nn.Module) -> None:
    """Sum the gradients of all processes. A weight that none of them reached stays without a
    gradient, and so without weight decay."""
    group = process_group()
    if group.size == 1:
        return
    weights = list(network.parameters())
    reached = set(group.all_gather([n for n, each in enumerate(weights) if each.grad is not None]))
    with group.collectives() as distributed:
        sums = []
        for weight in (weights[number] for number in sorted(reached)):
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            sums.append(distributed.all_reduce(weight.grad, group=group.handle, async_op=True))
        for each in sums:
            each.wait()
