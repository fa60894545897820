"""The adapter for a Python function from texts to probabilities, logits or labels."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import InputError, RobustkitError, call_user_code, describe, listing
from robustkit.models.base import Ability, Array, Model, name_classes
from robustkit.text import Fields
from robustkit.text.names import whole

_SUM_TOLERANCE = 0.02  # half-precision or rounded probabilities do not sum to exactly 1
SMALLEST_PROBABILITY = 1e-300  # stands in for 0, whose logarithm is not finite


class BadOutput(RobustkitError):
    """A function returned something that is not one answer for each text."""


class FunctionModel(Model):
    """Calls `function` with a list of strings, or of pairs. A trial call shows what it returns."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        labels: Sequence[str] = (),
        logits: bool = False,
    ) -> None:
        """With `logits`, numbers between 0 and 1 are not taken for probabilities."""
        self.name, self._gives_logits = name, logits
        self.classes = tuple(labels)
        self.abilities = frozenset({Ability.LABELS, Ability.SCORES})
        self.shortfall = "Give a transformers checkpoint, or a (model, tokenizer) pair."
        self._function = function
        self._convert: Callable[[NDArray[Any]], Array] | None = None
        self._answered: list[Fields] = []

    @property
    def is_known(self) -> bool:
        return self._convert is not None

    def each_label(self) -> Model:
        model = copy.copy(self)
        model._convert = model._from_each_probability
        return model

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        if self._convert is not None:
            return
        self._answered, output = self._trial(list(dict.fromkeys(samples)))
        if output.ndim == 1:
            self._convert = self._from_labels
            self.abilities = frozenset({Ability.LABELS})
            self.shortfall = "It returns labels: return probabilities or logits instead."
            self.classes = self.classes or _classes_among([*map(str, output.tolist()), *labels])
        else:
            width = output.shape[1]
            bounded = _are_probabilities(output).all() and not self._gives_logits
            self._convert = self._from_probabilities if bounded else self._from_logits
            numbers = [str(index) for index in range(max(width, 2))]
            self.classes = name_classes(numbers, self.classes, self.name)
            if not (bounded or self._gives_logits) and ((output > 0) & (output < 1)).all():
                self.several = self.classes
                self.shortfall += (
                    " Its probabilities do not add up to 1, so name --positive labels."
                )
        try:
            self._convert(output)
        except BadOutput as error:
            raise InputError(str(error)) from None

    def logits(self, texts: Sequence[Fields]) -> Array:
        self.prepare(texts)
        assert self._convert is not None
        return self._convert(self._call(texts))

    def redraws(self, samples: Sequence[Fields]) -> tuple[Sequence[Fields], int]:
        return super().redraws(self._answered)

    def _trial(self, texts: list[Fields]) -> tuple[list[Fields], NDArray[Any]]:
        """The texts that the function answers, and its answers. One bad row must not stop a run."""
        try:
            return texts, self._call(texts)
        except Exception as error:
            failure = error
        answers = {}
        for text in texts if len(texts) > 1 else ():
            try:
                answers[text] = self._call([text])
            except Exception:
                continue
        if len({answer.shape for answer in answers.values()}) != 1 or len(answers) == len(texts):
            raise InputError(
                f"A trial call of {self.name} on {len(texts)} texts failed. {describe(failure)}"
            ) from failure
        return list(answers), np.concatenate(list(answers.values()))

    def _call(self, texts: Sequence[Fields]) -> NDArray[Any]:
        """Scores [text, column] or labels [text]."""
        batch = [text[0] if len(text) == 1 else text for text in texts]
        returned = call_user_code(self._function, batch)
        if hasattr(returned, "detach"):
            returned = returned.detach().cpu()
            returned = returned.double() if returned.is_floating_point() else returned
        try:
            output = np.array(returned.tolist() if hasattr(returned, "tolist") else returned)
        except (ValueError, TypeError, RuntimeError):
            output = np.array(None)
        if output.shape[:1] == (len(texts),) and output.size:
            if output.ndim == 1 and output.dtype.kind in "biuU":
                return output
            if output.ndim <= 2 and output.dtype.kind in "biuf":
                if not np.isfinite(output).all():
                    row = next(row for row in output if not np.isfinite(row).all())
                    raise BadOutput(f"{self.name} returned NaN or an infinite score: {row}.")
                return output.astype(np.float64).reshape(len(texts), -1)
        got = f"shape {output.shape}" if output.dtype.kind != "O" else f"{returned!r:.100}"
        raise BadOutput(
            f"{self.name} returned {got} for {len(texts)} texts. Expected scores of shape "
            f"({len(texts)}, classes), or {len(texts)} labels."
        )

    def _from_logits(self, output: NDArray[Any]) -> Array:
        self._check_width(output)
        return np.hstack([np.zeros_like(output), output]) if output.shape[1] == 1 else output

    def _from_probabilities(self, output: NDArray[Any]) -> Array:
        self._check_width(output)
        bounded = _are_probabilities(output)
        if output.shape[1] == 1:
            if not bounded.all():
                raise BadOutput(
                    f"{self.name} returned probabilities at first and now {output[~bounded][0, 0]}."
                    " Return a column for each class."
                )
            output = np.hstack([1 - output, output])
        # Logits such as [0, 1] can pass for probabilities in the trial; later rows show it.
        return np.where(bounded[:, None], np.log(np.maximum(output, SMALLEST_PROBABILITY)), output)

    def _from_each_probability(self, output: NDArray[Any]) -> Array:
        self._check_width(output)
        if ((output < 0) | (output > 1)).any():
            raise BadOutput(f"{self.name} returned probabilities at first and now {output[0]}.")
        return np.asarray(
            np.log(
                np.maximum(output, SMALLEST_PROBABILITY)
                / np.maximum(1 - output, SMALLEST_PROBABILITY)
            )
        )

    def _check_width(self, output: NDArray[Any]) -> None:
        if output.ndim != 2 or max(output.shape[1], 2) != len(self.classes):
            raise BadOutput(
                f"{self.name} returned shape {output.shape}. Expected scores of shape "
                f"({len(output)}, {len(self.classes)}), as in its first call."
            )

    def _from_labels(self, output: NDArray[Any]) -> Array:
        # Where the classes are named by numbers, as -1, 0 and 1, a number is a name and no index.
        numbered = all(whole(name) is not None for name in self.classes)
        index = {} if numbered else {str(i): i for i in range(len(self.classes))}
        index |= {name.casefold(): i for i, name in enumerate(self.classes)}
        answers = [str(label).casefold() for label in output.tolist()]
        if strays := sorted(set(answers) - set(index)):
            raise BadOutput(
                f"{self.name} returned {listing(strays, 3)}, but its known labels are "
                f"{listing(self.classes)}. Name them all with --labels A,B."
            )
        return np.eye(len(self.classes))[[index[answer] for answer in answers]]


def _are_probabilities(output: NDArray[Any]) -> NDArray[np.bool_]:
    bounded = ((output >= 0) & (output <= 1)).all(axis=1)
    sums_to_one = output.shape[1] == 1 or np.abs(output.sum(axis=1) - 1) <= _SUM_TOLERANCE
    return np.asarray(bounded & sums_to_one)


def _classes_among(labels: list[str]) -> tuple[str, ...]:
    """The classes of a function that returns labels: those it gave, and those of the data."""
    if labels[0].isdecimal():
        most = max(int(label) for label in labels if label.isdecimal())
        return tuple(str(index) for index in range(max(most + 1, 2)))
    named = (label for label in reversed(labels) if any(map(str.isalpha, label)))
    return tuple(sorted({label.casefold(): label for label in named}.values()))
