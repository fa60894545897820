"""The fast path: forward passes that save work, in the fastest precision that is good enough."""

from robustkit.models.fast.selection import choose, pack

__all__ = ["choose", "pack"]
