"""The defenses by name. `--set NAME.KEY=VALUE` changes the fields of each one's class."""

from collections.abc import Callable

from robustkit.core.registry import Registry
from robustkit.defenses.base import Data, Defense, Step

DEFENSES: Registry[Callable[..., Defense]] = Registry(
    "defense",
    "robustkit.defenses",
    {
        "adversarial": "robustkit.defenses.adversarial:Adversarial",
        "augment": "robustkit.defenses.augment:Augment",
        "counterexamples": "robustkit.defenses.counterexamples:Counterexamples",
        "noise": "robustkit.defenses.adversarial:RandomEdits",
        "freelb": "robustkit.defenses.freelb:FreeLB",
        "freelb++": "robustkit.defenses.freelb:FreeLBPlusPlus",
        "pgd": "robustkit.defenses.freelb:PGD",
        "moco": "robustkit.defenses.contrastive:MoCo",
        "in-batch": "robustkit.defenses.contrastive:InBatch",
        "self-training": "robustkit.defenses.self_training:SelfTraining",
        "ranmask": "robustkit.defenses.smoothing:RanMask",
        "safer": "robustkit.defenses.smoothing:Safer",
        "none": "robustkit.defenses.base:Plain",
    },
    makes=(Data, Step),
)
