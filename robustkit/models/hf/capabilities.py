"""Testing at load time what a classifier network supports, since configs do not say so reliably."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from robustkit.core.errors import InputError, RobustkitError, describe
from robustkit.models.base import Ability
from robustkit.models.consistency import agree, distance
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array
from robustkit.models.traits import Batching

_TEXTS = [("the film",), ("the story",), ("it is a warm and clever film about a family",)]
_WAYS: tuple[Batching, ...] = ("right", "left", "equal lengths")


def detect_capabilities(model: TransformerModel) -> None:
    """Choose how to batch texts, and check that gradients can be taken.

    The chosen batching gives each text the scores that it gets alone. If gradients fail, the model
    loses that ability. A network that cannot classify a text is refused.
    """
    tried = model.for_thresholds(replace_rule=False)
    try:
        alone = np.stack([tried.own_answer(text) for text in _TEXTS])
        is_deterministic = distance(tried.own_answer(_TEXTS[0]), alone[0]) <= model.traits.tolerance
    except Exception as error:
        raise InputError(
            f"{model.name} cannot classify a text from its tokenizer's output alone "
            f"({describe(error):.200}). Give it as a function, file.py:name."
        ) from error
    if not is_deterministic:
        return  # it is stochastic, so no batching would agree and single texts would not help
    way = next((way for way in _WAYS if _agrees(tried, way, alone)), None)
    model.traits = tried.traits = replace(model.traits, batching=way or "alone")
    model.test_ability(Ability.GRADIENTS, lambda: _take_gradients(tried, alone))


def _take_gradients(model: TransformerModel, alone: Array) -> None:
    """Take gradients, and raise unless they come from the logits of the ordinary forward pass."""

    def objective(logits: Tensor) -> Tensor:
        if not agree(logits.detach().cpu().double().numpy(), alone, model.traits.tolerance):
            raise RobustkitError("a pass from its embeddings gives other scores")
        return logits[:, -1]

    model.gradients(_TEXTS, objective)


def _agrees(model: TransformerModel, way: Batching, alone: Array) -> bool:
    model.traits = replace(model.traits, batching=way)
    try:
        together = model.batch_logits(_TEXTS, together=True)
    except Exception:  # as in a network that takes one text at a time
        return False
    return distance(together, alone) <= model.traits.tolerance * max(np.abs(alone).max(), 1) / 2
