"""Picks the adapter for whatever the user gives as a model. `hf/checkpoints.py` loads weights."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError
from robustkit.models import sklearn
from robustkit.models.base import Model, name_classes
from robustkit.models.function import FunctionModel
from robustkit.models.hf import download
from robustkit.models.hf.zero_shot import ZeroShot, entailment_of
from robustkit.models.options import (
    REFITTED_FILE,
    LoadOptions,
    import_reference,
    is_url,
    load_with_adapter,
    read_prompt,
    refuse_unknown_adapter,
    split_adapter,
    split_reference,
)
from robustkit.models.wrappers.base import CustomModel, is_custom
from robustkit.models.wrappers.preprocess import Preprocessed, find_cleaner
from robustkit.models.wrappers.shielded import with_shield
from robustkit.models.wrappers.smoothed import Smoothed, load_noise
from robustkit.models.wrappers.threshold import check_windows, with_thresholds
from robustkit.text.languages import ENGLISH

_STOCK_WRAPPERS = ("transformers.", "textattack.")
_PIPELINES = ("TextClassificationPipeline", "ZeroShotClassificationPipeline")
_CHECKPOINT = object()
_SERVER_OPTIONS = ("api", "api_model", "api_key_env", "api_timeout", "concurrency")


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
    windows: bool = False,
    shield: str | os.PathLike[str] | None = None,
    language: str = ENGLISH,
    api: str | None = None,
    api_model: str | None = None,
    api_key_env: str | None = None,
    api_timeout: float | None = None,
    concurrency: int | None = None,
    batch_size: int | None = None,
) -> Model:
    """Load a model behind the one interface that attacks, probes and defenses share.

    Args:
        source: A hub name, a folder, a URL, `"file.py:name"`, a plugin's `"name:location"`, a
            function, a `(model, tokenizer)` or `(encoder, head)` pair, a transformers or
            scikit-learn pipeline, a TextAttack wrapper, or a `Model`.
        labels: Names for the model's outputs, in order.
        max_length: How many tokens of a text the model reads.
        device: A torch device. The default is the best one available.
        trust_remote_code: Run code that comes with the checkpoint.
        prompt: A language model's prompt or an NLI model's hypothesis, or a file that holds it.
        preprocess: A step in front of the model: `"repair"`, `"normalize"`, `"file.py:name"` or a
            function.
        threshold: For each label, the probability from which it fires. A key such as
            `"hate+offensive"` applies to the sum of those labels.
        positive: A detector's labels.
        single_texts: Whether the data has single texts and not pairs. With `labels`, this makes an
            NLI model a zero-shot classifier.
        outputs: What a function returns: `"logits"`, `"probabilities"`, `"multilabel"` or
            `"labels"`.
        chat_template: Put the prompt into the model's own chat template.
        windows: Score a long text in overlapping windows, and fire if any of them does.
        shield: A folder of `harden`, whose `shield.py` then stands in front of the detector.
        language: The texts' language. Outside English, `"repair"` mends only characters.
        api: A server's wire format, such as `"tei"`, or the path of a template.
        api_model: The server's name for the model.
        api_key_env: The environment variable that holds the server's key.
        api_timeout: The seconds that a request may take.
        concurrency: The requests that may be under way at once.
        batch_size: The most texts in a request to a server.

    Raises:
        InputError: If the model cannot be loaded, or an option does not suit it.
    """
    options = _options(locals())
    cleaner = find_cleaner(preprocess, language)
    model = with_thresholds(_load_any(source, options), threshold or {}, options)
    if shield:
        others = {"--threshold": threshold, "--windows": windows, "--preprocess": preprocess}
        return with_shield(model, os.fspath(shield), others)
    return Preprocessed(model, cleaner) if cleaner else model


def load_base(source: Any, **given: Any) -> Model:
    """Load the model that `load_model`, with the same arguments, puts behind its wrappers."""
    return _load_any(source, _options(given))


def _options(given: Mapping[str, Any]) -> LoadOptions:
    known = {k: v for k, v in given.items() if k in LoadOptions.__annotations__}
    # As with the verbs, one string holds names with commas between them.
    for key in ("labels", "positive"):
        if isinstance(known.get(key), str):
            known[key] = known[key].split(",")
    options = LoadOptions(**known)
    if len({label.casefold() for label in options.labels}) != len(options.labels):
        raise InputError("--labels gives one name twice. Give each output its own.")
    options = replace(options, prompt=read_prompt(options.prompt) if options.prompt else None)
    check_windows(options)
    if options.chat_template and (not options.prompt or options.hypothesis):
        raise InputError("--chat-template needs a --prompt with {text}.")
    return options


def _load_any(source: Any, options: LoadOptions) -> Model:
    if is_url(source):
        from robustkit.models.served.model import load_served

        return load_served(source.strip(), options)
    if misplaced := [name for name in _SERVER_OPTIONS if getattr(options, name) is not None]:
        raise InputError(
            f"--{misplaced[0].replace('_', '-')} is for a served model. Give its URL as MODEL, "
            "with http:// or https://."
        )
    name, source = _resolve(source, options)
    if _is_classifying_pipeline(source):
        model: Model = _adapt_pipeline(source, name, options)
    elif options.hypothesis:
        nli = _load(source, name, replace(options, labels=(), prompt=None))
        model = ZeroShot(nli, options.labels, options.hypothesis)
    else:
        model = _load(source, name, options)
    if options.outputs and not isinstance(model, FunctionModel):
        raise InputError(f"--outputs is for functions, and {model.name} is not one. Leave it out.")
    return model


def _resolve(source: Any, options: LoadOptions) -> tuple[str | None, Any]:
    """The name that was given, if any, and the object behind it. A checkpoint stays a name."""
    if not isinstance(source, str | os.PathLike):
        return None, source
    name = os.fspath(source)
    trusted = options.trust_remote_code
    if adapter := split_adapter(name):
        return name, load_with_adapter(*adapter, device=options.device, trust_remote_code=trusted)
    refuse_unknown_adapter(name)
    if name.lower().endswith(sklearn.PICKLES):
        return name, sklearn.unpickle(name, trusted)
    folder = Path(name).expanduser()
    if name and (folder / REFITTED_FILE).is_file() and not (folder / "config.json").exists():
        return name, sklearn.unpickle(str(folder / REFITTED_FILE), trusted)
    return name, import_reference(name) if split_reference(name) else _CHECKPOINT


def _load(source: Any, name: str | None, options: LoadOptions) -> Model:
    if source is _CHECKPOINT and name is not None:
        return _load_checkpoint(name, options)
    if pair := _network_and_tokenizer(source):
        return _named(_adapt_network(*pair, name, options), options)
    _refuse_network_options(options)
    return _adapt_object(source, name, options)


def _refuse_network_options(options: LoadOptions) -> None:
    length = None if options.windows else options.max_length  # which is then a window's words
    for flag, given in (("--max-length", length), ("--prompt", options.prompt)):
        if given is not None:
            raise InputError(f"{flag} is for transformers models. Do that inside your function.")


def _load_checkpoint(name: str, options: LoadOptions) -> Model:
    folder = download.fetch(name)

    from robustkit.models.hf.checkpoints import load_setfit, load_transformer

    if (folder / download.SETFIT_HEAD).exists():
        _refuse_network_options(options)
        return load_setfit(name, folder, options)
    model = load_transformer(name, options, folder)
    noise = load_noise(model.network.config, name, folder)
    return _named(Smoothed(model, noise) if noise else model, options)


def _is_classifying_pipeline(source: Any) -> bool:
    return not {kind.__name__ for kind in type(source).__mro__}.isdisjoint(_PIPELINES)


def _adapt_pipeline(source: Any, name: str | None, options: LoadOptions) -> Model:
    from robustkit.models.hf import pipelines

    if pipelines.is_stock(source):
        own = pipelines.network_options(source)
        plain = replace(options, prompt=None) if options.hypothesis else options
        model = _adapt_network(source.model, source.tokenizer, name, plain, **own)
        if pipelines.is_zero_shot(source):
            return pipelines.zero_shot(source, model, options)
        if model.traits.pads_right or not pipelines.pads_a_lone_text(source):
            pipelines.attach(source, model)
            if options.hypothesis:
                return ZeroShot(model, options.labels, options.hypothesis)
            return _named(model, options)
    _refuse_network_options(options)
    name = name or f"<{type(source).__name__}>"
    return pipelines.as_black_box(source, name, options.labels)


def _named(model: Any, options: LoadOptions) -> Model:
    """Apply `--labels`: as a language model's answers, an NLI model's topics, or class names."""
    if options.prompt:
        from robustkit.models.hf.prompted import Prompted

        return Prompted(model, options.labels, options.prompt, options.chat_template)
    if options.labels and options.single_texts and entailment_of(model) is not None:
        return ZeroShot(model, options.labels)
    if model.multilabel_classes:
        model.multilabel_classes = name_classes(
            model.multilabel_classes, options.labels, model.name
        )
    elif model.classes:
        model.classes = name_classes(model.classes, options.labels, model.name)
    named: Model = model
    return named


def _network_and_tokenizer(source: Any) -> tuple[Any, Any] | None:
    """Only a library's own wrapper is unpacked, since a user's may preprocess its texts."""
    home = str(getattr(type(source).__call__, "__module__", ""))
    if callable(source) and not home.startswith(_STOCK_WRAPPERS):
        return None
    if not isinstance(source, tuple | list):
        source = (getattr(source, "model", None), getattr(source, "tokenizer", None))
    match source:
        case [network, tokenizer] if hasattr(network, "base_model") and callable(tokenizer):
            return network, tokenizer
    return None


def _adapt_network(
    network: Any, tokenizer: Any, name: str | None, options: LoadOptions, **own: Any
) -> Any:
    from robustkit.models.hf.checkpoints import adapt
    from robustkit.models.torch_utils import find_device

    if options.device is not None and (place := find_device(options.device)) != network.device:
        network = copy.deepcopy(network).to(place)  # the caller's own stays where it is
    if hasattr(network, "peft_type") and not network.active_peft_config.is_prompt_learning:
        network = network.get_base_model()  # whose layers hold the adapter
    headless = None
    if not any("ForSequenceClassification" in kind.__name__ for kind in type(network).__mro__):
        headless = "Load it with AutoModelForSequenceClassification, or wrap it in a function."
    name = name or f"<{type(network).__name__}>"
    if options.prompt and not network.can_generate():
        raise InputError(f"--prompt needs a generative language model, and {name} is not one.")
    return adapt(network, tokenizer, name, max_length=options.max_length, headless=headless, **own)


def _adapt_object(source: Any, name: str | None, options: LoadOptions) -> Model:
    labels, outputs = options.labels, options.outputs
    if isinstance(source, CustomModel):
        return CustomModel(source.base, name or source.given_name, labels or source.given_labels)
    if isinstance(source, Model) and is_custom(source):
        return CustomModel(source, name, labels)
    if isinstance(source, Model):
        if not labels and name is None:
            return source
        model = copy.copy(source)
        model.name = name or source.name
        model.classes = name_classes(source.classes or labels, labels, model.name)
        return model
    name = name or f"<{getattr(source, '__name__', type(source).__name__)}>"
    match source:
        case [encoder, head] if hasattr(encoder, "encode") and sklearn.is_estimator(head):
            name = f"<{type(head).__name__}>" if name.startswith("<") else name
            encode = partial(encoder.encode, show_progress_bar=False)
            return sklearn.from_estimator(head, name, labels, encode, outputs)
    if hasattr(source, "predict_proba") or (sklearn.is_estimator(source) and not callable(source)):
        return sklearn.from_estimator(source, name, labels, None, outputs)
    if hasattr(source, "base_model"):
        raise InputError(f"{name} needs its tokenizer. Give the pair (model, tokenizer).")
    if not callable(source):
        raise InputError(
            f"Cannot use {name}, a {type(source).__name__}, as a model. Give a function from a "
            "list of texts to scores, a (model, tokenizer) pair or a pipeline."
        )
    return FunctionModel(source, name, labels, outputs)
