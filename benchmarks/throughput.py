"""How much of this CPU's matrix throughput a run achieves."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from robustkit.models.fast.kernels import Dense, Int8, Prepacked

ROWS, WIDTH, WIDE = 2048, 768, 3072


class Meter:
    """From now on, counts the operations of every linear layer, by their precision.

    Attention's own products and autograd's backward passes go uncounted, so the share errs low.
    """

    def __init__(self) -> None:
        self.operations: Counter[torch.dtype] = Counter()
        for kind in (Dense, Prepacked, Int8):
            self._count(kind, "__call__")
        self._count(nn.Linear, "forward")

    def _count(self, kind: type, name: str) -> None:
        product = getattr(kind, name)

        def counted(layer: object, x: Tensor, **options: Any) -> Tensor:
            y: Tensor = product(layer, x, **options)
            self.operations[torch.int8 if kind is Int8 else y.dtype] += 2 * x.numel() * y.shape[-1]
            return y

        setattr(kind, name, counted)

    def least_seconds(self) -> float:
        """What those operations would take at the peak rate of each precision."""
        return sum(count / peak(dtype) for dtype, count in dict(self.operations).items())


def peak(dtype: torch.dtype) -> float:
    """Operations a second of one large, bare product: the best of 30, in the best kernel."""
    x, weight, bias = torch.rand(ROWS, WIDTH), torch.rand(WIDE, WIDTH), torch.zeros(WIDE)
    products: list[Callable[[], object]]
    if dtype == torch.int8:
        products = [partial(Int8(weight, bias, 63).product, (255 * x).to(torch.uint8))]
    else:
        kinds = (Dense,) if dtype == torch.float64 else (Dense, Prepacked)
        products = [partial(kind(weight, bias, dtype), x.to(dtype)) for kind in kinds]
    return 2 * ROWS * WIDTH * WIDE / min(_seconds(each) for each in products for _ in range(30))


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
