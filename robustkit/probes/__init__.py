"""Explanations, and tests of whether attention is one."""

from typing import TYPE_CHECKING

from robustkit.core.registry import exports

if TYPE_CHECKING:
    from robustkit.probes.base import Findings, RowProbe
    from robustkit.runs.probe import ProbeRow
    from robustkit.runs.stats import mean

__all__ = ["Findings", "ProbeRow", "RowProbe", "mean"]

__getattr__ = exports(
    "robustkit",
    {
        "Findings": "probes.base",
        "ProbeRow": "runs.probe",
        "RowProbe": "probes.base",
        "mean": "runs.stats",
    },
)
