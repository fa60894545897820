"""An NLI model that tests whether two texts have the same meaning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robustkit.core.errors import InputError, listing
from robustkit.core.metering import uncounted
from robustkit.models.fast import pack
from robustkit.models.hf.checkpoints import load_classifier
from robustkit.models.hf.download import pinned
from robustkit.models.logits import softmax

_CREDIT = {"entailment": 1.0, "neutral": 0.5, "contradiction": 0.0, "not_entailment": 0.0}


class Inference(NamedTuple):
    """What an NLI model says of a premise and a hypothesis."""

    entailment: float
    """P(entailment)."""
    agreement: float
    """P(entailment) + P(neutral) / 2."""


class Entailment:
    """The NLI model behind the judge."""

    def __init__(self, name: str, device: str | None) -> None:
        with uncounted():
            model = load_classifier(pinned(name), device=device)
        model.is_counted = False
        classes = [label.lower() for label in model.classes]
        if "entailment" not in classes or not _CREDIT.keys() >= set(classes):
            raise InputError(
                f"{name} cannot be the judge: its classes are {listing(model.classes) or 'none'}, "
                "not entailment, neutral and contradiction. Give an NLI model."
            )
        self._credit = np.array([_CREDIT[label] for label in classes])
        self._entailment = classes.index("entailment")
        self._logits = (pack(model.network, model.tokenizer, exact=True) or model).logits

    def infer(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        """Read each pair as a premise and a hypothesis."""
        shares = softmax(self._logits(list(pairs)))
        return [Inference(float(p[self._entailment]), float(p @ self._credit)) for p in shares]
