"""A step that several processes take together. Each has a part of the batch, and they add their
gradients once, after it: DDP would wait in every backward pass, and defenses make different
numbers of those."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from robustkit.core.distributed import process_group

T = TypeVar("T")


def split_evenly(items: Sequence[T], count: int) -> list[Sequence[T]]:
    """In order, as equal as can be. Some may be empty."""
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def gathered(own: Sequence[T]) -> list[T]:
    """Every process's items, in the order of the processes."""
    if process_group().size == 1:
        return list(own)
    everyone: list[Any] = [None] * process_group().size
    distributed.all_gather_object(everyone, list(own))
    return [item for part in everyone for item in part]


def sum_gradients(network: nn.Module) -> None:
    """A weight that no process reached stays without a gradient, and so without decay."""
    if process_group().size == 1:
        return
    weights = list(network.parameters())
    reached = set(gathered([n for n, weight in enumerate(weights) if weight.grad is not None]))
    sums = []
    for weight in (weights[number] for number in sorted(reached)):
        weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        sums.append(distributed.all_reduce(weight.grad, async_op=True))
    for each in filter(None, sums):
        each.wait()
