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
        "noise": "robustkit.defenses.noise:RandomEdits",
        "freelb": "robustkit.defenses.freelb:FreeLB",
        "freelb++": "robustkit.defenses.freelb:FreeLBPlusPlus",
        "pgd": "robustkit.defenses.freelb:PGD",
        "moco": "robustkit.defenses.moco:MoCo",
        "in-batch": "robustkit.defenses.in_batch:InBatch",
        "ranmask": "robustkit.defenses.ranmask:RanMask",
        "safer": "robustkit.defenses.safer:Safer",
        "none": "robustkit.defenses.base:Plain",
    },
    makes=(Data, Step),
)
