"""A user's own subclass of `Model`, with checks on what it declares and on what it returns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robustkit.core.errors import InputError, RobustkitError, call_user_code, listing
from robustkit.core.metering import count_sent
from robustkit.models.base import Ability, Model, name_classes
from robustkit.models.black_box import as_array
from robustkit.models.logits import Array
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.text.words import Fields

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
    """`name` and `labels`, if given, replace the model's own name and class names."""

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

    def for_thresholds(self, replace_rule: bool) -> Model:
        model = self.base.for_thresholds(replace_rule)
        return (
            self if model is self.base else CustomModel(model, self.given_name, self.given_labels)
        )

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

    def _logits(
        self, logits: Callable[[Sequence[Fields]], Array], texts: Sequence[Fields]
    ) -> Array:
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
