"""The probes by name."""

from collections.abc import Callable
from typing import Any

from robustkit.core.registry import Registry
from robustkit.probes.base import Probe, RowProbe

PROBES: Registry[Callable[..., Probe[Any]]] = Registry(
    "probe",
    "robustkit.probes",
    {
        "explain": "robustkit.probes.attribution.explain:Explain",
        "agreement": "robustkit.probes.attention.agreement:Agreement",
        "faithfulness": "robustkit.probes.attribution.faithfulness:Faithfulness",
        "plausibility": "robustkit.probes.attribution.plausibility:Plausibility",
        "permutation": "robustkit.probes.attention.permutation:Permutation",
        "adversarial-attention": "robustkit.probes.attention.adversarial:AdversarialAttention",
        "uniform": "robustkit.probes.retraining.uniform:Uniform",
        "seed-variance": "robustkit.probes.retraining.seed_variance:SeedVariance",
        "guided-mlp": "robustkit.probes.retraining.guided_mlp:GuidedMlp",
        "trained-adversary": "robustkit.probes.retraining.trained_adversary:TrainedAdversary",
        "heads": "robustkit.probes.heads.relation:Heads",
        "negation": "robustkit.probes.heads.relation:Negation",
        "negation-finetune": "robustkit.probes.heads.finetune:NegationFinetune",
    },
    makes=(RowProbe,),
    reserved=("attack", "audit", "certify", "harden", "train"),  # the other kinds of run
)
