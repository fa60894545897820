"""The defenses by name. A class's fields are what `--set NAME.KEY=VALUE` changes."""

from robustkit.core.registry import Registry
from robustkit.defenses.base import Defense

DEFENSES: Registry[type[Defense]] = Registry(
    "defense",
    {
        "adversarial": "robustkit.defenses.adversarial:Adversarial",
        "augment": "robustkit.defenses.augment:Augment",
        "freelb": "robustkit.defenses.freelb:FreeLB",
        "freelb++": "robustkit.defenses.freelb:FreeLBPlusPlus",
        "pgd": "robustkit.defenses.freelb:PGD",
        "moco": "robustkit.defenses.moco:MoCo",
        "in-batch": "robustkit.defenses.in_batch:InBatch",
        "ranmask": "robustkit.defenses.ranmask:RanMask",
        "safer": "robustkit.defenses.safer:Safer",
        "none": "robustkit.defenses.base:Plain",
    },
)
