"""The base class of models that add a step to another, and the checks around a user's own."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from robustkit.core.errors import InputError, RobustkitError, call_user_code, listing
from robustkit.core.metering import count_sent
from robustkit.models.base import (
    Ability,
    Embedded,
    Focus,
    Gradients,
    Logits,
    Model,
    Objective,
    Patched,
    Precision,
    Scorer,
    TokenValues,
    from_base,
    name_classes,
)
from robustkit.models.black_box import as_array
from robustkit.models.logits import Array, Values
from robustkit.text.tokens import Spans
from robustkit.text.words import Fields

Batch = TypeVar("Batch", Embedded, Focus)

_SHARED = ("name", "classes", "multilabel_classes", "missing_ability_hint", "device", "traits")


class ModelWrapper(Model):
    """Delegates to `base`. A subclass overrides `before`, `after` and `spans` to add its step."""

    determinism_check = from_base("determinism_check")
    scores = from_base("scores")
    word_embeddings = from_base("word_embeddings")
    head = from_base("head")
    pooling = from_base("pooling")
    visible = from_base("visible")
    setup_fingerprint = from_base("setup_fingerprint")

    def __init__(self, base: Model) -> None:
        self.base = base
        self._follow()

    def before(self, texts: Sequence[Fields]) -> Sequence[Fields]:
        """Transform the texts before the base model reads them."""
        return texts

    def after(self, logits: Values) -> Values:
        """Transform the base model's logits."""
        return logits

    def spans(self, text: Fields, spans: Spans) -> Spans:
        """Map token spans in the output of `before` back to spans in the original text."""
        return spans

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        self.base.prepare(self.before(samples), labels)
        self._follow()

    def logits(self, texts: Sequence[Fields]) -> Array:
        if self.traits.needs_samples:
            self.prepare(texts)
        return self._ordinary(self.base.logits, texts)

    def own_answer(self, text: Fields) -> Array:
        return self.after(self.base.own_answer(self.before([text])[0]))

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        return self._wrapped(self.base.scorer(precision, self.before(samples), prefer))

    def _wrapped(self, own: Scorer) -> Scorer:
        return replace(
            own,
            logits=partial(self._ordinary if own.ordinary else self._logits, own.logits),
            from_tokens=None,
            gradients=partial(self._gradients, own.gradients) if own.gradients else None,
            patched=lambda: (found := own.patched()) and partial(self._patched, found),
            prefetch=partial(self._prefetch, own.prefetch) if own.prefetch else None,
        )

    def _prefetch(self, start: Callable[[Sequence[Fields]], None], texts: Sequence[Fields]) -> None:
        start(self.before(texts))

    def gradients(self, texts: Sequence[Fields], objective: Objective) -> list[TokenValues]:
        return self._gradients(self.base.gradients, texts, objective)

    def embedded(self, texts: Sequence[Fields], scorer: Scorer | None = None) -> Embedded:
        return self._batch(texts, self.base.embedded(self.before(texts), scorer))

    def focus(self, texts: Sequence[Fields], layers: Sequence[int] | None = None) -> Focus:
        return self._batch(texts, self.base.focus(self.before(texts), layers))

    def weighted_attention(
        self, texts: Sequence[Fields], objective: Objective
    ) -> list[TokenValues]:
        return self._gradients(self.base.weighted_attention, texts, objective)

    def hidden_states(self, texts: Sequence[Fields]) -> list[TokenValues]:
        return self._placed(texts, self.base.hidden_states(self.before(texts)))

    def attention(self, texts: Sequence[Fields]) -> list[TokenValues]:
        return self._placed(texts, self.base.attention(self.before(texts)))

    def _follow(self) -> None:
        """Copy the base's attributes. A function's are known only after its trial call."""
        for name in _SHARED:
            setattr(self, name, getattr(self.base, name))
        self.abilities = self.base.abilities - {Ability.TRAINING}

    def _ordinary(self, logits: Logits, texts: Sequence[Fields]) -> Array:
        """Like `_logits`, for logits of the base model that may decide a verdict."""
        return self._logits(logits, texts)

    def _logits(self, logits: Logits, texts: Sequence[Fields]) -> Array:
        return self.after(logits(self.before(texts)))

    def _gradients(
        self, take: Gradients, texts: Sequence[Fields], objective: Objective
    ) -> list[TokenValues]:
        return self._placed(texts, take(self.before(texts), lambda x: objective(self.after(x))))

    def _patched(
        self,
        estimate: Patched,
        texts: Sequence[Fields],
        edited: Sequence[Sequence[Fields]],
        objective: Objective,
    ) -> list[Array]:
        given = self.before(texts), list(map(self.before, edited))
        return estimate(*given, lambda x: objective(self.after(x)))

    def _placed(self, texts: Sequence[Fields], found: list[TokenValues]) -> list[TokenValues]:
        pairs = zip(texts, found, strict=True)
        return [TokenValues(self.spans(text, spans), values) for text, (spans, values) in pairs]

    def _batch(self, texts: Sequence[Fields], found: Batch) -> Batch:
        spans = list(map(self.spans, texts, found.spans))
        return found._replace(spans=spans, logits=lambda x: self.after(found.logits(x)))


