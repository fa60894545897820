"""The fast path: a packed forward pass for BERT-like classifiers, in the quickest arithmetic."""

from robustkit.models.fast.selection import choose, pack

__all__ = ["choose", "pack"]
