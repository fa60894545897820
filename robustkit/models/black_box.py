"""The base of adapters that can only call the user's object: a trial call, and safe batching."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import (
    InputError,
    RobustkitError,
    blaming_input,
    call_user_code,
    describe,
)
from robustkit.models.base import (
    ROUNDING,
    Ability,
    Model,
    Precision,
    Scorer,
    Traits,
    settle_close_calls,
)
from robustkit.models.logits import Array, distance, softmax, undecided_scores
from robustkit.text.words import Fields

T = TypeVar("T", bound=NDArray[Any])


_TRIED_ALONE = 8  # texts
# In logits; if batching changes a gap by more, texts are scored one at a time.
_HALF_PRECISION = 0.125


class BadOutput(RobustkitError):
    """The model returned something that is not one answer for each text."""


class MultiLabel(InputError):
    """The trial call has shown labels that fire independently, which only a detector can read."""


class BlackBox(Model):
    """A model that can only be called.

    A subclass learns the format of its object's output in `_learn`, and converts the output for a
    batch to logits in `_batch`.
    """

    abilities = frozenset({Ability.LABELS, Ability.SCORES})
    missing_ability_hint = "Give a transformers checkpoint, or a (model, tokenizer) pair."
    traits = Traits(needs_samples=True)
    note = "The fast path is for checkpoints alone."

    _answered: Sequence[Fields] = ()
    _one_at_a_time = False
    _decides = False
    """Whether the object's own label is the prediction, so that its scores only guide a search."""
    _not_a_classifier = _not_a_detector = ""
    """Why the trial call's output cannot be read in that way, if it cannot."""

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        if not self._answered:
            try:
                self._answered, logits = self._learn(list(dict.fromkeys(samples)), labels)
            except BadOutput as error:
                raise InputError(str(error)) from None
            if len(self._answered) > 1:
                self._choose_batching(logits)
            self.traits = replace(self.traits, needs_samples=False)
        if self._not_a_classifier and not self.traits.needs_samples:
            raise MultiLabel(self._not_a_classifier)

    def as_detector(self) -> Model:
        if self._not_a_detector:
            raise InputError(self._not_a_detector)
        return self._changed(_not_a_classifier="") if self._not_a_classifier else self

    def without_rule(self) -> Model:
        """The model whose scores decide, for a threshold that replaces the object's own rule."""
        return self._changed(_decides=False) if self._decides else self

    def _changed(self, **attributes: object) -> Model:
        model = copy.copy(self)
        vars(model).update(attributes)
        return model

    def scores(self, logits: Array) -> Array:
        is_shifted = self._decides and Ability.SCORES in self.abilities
        return undecided_scores(logits) if is_shifted else softmax(logits)

    def logits(self, texts: Sequence[Fields]) -> Array:
        self.prepare(texts)
        if self._one_at_a_time:
            return np.stack([self.own_answer(text) for text in texts])
        found = self._batch(texts)
        return settle_close_calls(found, texts, self) if self.traits.tolerance > ROUNDING else found

    def own_answer(self, text: Fields) -> Array:
        return np.asarray(self._batch([text])[0])

    def determinism_check(self, samples: Sequence[Fields]) -> tuple[Sequence[Fields], int]:
        return super().determinism_check(self._answered)

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        return Scorer(self.traits.precision, self.logits, self.note, ordinary=True)

    def _learn(self, texts: list[Fields], labels: Sequence[str]) -> tuple[list[Fields], Array]:
        """Set the classes and abilities. Returns the texts that were answered, and their logits."""
        raise NotImplementedError

    def _batch(self, texts: Sequence[Fields]) -> Array:
        raise NotImplementedError

    def _trial(
        self, call: Callable[[Sequence[Fields]], T], texts: list[Fields]
    ) -> tuple[list[Fields], T]:
        """Return the texts on which `call` succeeds, and its outputs for them.

        One bad row must not stop a run.
        """
        for _ in range(2):  # a failure may be temporary
            try:
                return texts, call_user_code(call, texts)
            except Exception as error:
                failure = error
        answers = {}
        for text in texts if len(texts) > 1 else ():
            try:
                answers[text] = call_user_code(call, [text])
            except Exception:
                continue
        if len({answer.shape for answer in answers.values()}) != 1 or len(answers) == len(texts):
            kind = "pairs of texts" if len(texts[0]) > 1 else "texts"
            raise InputError(
                f"A trial call of {self.name} on {len(texts)} {kind} failed. {describe(failure)}"
            ) from failure
        return list(answers), np.concatenate(list(answers.values()))  # type: ignore[return-value]

    def _choose_batching(self, logits: Array) -> None:
        """Keep batching only if each text gets the same scores in a batch as it gets alone."""
        texts = self._answered[:_TRIED_ALONE]
        with blaming_input(f"A trial call of {self.name} on one text failed."):
            alone = np.stack(answers_alone(self, texts))
            moved = distance(logits[: len(texts)], alone)
            if moved <= ROUNDING or distance(logits, self._batch(self._answered)) > moved / 4:
                return  # no difference, or the model is stochastic, which repeated sampling handles
        if moved > _HALF_PRECISION:
            self._one_at_a_time = True
            self.note = "Its scores depend on the batch, so it was called on one text at a time."
        else:
            self.traits = replace(self.traits, tolerance=2 * moved)


def as_inputs(texts: Sequence[Fields]) -> list[str | Fields]:
    """Convert texts to what the user's object takes: strings, or pairs of strings."""
    return [text[0] if len(text) == 1 else text for text in texts]


def as_array(returned: Any) -> NDArray[Any]:
    """Convert a list, tensor, data frame or sparse matrix. Ragged input gives an object array."""
    if hasattr(returned, "detach"):
        returned = returned.detach().cpu()
        returned = returned.double() if returned.is_floating_point() else returned
    returned = returned.toarray() if hasattr(returned, "toarray") else returned
    try:
        return np.array(returned.tolist() if hasattr(returned, "tolist") else returned)
    except (ValueError, TypeError, RuntimeError):
        return np.array(None)


def answers_alone(model: Model, texts: Sequence[Fields]) -> list[Array]:
    """The model's own answer to each text alone. A server gets those requests side by side."""
    if one_per_request := model.traits.one_per_request:
        with one_per_request():
            return list(model.logits(texts))
    return [call_user_code(model.own_answer, text) for text in texts]