_METHODS = {  # an ability needs at least one of its methods
    Ability.LABELS: ("logits",),
    Ability.GRADIENTS: ("gradients", "embedded"),
    Ability.HIDDEN_STATES: ("hidden_states",),
    Ability.ATTENTION: ("attention", "focus"),
}


def is_custom(model: Model) -> bool:
    """Whether the model builds on `Model` alone, and on none of robustkit's adapters."""
    ours = [kind for kind in type(model).__mro__ if kind.__module__.startswith("robustkit.")]
    return ours == [Model]


class CustomModel(ModelWrapper):
    """A user's own subclass of `Model`, with checks on what it declares and on what it returns.

    `name` and `labels`, if given, replace the model's own name and class names.
    """

    def __init__(self, base: Model, name: str | None, labels: Sequence[str]) -> None:
        self.given_name, self.given_labels = name, labels
        super().__init__(base)

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        super().prepare(samples, labels)
        if not self.abilities:
            raise InputError(f"{self.name} must set `abilities`, such as {{Ability.SCORES}}.")
        if Ability.LABELS in self.abilities and len(self.classes) < 2:
            raise InputError(f"{self.name} must set `classes` to the names of at least two.")
        for ability, methods in _METHODS.items():
            if ability in self.abilities and not any(map(self._overrides, methods)):
                raise InputError(f"{self.name} offers {ability}, so must override `{methods[0]}`.")
        if Ability.LABELS in self.abilities:
            self._try_logits(samples)

    def own_answer(self, text: Fields) -> Array:
        count_sent(1)
        return np.asarray(self._checked([self.base.own_answer(text)], 1)[0])

    def focus(self, texts: Sequence[Fields], layers: Sequence[int] | None = None) -> Focus:
        if layers is not None and "layers" not in inspect.signature(self.base.focus).parameters:
            raise self._refusal({Ability.ATTENTION}, "Imposing attention in an earlier layer")
        return self.base.focus(texts) if layers is None else self.base.focus(texts, layers)

    def fingerprint(self) -> str | None:
        if not isinstance(found := self.base.fingerprint(), str | None):
            raise InputError(f"The fingerprint of {self.name} must be a string or None.")
        return found

    def _overrides(self, method: str) -> bool:
        return getattr(getattr(self.base, method), "__func__", None) is not vars(Model)[method]

    def _try_logits(self, samples: Sequence[Fields]) -> None:
        count_sent(len(samples))
        try:
            returned = call_user_code(self.base.logits, samples)
        except Exception:  # the trial before the run reports a model that fails
            return
        try:
            logits = self._checked(returned, len(samples))
        except RobustkitError as error:
            raise InputError(str(error)) from None
        is_distribution = (logits > 0).all() and np.allclose(logits.sum(axis=1), 1)
        if is_distribution and Ability.SCORES in self.abilities:
            raise InputError(
                f"The logits of {self.name} are probabilities. Return their logarithms."
            )

    def _follow(self) -> None:
        super()._follow()
        self.name = self.given_name or self.base.name
        own = tuple(map(str, self.base.classes))
        self.classes = name_classes(own or self.given_labels, self.given_labels, self.name)
        if Ability.SCORES in self.abilities:
            self.abilities |= {Ability.LABELS}

    def _logits(self, logits: Logits, texts: Sequence[Fields]) -> Array:
        count_sent(len(texts))
        return self._checked(logits(texts), len(texts))

    def _checked(self, returned: Any, texts: int) -> Array:
        logits, shape = as_array(returned), (texts, len(self.classes))
        if logits.shape != shape or logits.dtype.kind not in "fiub":
            raise RobustkitError(
                f"The logits of {self.name} must be numbers [text, class], here {list(shape)} for "
                f"{listing(self.classes)}, but their shape is {list(logits.shape)}."
            )
        if np.isnan(logits).any() or np.isposinf(logits).any():
            raise RobustkitError(f"{self.name} returned NaN or an infinite logit.")
        return logits.astype(np.float64)
