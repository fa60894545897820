"""Loading a checkpoint by hub name or from a folder: transformers, PEFT or SetFit."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub.utils.tqdm import enable_progress_bars
from safetensors import safe_open
from torch import Tensor

from robustkit.core.errors import (
    InputError,
    RobustkitError,
    blaming_input,
    describe,
    listing,
    needing_extra,
)
from robustkit.models.base import Ability, Batching, Model
from robustkit.models.hf import download
from robustkit.models.hf.additive import AdditiveForSequenceClassification, AdditiveModel
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array, agree, distance
from robustkit.models.options import LoadOptions
from robustkit.models.sklearn import from_estimator, unpickle
from robustkit.models.torch_utils import find_device
from robustkit.models.wrappers.smoothed import weights_variant


class NotGenerative(InputError):
    """A checkpoint is no language model that generates text."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"A prompt with {{text}} needs a generative language model, and {name} is not one. "
            "Give a causal or sequence-to-sequence model, or leave out --prompt."
        )


def load_transformer(
    name: str, options: LoadOptions, folder: Path | None = None
) -> TransformerModel:
    """Load a classifier in float32 or, for a prompt, a causal or sequence-to-sequence model.

    A checkpoint without a trained head still loads, but cannot predict.
    """
    place = find_device(options.device)
    kind = AnyLanguageModel if options.prompt else transformers.AutoModelForSequenceClassification
    network, tokenizer, missing = load_pretrained(
        name, kind, options.trust_remote_code, folder=folder
    )
    headless = None
    if options.prompt:
        if missing:
            raise NotGenerative(name)
        headless = "It is a language model without a classification head."
    elif missing:
        headless = (
            f"Its classification head would be random: the checkpoint has no {listing(missing, 4)}."
            " Give a checkpoint that was fine-tuned for sequence classification, or a language"
            " model with --prompt."
        )
    return adapt(
        network.to(place), tokenizer, name, max_length=options.max_length, headless=headless
    )


def adapt(network: Any, tokenizer: Any, name: str, **options: Any) -> TransformerModel:
    """Wrap a network and its tokenizer in the adapter that fits them."""
    if isinstance(network, AdditiveForSequenceClassification):
        return AdditiveModel(network, tokenizer, name, **options)
    model = TransformerModel(network, tokenizer, name, **options)
    if model.classes or model.multilabel_classes:
        _detect_capabilities(model)
    return model


def load_pretrained(
    name: str,
    kind: Any,
    trust_remote_code: bool = False,
    *,
    folder: Path | None = None,
    **config: Any,
) -> tuple[Any, Any, list[str]]:
    """Load a checkpoint with the auto class `kind`.

    Return the network, its tokenizer, and the names of the weights that the checkpoint lacks. Pass
    `folder` if the checkpoint is already downloaded.
    """
    folder = folder or download.fetch(name)
    is_adapter = (folder / _ADAPTER_CONFIG).exists()
    if not (is_adapter or (folder / "config.json").exists()):
        raise download.not_a_checkpoint(name)
    download.check_weights(name, folder, trust_remote_code)
    trust = {"trust_remote_code": trust_remote_code}
    try:
        with quiet():
            if is_adapter:
                return _load_adapter(name, folder, kind, trust_remote_code)
            network, report = kind.from_pretrained(
                str(folder),
                dtype=torch.float32,
                output_loading_info=True,
                variant=weights_variant(folder),
                **trust | config,
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **trust)
    except InputError:
        raise
    except Exception as error:  # each file format has errors of its own
        raise InputError(_explain(name, folder, error)) from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"{name} has no tokenizer files. Add them with tokenizer.save_pretrained.")
    resized = (key if isinstance(key, str) else key[0] for key in report["mismatched_keys"])
    return network, tokenizer, sorted({*report["missing_keys"], *resized})


class AnyLanguageModel:
    @staticmethod
    def from_pretrained(source: str, **options: Any) -> Any:
        trust = options["trust_remote_code"]
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=trust)
        if config.is_encoder_decoder:
            return transformers.AutoModelForSeq2SeqLM.from_pretrained(source, **options)
        if any(
            "MaskedLM" in kind or "Classification" in kind for kind in config.architectures or ()
        ):
            raise NotGenerative(source)
        return transformers.AutoModelForCausalLM.from_pretrained(source, **options)


