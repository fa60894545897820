"""An NLI model that tests whether two texts have the same meaning."""

from collections.abc import Sequence

import numpy as np

from robustkit.core.errors import InputError, listing
from robustkit.models.fast import pack
from robustkit.models.hf.checkpoints import load_classifier
from robustkit.models.hf.download import pinned
from robustkit.models.logits import softmax

_CREDIT = {"entailment": 1.0, "neutral": 0.5, "contradiction": 0.0, "not_entailment": 0.0}


class Entailment:
    """The NLI model behind the judge."""

    def __init__(self, name: str, device: str | None) -> None:
        model = load_classifier(pinned(name), device=device)
        classes = [label.lower() for label in model.classes]
        if "entailment" not in classes or not _CREDIT.keys() >= set(classes):
            raise InputError(
                f"{name} cannot be the judge: its classes are {listing(model.classes) or 'none'}, "
                "not entailment, neutral and contradiction. Give an NLI model."
            )
        self._credit = np.array([_CREDIT[label] for label in classes])
        self._logits = (pack(model.network, model.tokenizer, exact=True) or model).logits

    def agreement(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Score each pair as P(entailment) + P(neutral) / 2, in the direction that scores lower."""
        both_ways = [*pairs, *((second, first) for first, second in pairs)]
        scores = softmax(self._logits(both_ways)) @ self._credit
        return list(scores.reshape(2, -1).min(axis=0).round(4).tolist())
