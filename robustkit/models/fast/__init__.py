"""The fast path: a padding-free forward pass for BERT-like models, in the fastest precision."""

from robustkit.models.fast.selection import choose, pack

__all__ = ["choose", "pack"]