def _explain(name: str, folder: Path, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return f"{name} comes with code of its own. To run that code, add --trust-remote-code."
    if isinstance(error, UnpicklingError):
        return f"The weights of {name} are damaged, or hold code. Save them again as safetensors."
    if isinstance(error, ImportError):
        return f"{name} needs a package that is not installed. {describe(error):.300}"
    if "Unrecognized configuration class" in str(error):
        return (
            f"transformers has no head of the needed kind for the architecture of {name}. Give a "
            "function that runs the model, as file.py:name."
        )
    way_out = "Save the model and its tokenizer there again with save_pretrained."
    if not Path(name).expanduser().is_dir() and folder.match("models--*/snapshots/*"):
        way_out = f"Its download may be damaged. To download it again, delete {folder.parents[1]}."
    return f"Cannot load the model {name}. {way_out} ({describe(error):.300})"


@contextmanager
def quiet() -> Iterator[None]:
    """Silence transformers' loading report, since robustkit reports what matters in it.

    Download progress bars still show.
    """
    log = transformers.utils.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    if bars:
        log.disable_progress_bar()
        enable_progress_bars()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()


_TEXTS = [("the film",), ("the story",), ("it is a warm and clever film about a family",)]
_WAYS: tuple[Batching, ...] = ("right", "left", "equal lengths")


def _detect_capabilities(model: TransformerModel) -> None:
    """Choose how to batch texts, and check that gradients can be taken.

    The chosen batching gives each text the scores that it gets alone. If gradients fail, the model
    loses that ability. A network that cannot classify a text is refused.
    """
    tried = model.as_detector()
    try:
        alone = np.stack([tried.own_answer(text) for text in _TEXTS])
        is_deterministic = distance(tried.own_answer(_TEXTS[0]), alone[0]) <= model.traits.tolerance
    except Exception as error:
        raise InputError(
            f"{model.name} cannot classify a text from its tokenizer's output alone "
            f"({describe(error):.200}). Give it as a function, file.py:name."
        ) from error
    if not is_deterministic:
        return  # it is stochastic, so no batching would agree and single texts would not help
    way = next((way for way in _WAYS if _agrees(tried, way, alone)), None)
    model.traits = tried.traits = replace(model.traits, batching=way or "alone")
    model.test_ability(Ability.GRADIENTS, lambda: _take_gradients(tried, alone))


def _take_gradients(model: TransformerModel, alone: Array) -> None:
    """Take gradients, and raise unless they come from the logits of the ordinary forward pass."""

    def objective(logits: Tensor) -> Tensor:
        if not agree(logits.detach().cpu().double().numpy(), alone, model.traits.tolerance):
            raise RobustkitError("a pass from its embeddings gives other scores")
        return logits[:, -1]

    model.gradients(_TEXTS, objective)


def _agrees(model: TransformerModel, way: Batching, alone: Array) -> bool:
    model.traits = replace(model.traits, batching=way)
    try:
        together = model.batch_logits(_TEXTS, together=True)
    except Exception:  # as in a network that takes one text at a time
        return False
    return distance(together, alone) <= model.traits.tolerance * max(np.abs(alone).max(), 1) / 2


_SETFIT_CONFIG = "config_setfit.json"


def load_sentence_encoder(
    name: str, folder: Path, device: str | None, trusted: bool = False
) -> Any:
    from sentence_transformers import SentenceTransformer

    download.check_weights(name, folder, trusted)
    place = str(find_device(device))
    with blaming_input(f"Cannot load the encoder {name}."), quiet():
        return SentenceTransformer(str(folder), device=place, trust_remote_code=trusted)


def load_setfit(name: str, folder: Path, options: LoadOptions) -> Model:
    """Load a SetFit folder as `SetFitModel` does. A scikit-learn head needs no `setfit` package."""
    device, trusted = options.device, options.trust_remote_code
    if not trusted:
        raise InputError(
            f"{name} is a SetFit model. Its head is a pickle, and loading one runs any code in it. "
            "If you trust it, add --trust-remote-code."
        )
    head = unpickle(str(folder / download.SETFIT_HEAD), trusted)
    saved = folder / _SETFIT_CONFIG
    config = json.loads(saved.read_bytes()) if saved.exists() else {}
    is_network = hasattr(head, "parameters")
    encode = partial(
        load_sentence_encoder(name, folder, device, trusted).encode,
        normalize_embeddings=bool(config.get("normalize_embeddings")),
        convert_to_tensor=is_network,
        show_progress_bar=False,
    )
    head = head.to(find_device(device)).eval() if is_network else head
    # A head that was fitted on names predicts names. One fitted on numbers predicts indices into
    # the config's labels.
    named = any(isinstance(each, str) for each in getattr(head, "classes_", ()))
    labels = options.labels or (() if named else list(map(str, config.get("labels") or ())))
    return from_estimator(head, name, labels, encode)


_ADAPTER_CONFIG = "adapter_config.json"
_WEIGHTS, _PICKLED = "adapter_model.safetensors", "adapter_model.bin"
_HEADS = (".classifier.weight", ".score.weight", ".out_proj.weight")


def _load_adapter(name: str, folder: Path, kind: Any, trust: bool) -> tuple[Any, Any, list[str]]:
    """Merge a PEFT adapter into its base. That gives a plain network, which the fast path takes."""
    with needing_extra("peft", f"{name} is a PEFT adapter, which needs peft"):
        from peft import PeftModel
    shapes = _shapes_in(name, folder)
    head = _head_of(folder, shapes)
    base, tokenizer, missing = load_pretrained(
        _base_of(folder), kind, trust, ignore_mismatched_sizes=True, **head
    )
    if (folder / "tokenizer_config.json").exists():
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)
    lacking = [weight for weight in missing if not any(key.endswith(weight) for key in shapes)]
    adapted = PeftModel.from_pretrained(base, folder)
    if adapted.active_peft_config.is_prompt_learning:
        raise InputError(f"{name} holds learned prompts. Wrap the model in a function.")
    return adapted.merge_and_unload().requires_grad_().eval(), tokenizer, lacking


