"""Giving freed memory back to the system, and collecting garbage less often."""

import ctypes
import gc
import os
import platform
from contextlib import ExitStack
from functools import cache
from typing import Any

_KERNELS = 32


def trim_heap() -> None:
    """glibc keeps freed pages that lie between live ones, until it is asked for them."""
    if library := _glibc():
        library.malloc_trim(0)


def keep_few_kernels() -> None:
    """Bound the kernels that oneDNN keeps, for a process that has not yet run any.

    Training meets a new shape of batch in most steps. By default two thousand kernels stay in
    memory, and each pins a part of the heap. A few are enough for one layer to serve the next.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_KERNELS))


@cache
def _glibc() -> Any:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def rare_garbage_collection() -> ExitStack:
    """A block for work with many small objects and few cycles, which Python would keep scanning."""
    block = ExitStack()
    block.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(50_000, 3, 3)
    return block
