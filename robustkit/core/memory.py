"""Giving freed memory back to the system."""

import ctypes
import gc
import platform


def release_memory() -> None:
    """Free what only reference cycles hold. glibc keeps freed pages until it is asked for them."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
