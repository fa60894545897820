"""The probes by name."""

from typing import Any

from robustkit.core.registry import Registry
from robustkit.probes.base import Probe

PROBES: Registry[type[Probe[Any]]] = Registry(
    "probe",
    {
        "explain": "robustkit.probes.explain:Explain",
        "agreement": "robustkit.probes.agreement:Agreement",
        "faithfulness": "robustkit.probes.faithfulness:Faithfulness",
        "permutation": "robustkit.probes.permutation:Permutation",
        "adversarial-attention": "robustkit.probes.adversarial_attention:AdversarialAttention",
        "uniform": "robustkit.probes.uniform:Uniform",
        "seed-variance": "robustkit.probes.seed_variance:SeedVariance",
        "guided-mlp": "robustkit.probes.guided_mlp:GuidedMlp",
        "trained-adversary": "robustkit.probes.trained_adversary:TrainedAdversary",
        "heads": "robustkit.probes.heads.relation:Heads",
        "negation": "robustkit.probes.heads.relation:Negation",
        "negation-finetune": "robustkit.probes.heads.finetune:NegationFinetune",
    },
)
