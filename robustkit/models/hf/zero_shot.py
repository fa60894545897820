"""An NLI model as a classifier, which predicts the label whose hypothesis is most entailed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from robustkit.core.errors import InputError, listing
from robustkit.core.hashing import fingerprint
from robustkit.models.base import (
    Ability,
    Logits,
    Model,
    Precision,
    Scorer,
    from_base,
    settle_close_calls,
)
from robustkit.models.logits import Array
from robustkit.models.options import LABEL
from robustkit.text.words import Fields

HYPOTHESIS = f"This example is {LABEL}."


def entailment_of(model: Model) -> int | None:
    """Find the index of the model's entailment class, if it has one."""
    return next(
        (i for i, name in enumerate(model.classes) if name.lower().startswith("entail")), None
    )


class ZeroShot(Model):
    """A zero-shot classifier that scores labels as transformers' pipeline does (Yin et al., 2019).

    With `multi_label`, each label's logit is its entailment logit minus its contradiction logit.
    `pipeline` is the call to the user's pipeline, if there is one.
    """

    abilities = frozenset({Ability.LABELS, Ability.SCORES})
    missing_ability_hint = "A zero-shot classifier offers its scores alone."

    determinism_check = from_base("determinism_check")
    word_reader = from_base("word_reader")

    def __init__(
        self,
        nli: Model,
        labels: Sequence[str],
        template: str = HYPOTHESIS,
        multi_label: bool = False,
    ) -> None:
        if (entailment := entailment_of(nli)) is None:
            raise InputError(
                f"A prompt with {LABEL} needs an NLI model, and the classes of {nli.name} are "
                f"{listing(nli.classes) or 'none'}."
            )
        if len(labels) < 2 - multi_label:
            raise InputError("A zero-shot classifier needs its classes: --labels A,B.")
        self.name, self.classes, self.device = nli.name, tuple(labels), nli.device
        self.base, self._entailment, self.traits = nli, entailment, nli.traits.for_adapter()
        self.multilabel_classes = self.classes if multi_label else ()
        self.pipeline: Callable[[Fields], Array] | None = None
        self._hypotheses = [template.replace(LABEL, label) for label in labels]

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        if any(len(text) > 1 for text in samples):
            raise InputError("A zero-shot classifier takes single texts. Give one --text-column.")

    def logits(self, texts: Sequence[Fields]) -> Array:
        return self._settled(self.base.logits, texts)

    def _settled(self, logits: Logits, texts: Sequence[Fields]) -> Array:
        found = self._logits(logits, texts)
        return found if self.multilabel_classes else settle_close_calls(found, texts, self)

    def own_answer(self, text: Fields) -> Array:
        if self.pipeline:
            return self.pipeline(text)
        alone = np.stack([self.base.own_answer(pair) for pair in self._pairs([text])])
        return np.asarray(self._logits(lambda pairs: alone, [text])[0])

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        own = self.base.scorer(precision, self._pairs(samples)[: max(len(samples), 2)], prefer)
        quick = partial(self._settled if own.ordinary else self._logits, own.logits)
        own = replace(own, confirms_in_batches=own.confirms_in_batches and not self.pipeline)
        own = replace(own, gradients=None, patched=lambda: None)
        return replace(own, logits=quick, from_embeddings=None, from_tokens=None)

    def visible(self, text: Fields) -> tuple[int, ...]:
        return (max(self.base.visible(pair)[0] for pair in self._pairs([text])),)

    def fingerprint(self) -> str | None:
        own = self.base.fingerprint()
        return own and fingerprint(own, self._hypotheses)

    def setup_fingerprint(self) -> str | None:
        own = self.base.setup_fingerprint()
        return own and fingerprint(own, bool(self.multilabel_classes))

    def _pairs(self, texts: Sequence[Fields]) -> list[Fields]:
        return [(text[0], hypothesis) for text in texts for hypothesis in self._hypotheses]

    def _logits(self, logits: Logits, texts: Sequence[Fields]) -> Array:
        found = logits(self._pairs(texts))
        contradiction = (
            found[:, -1 if self._entailment == 0 else 0] if self.multilabel_classes else 0
        )
        return np.asarray((found[:, self._entailment] - contradiction).reshape(len(texts), -1))