def _base_of(folder: Path) -> str:
    """Return the name of the adapter's base model, with its revision if the config gives one."""
    config = json.loads((folder / _ADAPTER_CONFIG).read_bytes())
    if not (base := config.get("base_model_name_or_path")):
        raise InputError(
            f"{folder / _ADAPTER_CONFIG} names no base model. Set base_model_name_or_path."
        )
    revision = config.get("revision")
    return f"{base}@{revision}" if revision and not Path(base).is_dir() else str(base)


def _shapes_in(name: str, folder: Path) -> dict[str, list[int]]:
    """Read the shape of each weight that the adapter holds."""
    if (folder / _WEIGHTS).exists():
        with safe_open(folder / _WEIGHTS, "pt") as saved:
            return {key: saved.get_slice(key).get_shape() for key in saved.keys()}  # noqa: SIM118
    if not (folder / _PICKLED).exists():
        raise InputError(f"{name} has no {_WEIGHTS}. Save the adapter again in that format.")
    weights = torch.load(folder / _PICKLED, map_location="cpu", weights_only=True)
    return {key: list(value.shape) for key, value in weights.items()}


def _head_of(folder: Path, shapes: Mapping[str, list[int]]) -> dict[str, Any]:
    """Return the settings of the adapter's head, which the base model's config lacks.

    PEFT saves no class names, so they are known only if the folder also has a `config.json`.
    """
    if (folder / "config.json").exists():
        saved = json.loads((folder / "config.json").read_bytes())
        head = {key: saved[key] for key in ("problem_type", "pad_token_id") if key in saved}
        if names := saved.get("id2label"):
            return head | {"id2label": {int(index): name for index, name in names.items()}}
    heads = sorted(key for key in shapes if key.endswith(_HEADS))
    return {"num_labels": shapes[heads[-1]][0]} if heads else {}
