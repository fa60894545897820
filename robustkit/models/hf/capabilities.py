"""What a classifier network can do, found by trial as it loads: no config says it for all."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from robustkit.core.errors import InputError, RobustkitError, describe
from robustkit.models.base import Ability, Batching
from robustkit.models.consistency import agree, distance
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array

_TEXTS = [("the film",), ("the story",), ("it is a warm and clever film about a family",)]
_WAYS: tuple[Batching, ...] = ("right", "left", "equal lengths")


def detect_capabilities(model: TransformerModel) -> None:
    """Choose a way of batching in which each text gets the scores that it gets alone, and drop
    the gradients if they cannot be taken. A network that cannot classify a text is refused."""
    tried = model.for_thresholds(replace_rule=False)
    try:
        alone = np.stack([tried.own_answer(text) for text in _TEXTS])
        is_steady = distance(tried.own_answer(_TEXTS[0]), alone[0]) <= model.traits.tolerance
    except Exception as error:
        raise InputError(
            f"{model.name} cannot classify a text from its tokenizer's output alone "
            f"({describe(error):.200}). Give it as a function, file.py:name."
        ) from error
    if not is_steady:
        return  # it agrees with nothing, and gains nothing by running alone
    way = next((way for way in _WAYS if _agrees(tried, way, alone)), None)
    model.traits = tried.traits = replace(model.traits, batching=way or "alone")
    model.test_ability(Ability.GRADIENTS, lambda: _take_gradients(tried, alone))


def _take_gradients(model: TransformerModel, alone: Array) -> None:
    """They count only if they come from the same logits as the network's own pass."""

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
