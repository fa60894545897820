"""The adapter for a Python function from texts to probabilities, logits or labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import call_user_code, listing
from robustkit.core.metering import count_sent
from robustkit.core.redaction import quoted, shown
from robustkit.models.base import Ability, name_classes
from robustkit.models.black_box import BadOutput, BlackBox, as_array, as_inputs
from robustkit.models.logits import Array, logit, safe_log
from robustkit.text.names import fold, in_order, truth, whole
from robustkit.text.words import Fields

_SUM_TOLERANCE = 0.02  # half-precision or rounded probabilities do not sum to exactly 1


class FunctionModel(BlackBox):
    """Calls `function` with a list of strings, or of pairs.

    `outputs` says what the function returns, as `--outputs` does. Without it, the kind of output is
    inferred from a trial call, and ambiguous output is refused.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        labels: Sequence[str] = (),
        outputs: str | None = None,
    ) -> None:
        self.name, self.classes = name, tuple(labels)
        self._function = function
        self._outputs, self._declared = outputs, outputs is not None
        self._columns: Sequence[str] = ()
        """The names of the scores, if the function returns dicts or a data frame."""

    def _learn(self, texts: list[Fields], labels: Sequence[str]) -> tuple[list[Fields], Array]:
        answered, output = self._trial(self._call, texts)
        self._learn_outputs(output, labels)
        return answered, self._read(output)

    def _learn_outputs(self, output: NDArray[Any], labels: Sequence[str]) -> None:
        self._outputs = self._outputs or self._infer_outputs(output)
        if self._outputs == "labels":
            self.abilities = frozenset({Ability.LABELS})
            self.missing_ability_hint = "It returns labels: return probabilities or logits instead."
            answers = self._answers(output)
            self.classes = self.classes or infer_classes(answers, labels, self.name)
            self._meanings = meanings(self.classes, answers)
        else:
            count = self._count_classes(self._scores(output))
            own = self._columns or [str(n) for n in range(count)]
            self.classes = name_classes(own, self.classes, self.name)
        if self._outputs == "multilabel":
            other = "" if self._declared else " If they are logits, give --outputs logits."
            self._not_a_classifier = (
                f"{self.name} returns a probability for each label, and they do not add up to 1. "
                f"Name the labels that must fire with --positive.{other}"
            )
            self.multilabel_classes = self.classes

    def _infer_outputs(self, output: NDArray[Any]) -> str:
        if output.ndim == 1 and output.dtype.kind in "biuU":
            return "labels"
        scores = self._scores(output)
        bounded, exact = (scores >= 0) & (scores <= 1), (scores == 0) | (scores == 1)
        if output.ndim == 1 and not bounded.all() and (scores == scores.round()).all():
            raise BadOutput(self._unclear("whole numbers", output, "labels", "logits"))
        if not bounded.all():
            self._refuse_other_scales(scores)
            return "logits"
        if not _are_probabilities(scores).all():
            if exact.any():
                raise BadOutput(self._unclear("exact 0s or 1s", output, "multilabel", "logits"))
            return "multilabel"
        if exact.all() and scores.shape[1] > 1:
            self._not_a_detector = self._unclear(
                "only 0s and 1s", output, "multilabel", "probabilities"
            )
        return "probabilities"

    def _refuse_other_scales(self, scores: Array) -> None:
        """Refuse percentages or star ratings.

        They would be mistaken for logits, which would change the meaning of a threshold.
        """
        if (scores < 0).any():
            return
        problem = (
            f"{self.name} returns scores up to {scores.max():.4g} and none below 0, which can be "
            "read in two ways. If they are on a scale such as 0 to 100, return them from 0 to 1. "
            "If they are logits, give --outputs logits."
        )
        if scores.shape[1] == 1 or np.allclose(scores.sum(axis=1), 100, rtol=_SUM_TOLERANCE):
            raise BadOutput(problem)
        if np.ptp(scores, axis=0).all():
            self._not_a_detector = problem

    def _unclear(self, what: str, output: NDArray[Any], *readings: str) -> str:
        return (
            f"{self.name} returns {what}, such as {quoted(output[:3].tolist())}, which can be read "
            f"in two ways. Say which with {' or '.join(f'--outputs {each}' for each in readings)}."
        )

    def _batch(self, texts: Sequence[Fields]) -> Array:
        return self._read(self._call(texts))

    def _call(self, texts: Sequence[Fields]) -> NDArray[Any]:
        count_sent(len(texts))
        return self._as_array(call_user_code(self._function, as_inputs(texts)), len(texts))

    def _as_array(self, returned: Any, texts: int) -> NDArray[Any]:
        """Return scores [text] or [text, column], or labels [text]."""
        output = as_array(self._by_name(returned))
        kinds = "biufU" if output.ndim == 1 else "biuf" if output.ndim == 2 else ""
        if output.shape[:1] == (texts,) and output.size and output.dtype.kind in kinds:
            if output.dtype.kind == "f" and not np.isfinite(output).all():
                row = next(row for row in output if not np.isfinite(row).all())
                raise BadOutput(f"{self.name} returned NaN or an infinite score: {row}.")
            return output
        got = f"shape {output.shape}" if output.dtype.kind != "O" else quoted(returned, 100)
        raise BadOutput(
            f"{self.name} returned {got} for {texts} texts. Expected scores of shape "
            f"({texts}, classes), or {texts} labels."
        )

    def _by_name(self, returned: Any) -> Any:
        """Put scores that come with class names into class order, matching by name only."""
        is_frame = hasattr(returned, "iloc") and returned.ndim == 2
        rows = returned.to_dict("records") if is_frame else returned
        if not (isinstance(rows, list | tuple) and rows):
            return returned
        first = rows[0][0] if isinstance(rows[0], list) and rows[0] else rows[0]
        if isinstance(first, Mapping) and {"label", "score"} <= first.keys():
            raise BadOutput(
                f"{self.name} returned {quoted(first)}, as a transformers pipeline does. Give the "
                "pipeline itself as the model, or return a dict of each class's score."
            )
        if not all(isinstance(row, Mapping) and len(row) > 1 for row in rows):
            return returned
        named = [{fold(str(key)): score for key, score in row.items()} for row in rows]
        if not self._columns:
            given = named[0].keys() == set(map(fold, self.classes))
            own = list(map(str, rows[0]))  # a dict may list its keys by score, a frame does not
            self._columns = self.classes if given else own if is_frame else in_order(own)
        keys = list(map(fold, self._columns))
        if odd := next((row for row in named if row.keys() != set(keys)), None):
            raise BadOutput(
                f"{self.name} returned scores for {shown(listing(odd))}, and before for "
                f"{listing(self._columns)}. Return a score for every class."
            )
        return [[row[key] for key in keys] for row in named]

    def _read(self, output: NDArray[Any]) -> Array:
        if self._outputs == "labels":
            return self._from_labels(output)
        scores = self._scores(output)
        if self._count_classes(scores) != len(self.classes):
            raise BadOutput(
                f"{self.name} returned shape {output.shape}. Expected scores of shape "
                f"({len(output)}, {len(self.classes)}), as in its first call."
            )
        if self._outputs == "logits":
            return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores
        bounded = np.asarray(((scores >= 0) & (scores <= 1)).all(axis=1))
        fits = bounded if self.multilabel_classes else _are_probabilities(scores)
        # Logits such as [0, 1] can look like probabilities in the trial call. A later row with
        # values outside 0 to 1 reveals them.
        logits = ~bounded & (
            not (self._declared or self.multilabel_classes) and scores.shape[1] > 1
        )
        if not (fits | logits).all():
            raise BadOutput(
                f"{self.name} returned {scores[~(fits | logits)][0].tolist()}, which are no "
                "probabilities. Say what it returns with --outputs."
            )
        if self.multilabel_classes:
            return np.asarray(logit(scores))
        scores = np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores
        return np.where(logits[:, None], scores, safe_log(scores))

    def _count_classes(self, scores: Array) -> int:
        return int(scores.shape[1] if self._outputs == "multilabel" else max(scores.shape[1], 2))

    def _scores(self, output: NDArray[Any]) -> Array:
        if output.dtype.kind == "U":
            raise BadOutput(f"{self.name} returned {quoted(output[0])} where scores were expected.")
        return output.astype(np.float64).reshape(len(output), -1)

    def _answers(self, output: NDArray[Any]) -> list[str]:
        if output.size != len(output):
            raise BadOutput(
                f"{self.name} returned shape {output.shape}, and not one label for each text. For "
                "a 0 or 1 for each label, give --outputs multilabel."
            )
        labels = output.ravel().tolist()
        return [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in labels]

    def _from_labels(self, output: NDArray[Any]) -> Array:
        answers = [label.casefold() for label in self._answers(output)]
        if unknown := sorted(set(answers) - set(self._meanings)):
            raise BadOutput(
                f"{self.name} returned {shown(listing(unknown, 3))}, but its known labels are "
                f"{listing(self.classes)}. Name them all with --labels A,B."
            )
        return np.eye(len(self.classes))[[self._meanings[answer] for answer in answers]]


