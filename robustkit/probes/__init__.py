"""Explanations, and tests of whether attention is one."""

from collections.abc import Callable
from typing import Any

from robustkit.core.registry import Registry
from robustkit.probes.base import Findings, Probe, RowProbe
from robustkit.runs.probe import ProbeRow
from robustkit.runs.stats import mean

__all__ = ["Findings", "ProbeRow", "RowProbe", "mean"]

PROBES: Registry[Callable[..., Probe[Any]]] = Registry(
    "probe",
    "robustkit.probes",
    {
        "explain": "robustkit.probes.attribution.explain:Explain",
        "accuracy": "robustkit.probes.accuracy:Accuracy",
        "shortcuts": "robustkit.probes.shortcuts.probe:Shortcuts",
        "agreement": "robustkit.probes.attention.agreement:Agreement",
        "faithfulness": "robustkit.probes.attribution.faithfulness:Faithfulness",
        "plausibility": "robustkit.probes.attribution.plausibility:Plausibility",
        "permutation": "robustkit.probes.attention.counterfactual:Permutation",
        "adversarial-attention": "robustkit.probes.attention.counterfactual:AdversarialAttention",
        "uniform": "robustkit.probes.retraining.baselines:Uniform",
        "seed-variance": "robustkit.probes.retraining.baselines:SeedVariance",
        "guided-mlp": "robustkit.probes.retraining.baselines:GuidedMlp",
        "trained-adversary": "robustkit.probes.retraining.trained_adversary:TrainedAdversary",
        "heads": "robustkit.probes.heads.relation:Heads",
        "negation": "robustkit.probes.heads.relation:Negation",
        "negation-finetune": "robustkit.probes.heads.finetune:NegationFinetune",
    },
    makes=(RowProbe,),
    reserved=("attack", "audit", "certify", "compare", "harden", "train"),  # the other kinds of run
)
