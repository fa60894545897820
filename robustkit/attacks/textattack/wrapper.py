"""robustkit's models behind TextAttack's `ModelWrapper` interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from textattack.models.wrappers import ModelWrapper

from robustkit.models.base import Model
from robustkit.models.logits import Array, softmax
from robustkit.text import Text
from robustkit.text.tokens import align
from robustkit.text.words import Fields


def as_fields(given: str | Sequence[str]) -> Fields:
    return (given,) if isinstance(given, str) else tuple(given)


class TextAttackWrapper(ModelWrapper):  # type: ignore[misc]
    """Returns probabilities. Its tokens are whole words, so gradients need no further alignment."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, texts: Sequence[Any], **options: Any) -> Array:
        return softmax(self.logits([as_fields(text) for text in texts]))

    def get_grad(self, text: Any) -> dict[str, Any]:
        """Return the gradient of the predicted class's loss, averaged over each word's tokens."""
        by_word = self.gradient(as_fields(text))
        means = [tokens.sum(axis=0) / max(len(tokens), 1) for tokens in by_word]
        return {"ids": np.arange(len(means))[None], "gradient": np.array(means)}

    def logits(self, texts: list[Fields]) -> Array:
        return self.model.logits(texts)

    def gradient(self, text: Fields) -> list[Array]:
        ((spans, values),) = self.model.gradients(
            [text], lambda logits: -logits.log_softmax(dim=1).amax(dim=1)
        )
        return [values[tokens].double().numpy() for tokens in align(Text(text), spans)]

    def _tokenize(self, texts: Sequence[Any]) -> list[list[str]]:
        return [[word.text for word in Text(as_fields(text)).words] for text in texts]
