"""From whatever the user calls a model to a `Model`."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from robustkit.core.errors import InputError
from robustkit.lexicon.normalizing import normalize
from robustkit.models import estimators
from robustkit.models.base import Model, name_classes
from robustkit.models.cleaning import Cleaned
from robustkit.models.function import FunctionModel
from robustkit.models.prompts import LABEL, read_prompt
from robustkit.models.references import import_reference, split_reference
from robustkit.models.smoothing.model import Smoothed
from robustkit.models.thresholds import Thresholded
from robustkit.models.zero_shot import HYPOTHESIS, ZeroShot, entailment_of

_STOCK_WRAPPERS = ("transformers.", "textattack.")


@dataclass(frozen=True)
class _Options:
    labels: Sequence[str]
    max_length: int | None
    device: str | None
    trust_remote_code: bool
    template: str | None


def load_model(
    source: Any,
    *,
    labels: Sequence[str] = (),
    max_length: int | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    prompt: str | None = None,
    preprocess: str | Callable[[str], str] | None = None,
    threshold: Mapping[str, float] | None = None,
    positive: Sequence[str] = (),
    single_texts: bool = False,
    outputs: str | None = None,
    chat_template: bool = False,
) -> Model:
    """Adapt a hub name, a folder, `file.py:name`, a function, a `(model, tokenizer)` or
    `(encoder, head)` pair, a transformers or scikit-learn pipeline, a TextAttack wrapper, or a
    `Model`.

    The options are the command line's. Given `labels`, an NLI model that will meet
    `single_texts` is a zero-shot classifier.
    """
    if len({label.casefold() for label in labels}) != len(labels):
        raise InputError("--labels gives one name twice. Give each output its own.")
    clean = _cleaning(preprocess)
    template = read_prompt(prompt) if prompt else None
    options = _Options(labels, max_length, device, trust_remote_code, template)
    if template and LABEL in template:
        model: Model = ZeroShot(
            _load(source, replace(options, labels=(), template=None)), labels, template
        )
    else:
        model = _load(source, options, single_texts)
    if threshold or positive:
        model = Thresholded(model, threshold or {}, positive)
    return Cleaned(model, *clean) if clean else model


def _cleaning(given: Any) -> tuple[Callable[[str], str], str] | None:
    if given is None or callable(given):
        return given and (given, getattr(given, "__name__", type(given).__name__))
    if given.strip().lower() == "normalize":
        return normalize, "normalize"
    if split_reference(given) is None:
        raise InputError(f"--preprocess takes normalize or file.py:name, not {given!r}.")
    return import_reference(given), given


def _load(source: Any, options: _Options, single_texts: bool = False) -> Model:
    name = None
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if name.lower().endswith(estimators.PICKLES):
            source = estimators.unpickle(name, options.trust_remote_code)
        elif split_reference(name):
            source = import_reference(name)
        else:
            return _named(_load_checkpoint(name, options), options, single_texts)
    if pair := _network_and_tokenizer(source):
        zero_shot = getattr(source, "task", None) == "zero-shot-classification"
        return _named(_adapt_network(*pair, name, options), options, single_texts or zero_shot)
    for flag, given in (("--max-length", options.max_length), ("--prompt", options.template)):
        if given is not None:
            raise InputError(f"{flag} is for transformers models. Do that inside your own.")
    return _adapt_object(source, name, options.labels)


def _load_checkpoint(name: str, options: _Options) -> Model:
    from robustkit.models.checkpoints import load_classifier, load_language_model
    from robustkit.models.smoothing.files import load_noise

    load: Any = load_language_model if options.template else load_classifier
    model = load(
        name,
        max_length=options.max_length,
        device=options.device,
        trust_remote_code=options.trust_remote_code,
    )
    noise = load_noise(model.network.config, name)
    return Smoothed(model, noise) if noise else model


def _named(model: Any, options: _Options, single_texts: bool) -> Model:
    """`--labels` are a language model's answers, an NLI model's topics, or new names."""
    if options.template:
        from robustkit.models.prompted import Prompted

        return Prompted(model, options.labels, options.template)
    if options.labels and single_texts and entailment_of(model) is not None:
        return ZeroShot(model, options.labels, HYPOTHESIS)
    if model.several:
        model.several = name_classes(model.several, options.labels, model.name)
    elif model.classes:
        model.classes = name_classes(model.classes, options.labels, model.name)
    named: Model = model
    return named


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


def _adapt_network(network: Any, tokenizer: Any, name: str | None, options: _Options) -> Model:
    from robustkit.models.checkpoints import adapt
    from robustkit.models.networks import find_device

    if options.device is not None and (place := find_device(options.device)) != network.device:
        network = copy.deepcopy(network).to(place)  # the caller's own stays where it is
    if hasattr(network, "peft_type") and not network.active_peft_config.is_prompt_learning:
        network = network.get_base_model()  # whose layers hold the adapter
    headless = None
    if not any("ForSequenceClassification" in kind.__name__ for kind in type(network).__mro__):
        headless = "Load it with AutoModelForSequenceClassification, or wrap it in a function."
    name = name or f"<{type(network).__name__}>"
    if options.template and not network.can_generate():
        raise InputError(f"--prompt needs a language model that writes, and {name} is none.")
    return adapt(network, tokenizer, name, max_length=options.max_length, headless=headless)


def _adapt_object(source: Any, name: str | None, labels: Sequence[str]) -> Model:
    if isinstance(source, Model):
        if not labels and name is None:
            return source
        model = copy.copy(source)
        model.name = name or source.name
        model.classes = name_classes(source.classes or labels, labels, model.name)
        return model
    name = name or f"<{getattr(source, '__name__', type(source).__name__)}>"
    match source:
        case [encoder, head] if hasattr(encoder, "encode") and estimators.is_estimator(head):
            name = f"<{type(head).__name__}>" if name.startswith("<") else name
            return estimators.from_estimator(head, name, labels, encoder)
    if hasattr(source, "predict_proba") or (
        estimators.is_estimator(source) and not callable(source)
    ):
        return estimators.from_estimator(source, name, labels)
    if hasattr(source, "base_model"):
        raise InputError(f"{name} needs its tokenizer. Give the pair (model, tokenizer).")
    if not callable(source):
        raise InputError(
            f"Cannot use {name}, a {type(source).__name__}, as a model. Give a function from a "
            "list of texts to scores, a (model, tokenizer) pair or a pipeline."
        )
    return FunctionModel(source, name, labels)
