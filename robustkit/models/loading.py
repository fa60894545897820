"""From whatever the user calls a model to a `Model`."""

import copy
import importlib.util
import os
import sys
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, describe, unknown
from robustkit.core.hashing import fingerprint
from robustkit.models.base import Model, name_classes
from robustkit.models.function import FunctionModel
from robustkit.models.smoothing.model import Smoothed

_STOCK_WRAPPERS = ("transformers.", "textattack.")


def load_model(
    source: Any,
    *,
    labels: Sequence[str] = (),
    max_length: int | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
) -> Model:
    """Adapt a hub name, a folder, `file.py:name`, a function, a `(model, tokenizer)` pair, a
    transformers or scikit-learn pipeline, a TextAttack wrapper, or a `Model`.

    `labels` names the outputs, in order.
    """
    if len({label.casefold() for label in labels}) != len(labels):
        raise InputError("--labels gives one name twice. Give each output its own.")
    name = None
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if split_reference(name) is None:
            from robustkit.models.checkpoints import load_classifier
            from robustkit.models.smoothing.files import load_noise

            model = load_classifier(
                name,
                labels=labels,
                max_length=max_length,
                device=device,
                trust_remote_code=trust_remote_code,
            )
            noise = load_noise(model.network.config, name)
            return Smoothed(model, noise) if noise else model
        source = import_reference(name)
    if pair := _network_and_tokenizer(source):
        return _adapt_network(*pair, name, labels, max_length, device)
    if max_length is not None:
        raise InputError("--max-length is for transformers models. Truncate inside your own.")
    return _adapt_object(source, name, labels)


def split_reference(name: str) -> tuple[Path, str] | None:
    """The file and the attribute of `file.py:name`, or None for another kind of name."""
    if name.endswith(".py"):
        raise InputError(f"Name the function in {name}, as in {name}:predict.")
    file, _, attribute = name.rpartition(":")
    return (Path(file).expanduser(), attribute) if file.endswith(".py") else None


def absolute_name(name: str) -> str:
    """A model's name in a form that works from any directory."""
    if reference := split_reference(name):
        return f"{reference[0].resolve()}:{reference[1]}"
    path = Path(name).expanduser()
    return str(path.resolve()) if path.is_dir() else name


def import_reference(reference: str) -> Any:
    """Run the file of `file.py:name`, which may import its neighbours, and return `name`."""
    parts = split_reference(reference)
    assert parts is not None
    path, attribute = parts[0].resolve(), parts[1]
    if not path.is_file():
        raise InputError(f"There is no file {parts[0]}. Check the path.")
    spec = importlib.util.spec_from_file_location(f"_user_{fingerprint(str(path))}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {parts[0]} failed. {describe(error)}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [name for name in vars(module) if not name.startswith("_")]
        raise unknown(f"name in {parts[0]}:", attribute, public) from None


def _network_and_tokenizer(source: Any) -> tuple[Any, Any] | None:
    """A wrapper with a call of its own may clean its texts, so only stock ones are looked into."""
    if callable(source) and not _home(source).startswith(_STOCK_WRAPPERS):
        return None
    if not isinstance(source, tuple | list):
        source = (getattr(source, "model", None), getattr(source, "tokenizer", None))
    match source:
        case [network, tokenizer] if hasattr(network, "base_model") and callable(tokenizer):
            return network, tokenizer
    return None


def _home(function: Any) -> str:
    return str(getattr(type(function).__call__, "__module__", ""))


def _adapt_network(
    network: Any,
    tokenizer: Any,
    name: str | None,
    labels: Sequence[str],
    max_length: int | None,
    device: str | None,
) -> Model:
    from robustkit.models.checkpoints import adapt
    from robustkit.models.networks import find_device

    if device is not None and (place := find_device(device)) != network.device:
        network = copy.deepcopy(network).to(place)  # the caller's own stays where it is
    headless = None
    if not any("ForSequenceClassification" in kind.__name__ for kind in type(network).__mro__):
        headless = "Load it with AutoModelForSequenceClassification, or wrap it in a function."
    name = name or f"<{type(network).__name__}>"
    return adapt(network, tokenizer, name, labels=labels, max_length=max_length, headless=headless)


def _adapt_object(source: Any, name: str | None, labels: Sequence[str]) -> Model:
    if isinstance(source, Model):
        if not labels and name is None:
            return source
        model = copy.copy(source)
        model.name = name or source.name
        model.classes = name_classes(source.classes or labels, labels, model.name)
        return model
    name = name or f"<{getattr(source, '__name__', type(source).__name__)}>"
    if hasattr(source, "predict_proba"):
        classes = [str(label) for label in getattr(source, "classes_", labels)]
        return FunctionModel(source.predict_proba, name, name_classes(classes, labels, name))
    if hasattr(source, "base_model"):
        raise InputError(f"{name} needs its tokenizer. Give the pair (model, tokenizer).")
    if not callable(source):
        raise InputError(
            f"Cannot use {name}, a {type(source).__name__}, as a model. Give a function from a "
            "list of texts to scores, a (model, tokenizer) pair or a pipeline."
        )
    return FunctionModel(source, name, labels)