def _are_probabilities(output: NDArray[Any]) -> NDArray[np.bool_]:
    bounded = ((output >= 0) & (output <= 1)).all(axis=1)
    sums_to_one = output.shape[1] == 1 or np.abs(output.sum(axis=1) - 1) <= _SUM_TOLERANCE
    return np.asarray(bounded & sums_to_one)


def infer_classes(answers: Sequence[str], labels: Sequence[str], model: str) -> tuple[str, ...]:
    """Infer the classes from the trial call's `answers` and the data's `labels`.

    This is used when `--labels` is not given.
    """
    if all(truth(answer) is not None for answer in answers):
        return "False", "True"
    numbers = {whole(answer) for answer in answers}
    if None not in numbers:
        return _numbered({number for number in numbers if number is not None}, labels, model)
    named = [label for label in labels if any(map(str.isalpha, label))]
    if len({*map(fold, named)}) > 1 and {*map(fold, named)}.isdisjoint(map(fold, answers)):
        if any(truth(label) is None for label in named):
            raise BadOutput(
                f"{model} returned {_some(answers)}, and the data's labels are "
                f"{listing(named, 3)}. Return the labels as the data writes them."
            )
        raise BadOutput(
            f"{model} returned {_some(answers)}, and the data's labels are False "
            "and True. Give --labels A,B, with the answer that means False first."
        )
    first = (label for label in reversed([*answers, *named]) if any(map(str.isalpha, label)))
    return tuple(sorted({label.casefold(): label for label in first}.values()))


