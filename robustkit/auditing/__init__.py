"""An audit: its parts, and how they run one after another."""

from robustkit.auditing.parts import AttackPart, ProbePart

__all__ = ["AttackPart", "ProbePart"]
