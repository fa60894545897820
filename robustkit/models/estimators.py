"""Objects in scikit-learn's style, alone or as the head of a sentence encoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, describe
from robustkit.models.base import name_classes
from robustkit.models.function import FunctionModel

PICKLES = (".joblib", ".pkl", ".pickle")

_METHODS = ("predict_proba", "decision_function", "predict")
_QUICK_BATCH = 1024  # a call to a pipeline costs as much as a hundred short texts


def is_estimator(source: Any) -> bool:
    return any(hasattr(source, method) for method in _METHODS)


def from_estimator(
    head: Any, name: str, labels: Sequence[str], encoder: Any = None
) -> FunctionModel:
    """By the most telling method that it has."""
    method = next(method for method in _METHODS if hasattr(head, method))
    own = [str(label) for label in getattr(head, "classes_", ())]

    def answer(texts: list[Any]) -> Any:
        features = texts if encoder is None else encoder.encode(texts, show_progress_bar=False)
        found = getattr(head, method)(features)
        if method == "predict" and own:  # by place, since --labels may have renamed them
            return [model.classes[own.index(str(label))] for label in found]
        return found

    classes = name_classes(own or labels, labels, name)
    model = FunctionModel(answer, name, classes, logits=method == "decision_function")
    if encoder is None and type(head).__module__.startswith("sklearn."):
        model.batch_size = _QUICK_BATCH
    return model


def unpickle(name: str, trusted: bool) -> Any:
    if not trusted:
        raise InputError(
            f"{name} is a pickle, and loading one runs any code in it. If you made it, add "
            "--trust-remote-code."
        )
    import joblib

    try:
        return joblib.load(Path(name).expanduser())
    except Exception as error:  # whatever the classes in it raise
        raise InputError(f"Cannot load {name}. {describe(error):.300}") from error
