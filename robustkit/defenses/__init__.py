"""Defenses. Each fills one or more of four places in the training loop."""

from robustkit.defenses.base import Data, Kit, Step

__all__ = ["Data", "Kit", "Step"]
