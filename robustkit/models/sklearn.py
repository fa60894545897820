"""The adapter for scikit-learn-style estimators, alone or as the head of a sentence encoder."""

import pickle
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import InputError, blaming_input, call_user_code, listing
from robustkit.core.files import drafting
from robustkit.core.hashing import fingerprint
from robustkit.core.metering import count_sent
from robustkit.core.redaction import quoted
from robustkit.models.base import Ability, name_classes
from robustkit.models.black_box import BadOutput, BlackBox, as_array, as_inputs
from robustkit.models.function import FunctionModel
from robustkit.models.logits import Array, decided, decided_labels, logit, safe_log
from robustkit.models.options import REFITTED_FILE
from robustkit.text.names import match_label
from robustkit.text.words import Fields

PICKLES = (".joblib", ".pkl", ".pickle")

Encode = Callable[[list[Any]], Any]

_SCORING = ("predict_proba", "decision_function")
_QUICK_BATCH = 1024  # a call to a pipeline costs as much as a hundred short texts
_INNER = ("best_estimator_", "final_estimator_", "estimator_", "_final_estimator")


def is_estimator(source: Any) -> bool:
    return any(hasattr(source, method) for method in (*_SCORING, "predict"))


def from_estimator(
    head: Any,
    name: str,
    labels: Sequence[str],
    encode: Encode | None = None,
    outputs: str | None = None,
) -> BlackBox:
    """Adapt an estimator.

    An object that has only one prediction method is treated as a function. So is any estimator when
    `outputs` is given.
    """
    scoring = next((method for method in _SCORING if hasattr(head, method)), None)
    if hasattr(head, "predict") and (scoring or hasattr(head, "classes_")) and not outputs:
        return EstimatorModel(head, name, labels, scoring, encode)
    method = "predict" if hasattr(head, "predict") and outputs == "labels" else scoring or "predict"
    own = [str(label) for label in getattr(head, "classes_", ())]
    return FunctionModel(
        lambda texts: getattr(head, method)(encode(texts) if encode else texts),
        name,
        name_classes(own or labels, labels, name),
        outputs or ("logits" if method == "decision_function" else None),
    )


