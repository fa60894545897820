"""Defenses. Each fills one or more of four places in the training loop."""

from robustkit.defenses.base import Data, Defense, Kit, Step

__all__ = ["Data", "Defense", "Kit", "Step"]
