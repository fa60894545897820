"""Our models as TextAttack calls them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from textattack.models.wrappers import ModelWrapper

from robustkit.models.base import Model
from robustkit.models.logits import Array, softmax
from robustkit.text import Fields, Text
from robustkit.text.tokens import align


def as_fields(given: str | Sequence[str]) -> Fields:
    return (given,) if isinstance(given, str) else tuple(given)


class TextAttackWrapper(ModelWrapper):  # type: ignore[misc]
    """Gives probabilities. Its tokens are whole words, so that gradients need no aligning."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, texts: Sequence[Any], **options: Any) -> Array:
        return softmax(self.logits([as_fields(text) for text in texts]))

    def get_grad(self, text: Any) -> dict[str, Any]:
        """For each word, the mean over its pieces of the gradient of the prediction's loss."""
        by_word = self.gradient(as_fields(text))
        means = [pieces.sum(axis=0) / max(len(pieces), 1) for pieces in by_word]
        return {"ids": np.arange(len(means))[None], "gradient": np.array(means)}

    def logits(self, texts: list[Fields]) -> Array:
        return self.model.logits(texts)

    def gradient(self, text: Fields) -> list[Array]:
        ((spans, values),) = self.model.gradients(
            [text], lambda logits: -logits.log_softmax(dim=1).amax(dim=1)
        )
        return [values[pieces].double().numpy() for pieces in align(Text(text), spans)]

    def _tokenize(self, texts: Sequence[Any]) -> list[list[str]]:
        return [[word.text for word in Text(as_fields(text)).words] for text in texts]
