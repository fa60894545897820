"""Timing the kernels on this machine.

Each timing is made once and then cached. If every run timed them again, noise could select another
kernel, and the same command would give another result.
"""

import platform
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor

from robustkit.core.cache import cached
from robustkit.core.hashing import fingerprint
from robustkit.models.fast.kernels import CHANGED_IN_TORCH, Kernel, available, in_kernel
from robustkit.models.fast.layers import Group
from robustkit.models.fast.layouts import Layout

Work = Callable[[], object]

_ROUNDS = 6


def time_layer(layout: Layout) -> dict[Kernel, float]:
    """The seconds that each kernel takes for one layer of the packed pass."""

    def work(kernel: Kernel, x: Tensor, group: Group) -> Callable[[], Tensor]:
        return partial(layout.layers[0](kernel, False), x, [group])

    return _time_kernels("layer", layout.widest.weight, work)


def time_product(weight: Tensor) -> dict[Kernel, float]:
    """The seconds that each kernel takes for one linear layer of a twin."""

    def work(kernel: Kernel, x: Tensor, group: Group) -> Callable[[], Tensor]:
        return partial(in_kernel, kernel.linear(weight, weight.new_zeros(len(weight))), kernel, x)

    return _time_kernels("product", weight, work)


def timed_once(
    what: object, device: torch.device, works: Callable[[], Mapping[str, Work]]
) -> dict[str, float]:
    """The seconds of each named work, which is made and timed only if the cache lacks `what`."""
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    machine = (platform.node(), hardware, torch.backends.cpu.get_cpu_capability())
    key = fingerprint(machine, torch.__version__, what)
    saved = cached(
        f"trial-{key}", lambda: {n: np.array(s) for n, s in _best_times(works(), device).items()}
    )
    return {name: float(seconds) for name, seconds in saved.items()}


def _time_kernels(
    what: str, weight: Tensor, prepare: Callable[[Kernel, Tensor, Group], Callable[[], Tensor]]
) -> dict[Kernel, float]:
    """A kernel that does not run here is left out."""
    choices = available(weight.device)

    def works() -> dict[str, Work]:
        group = Group(texts=16 if weight.is_cpu else 256, length=32)
        x = torch.linspace(-1, 1, weight.shape[1], device=weight.device)
        x = x.repeat(group.texts * group.length, 1)
        found: dict[str, Work] = {}
        for kernel in choices:
            with suppress(*CHANGED_IN_TORCH):
                work = partial(_finish, prepare(kernel, x, group))
                work()
                found[kernel.name] = work
        return found

    seconds = timed_once((what, [k.name for k in choices], weight.shape), weight.device, works)
    return {kernel: seconds[kernel.name] for kernel in choices if kernel.name in seconds}


@torch.no_grad()
def _finish(work: Callable[[], Tensor]) -> None:
    work()[0, 0].item()  # reading a value waits for the device


def _best_times(works: Mapping[str, Work], device: torch.device) -> dict[str, float]:
    """The works take turns, so that all are exposed to the same noise. A CPU is timed with one
    thread's own clock, which other programs do not affect."""
    clock = time.thread_time if device.type == "cpu" else time.perf_counter

    def seconds(work: Work) -> float:
        started = clock()
        work()
        return clock() - started

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        rounds = [{name: seconds(work) for name, work in works.items()} for _ in range(_ROUNDS)]
    finally:
        torch.set_num_threads(threads)
    return {name: min(each[name] for each in rounds) for name in works}