class EstimatorModel(BlackBox):
    """An estimator whose `predict` decides the class, whatever threshold or vote it applies.

    That includes any calibration. The estimator's scores only guide the search.
    """

    def __init__(
        self,
        head: Any,
        name: str,
        labels: Sequence[str],
        scoring: str | None,
        encode: Encode | None,
    ) -> None:
        self.name, self._given = name, labels
        self.pipeline, self._scoring, self._encode = head, scoring, encode
        self._decides = True
        self._values: list[Any] = []
        """What `predict` returns for each class. A multi-label estimator has a list per label."""
        own: Any = getattr(head, "classes_", ())
        if len(own) and not np.ndim(own[0]):  # name the classes before the trial call
            self.classes = name_classes(list(map(str, own)), labels, name)
        if scoring is None:
            self.abilities = frozenset({Ability.LABELS})
            self.missing_ability_hint = "It has neither predict_proba nor decision_function."
        if encode is None and type(head).__module__.startswith("sklearn."):
            self.traits = replace(self.traits, batch_size=_QUICK_BATCH)

    def own_answer(self, text: Fields) -> Array:
        return np.asarray(self._logits(self.pipeline, self._features([text]), 1)[0])

    @cached_property
    def is_refittable(self) -> bool:
        """Whether it can be fitted again on texts, and saved so that another program loads it."""
        if self._encode or self.multilabel_classes or not (self._scoring and self._values):
            return False
        try:
            from sklearn.base import clone

            saved = pickle.dumps(clone(self.pipeline))
        except Exception:
            return False
        return hasattr(self.pipeline, "fit") and not re.search(b"__main__|_user_[0-9a-f]", saved)

    def fitted_again(self, rows: Sequence[tuple[Any, int]]) -> Any:
        """A new pipeline with the same steps, fitted on these inputs and their classes."""
        from sklearn.base import clone

        labels = np.array([self._values[label] for _, label in rows])
        with blaming_input("The pipeline cannot be fitted again. Give --defense none to keep it."):
            return clone(self.pipeline).fit([text for text, _ in rows], labels)

    def with_pipeline(self, pipeline: Any) -> "EstimatorModel":
        """The same adapter around an estimator with the same classes."""
        return cast(EstimatorModel, self._changed(pipeline=pipeline))

    def setup_fingerprint(self) -> str:
        """Hash the hyperparameters, not the fitted weights, so each pipeline gets its folder."""
        parameters = self.pipeline.get_params() if hasattr(self.pipeline, "get_params") else {}
        plain = {k: v for k, v in parameters.items() if isinstance(v, bool | int | float | str)}
        steps = re.findall(r"\w+(?=\()", repr(self.pipeline))
        return fingerprint(plain, sorted(set(steps)))

    def _learn(self, texts: list[Fields], labels: Sequence[str]) -> tuple[list[Fields], Array]:
        answered, predicted = self._trial(self._predict, texts)
        own = getattr(self.pipeline, "classes_", getattr(self.pipeline, "labels", None))
        if predicted.dtype.kind == "f" and (predicted != predicted.round()).any() and own is None:
            self._decides = False  # its `predict` returns scores, as that of Keras does
        if self._decides and predicted.size > len(predicted):
            self._learn_labels(predicted, own)
        else:
            own = own[0] if own is not None and np.ndim(own[0]) else own  # one output of several
            self._values = [] if own is None else as_array(own).tolist()
            count = len(self._values) or max(
                self._raw(self.pipeline, self._features(answered)).shape[-1], 2
            )
            found = list(map(str, self._values or range(count)))
            self.classes = name_classes(found, self._given, self.name)
        return answered, self._batch(answered)

    def _learn_labels(self, predicted: NDArray[Any], own: Any) -> None:
        lists = (
            [as_array(each).tolist() for each in own if np.ndim(each)] if own is not None else []
        )
        if not {*predicted.ravel().tolist(), *(x for each in lists for x in each)} <= {0, 1}:
            raise InputError(
                f"{self.name} predicts several outputs that are not each 0 or 1. Give a function "
                "that returns one of them."
            )
        self._values = lists
        named = own is not None and not lists and len(own) == predicted.shape[1]
        found = list(map(str, own if named else range(predicted.shape[1])))
        self.classes = self.multilabel_classes = name_classes(found, self._given, self.name)
        self._not_a_classifier = (
            f"{self.name} is multi-label. Name the labels that must fire with --positive. It "
            f"has {listing(self.multilabel_classes)}, which --labels renames."
        )

    def _batch(self, texts: Sequence[Fields]) -> Array:
        """Score a batch.

        A plain `Pipeline` transforms the texts once for both labels and scores.
        """
        head, features = self.pipeline, self._features(texts)
        if (type(head).__module__, type(head).__name__) == ("sklearn.pipeline", "Pipeline"):
            *steps, head = (step for _, step in head.steps)
            for step in (step for step in steps if step not in (None, "passthrough")):
                features = call_user_code(step.transform, features)
        return self._logits(head, features, len(texts))

    def _features(self, texts: Sequence[Fields]) -> Any:
        count_sent(len(texts))
        return call_user_code(self._encode, as_inputs(texts)) if self._encode else as_inputs(texts)

    def _predict(self, texts: Sequence[Fields]) -> NDArray[Any]:
        return as_array(self.pipeline.predict(self._features(texts)))

    def _raw(self, head: Any, features: Any) -> Array:
        """Return the estimator's scores [text, column].

        If it gives an array for each label, each label's column is its probability of being 1.
        """
        found = call_user_code(getattr(head, self._scoring or ""), features)
        if isinstance(found, list) and np.ndim(found[0]) == 2:
            ones = (p @ (np.array(own) == 1) for p, own in zip(found, self._values, strict=False))
            found = np.column_stack(list(ones)) if self.multilabel_classes else found[0]
        scores = as_array(found).astype(np.float64)
        if not np.isfinite(scores).all() and self._scoring == "predict_proba":
            raise BadOutput(f"{self.name} returned NaN or an infinite score.")
        return np.asarray(np.nan_to_num(scores.reshape(len(scores), -1), posinf=1e6, neginf=-1e6))

    def _logits(self, head: Any, features: Any, count: int) -> Array:
        scores = np.zeros((count, len(self.classes)))
        if self._scoring:
            scores = self._as_logits(self._raw(head, features))
        if not self._decides:
            return scores
        predicted = as_array(call_user_code(head.predict, features))
        if self.multilabel_classes:
            fired = predicted == 1
            return decided_labels(scores, fired) if self._scoring else np.where(fired, 1.0, -1.0)
        indices = self._indices(predicted)
        return decided(scores, indices) if self._scoring else np.eye(len(self.classes))[indices]

    def _as_logits(self, raw: Array) -> Array:
        classes, is_probability = len(self.classes), self._scoring == "predict_proba"
        if self.multilabel_classes and raw.shape[1] == classes:
            return np.asarray(logit(raw) if is_probability else raw)
        if raw.shape[1] == 1 and classes == 2:
            raw = np.hstack([1 - raw if is_probability else 0 * raw, raw])
        pairs = list(combinations(range(classes), 2))
        may_be_pairs = not is_probability and raw.shape[1] == len(pairs)
        if may_be_pairs and (classes > 3 or _is_ovo(self.pipeline)):
            # One-vs-one: a pair's score counts for its first class and against its second.
            one_hot = np.eye(classes)
            votes: Array = np.array([one_hot[first] - one_hot[second] for first, second in pairs])
            return raw @ votes
        if raw.shape[1] != classes:
            raise BadOutput(
                f"The {self._scoring} of {self.name} has {raw.shape[1]} columns for {classes} "
                "classes."
            )
        return safe_log(raw) if is_probability else raw

    def _indices(self, predicted: NDArray[Any]) -> list[int]:
        own = {value: index for index, value in enumerate(self._values)}
        indices = []
        for label in predicted.ravel().tolist():
            index = own.get(label)
            if index is None and all(isinstance(value, str) for value in self._values):
                index = match_label(
                    str(int(label) if isinstance(label, bool) else label), self.classes
                )
            if index is None:
                raise BadOutput(
                    f"{self.name} predicted {quoted(label, 40)}, but its known classes are "
                    f"{listing(self.classes)}. Name its columns of scores with --labels A,B."
                )
            indices.append(index)
        return indices


def _is_ovo(head: Any) -> bool:
    """Whether the innermost estimator scores pairs of classes (one-vs-one).

    Three classes form three pairs, so the shape of the scores does not reveal this.
    """
    if inner := [getattr(head, name) for name in _INNER if hasattr(head, name)]:
        return _is_ovo(inner[0])
    return getattr(head, "decision_function_shape", None) == "ovo"


def save_pipeline(pipeline: Any, folder: Path) -> list[str]:
    """Write the file from which a folder is loaded as a model, and return its name."""
    import joblib

    with drafting(folder / REFITTED_FILE) as draft:
        joblib.dump(pipeline, draft)
    return [REFITTED_FILE]


def unpickle(name: str, trusted: bool) -> Any:
    """Load a pickled model, but only if the user has said that it is trusted."""
    if not trusted:
        raise InputError(
            f"{name} is a pickle, and loading one runs any code in it. If you made it, add "
            "--trust-remote-code."
        )
    import joblib

    with blaming_input(f"Cannot load {name}."):
        return joblib.load(Path(name).expanduser())