def _numbered(answers: set[int], labels: Sequence[str], model: str) -> tuple[str, ...]:
    written = {number for label in labels if (number := whole(label)) is not None}
    if min(answers) < 0:
        scale = answers | (written if min(written, default=0) < 0 else set())
        return tuple(map(str, sorted(scale if len(scale) > 1 else scale | {1})))
    if _count_from_one(labels) and max(answers) < len(labels):
        names = ",".join(sorted(labels, key=int))
        raise BadOutput(
            f"The data's classes are 1 to {len(labels)}, and {model} returned "
            f"{listing(map(str, sorted(answers)))}. If the data has a class 0 too, give "
            f"--labels 0,{names}. If not, give --labels {names}."
        )
    return tuple(map(str, range(max(*answers, *written, 1) + 1)))


def meanings(classes: Sequence[str], answers: Sequence[str]) -> dict[str, int]:
    """Map each lower-case label that the function may return to a class index.

    If the classes are named by numbers, such as -1, 0 and 1, a returned number is a name and not an
    index. The exception is a function that returns 0 although the classes count from 1. If there
    are two classes, `False` and `True` mean the first and the second. So do -1 and 1, if those are
    the trial call's `answers`.
    """
    by_name = {name.casefold(): index for index, name in enumerate(classes)}
    by_index = {str(index): index for index in range(len(classes))}
    two = len(classes) == 2
    if two and "-1" not in classes and "-1" in answers and set(answers) <= {"-1", "1"}:
        return {"-1": 0, "1": 1}
    truths = {"false": 0, "true": 1} if two else {}
    if any(whole(name) is None for name in classes):
        return truths | by_index | by_name
    return by_index if _count_from_one(classes) and "0" in answers else truths | by_name


def _count_from_one(names: Sequence[str]) -> bool:
    return len(names) > 1 and set(names) == {str(n) for n in range(1, len(names) + 1)}


def _some(answers: Iterable[str]) -> str:
    return shown(listing(sorted(set(answers)), 3))
