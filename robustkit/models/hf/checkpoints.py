"""Loading a transformers checkpoint by hub name or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from huggingface_hub.utils.tqdm import enable_progress_bars

from robustkit.core.errors import InputError, describe, listing
from robustkit.models.additive.model import AdditiveModel
from robustkit.models.additive.network import AdditiveForSequenceClassification
from robustkit.models.hf import download, peft
from robustkit.models.hf.capabilities import detect_capabilities
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.torch_utils import find_device
from robustkit.models.wrappers.smoothing.files import weights_variant


class NotGenerative(InputError):
    """A checkpoint is no language model that generates text."""


_NOT_GENERATIVE = (
    "A prompt with {{text}} needs a generative language model, and {} is not one. Give a causal "
    "or sequence-to-sequence model, or leave out --prompt."
)


def load_classifier(
    name: str,
    *,
    max_length: int | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    folder: Path | None = None,
) -> TransformerModel:
    """Load a classifier checkpoint in float32.

    A checkpoint without a trained head still loads, but cannot predict.
    """
    place = find_device(device)
    network, tokenizer, missing = load_pretrained(
        name, transformers.AutoModelForSequenceClassification, trust_remote_code, folder=folder
    )
    headless = None
    if missing:
        headless = (
            f"Its classification head would be random: the checkpoint has no {listing(missing, 4)}."
            " Give a checkpoint that was fine-tuned for sequence classification, or a language"
            " model with --prompt."
        )
    return adapt(network.to(place), tokenizer, name, max_length=max_length, headless=headless)


def adapt(network: Any, tokenizer: Any, name: str, **options: Any) -> TransformerModel:
    """Wrap a network and its tokenizer in the adapter that fits them."""
    if isinstance(network, AdditiveForSequenceClassification):
        return AdditiveModel(network, tokenizer, name, **options)
    model = TransformerModel(network, tokenizer, name, **options)
    if model.classes or model.multilabel_classes:
        detect_capabilities(model)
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
    is_adapter = (folder / peft.CONFIG).exists()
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


def _load_adapter(name: str, folder: Path, kind: Any, trust: bool) -> tuple[Any, Any, list[str]]:
    shapes = peft.shapes_in(name, folder)
    head = peft.head_of(folder, shapes)
    base, tokenizer, missing = load_pretrained(
        peft.base_of(folder), kind, trust, ignore_mismatched_sizes=True, **head
    )
    if (folder / "tokenizer_config.json").exists():
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)
    lacking = [weight for weight in missing if not any(key.endswith(weight) for key in shapes)]
    return peft.merged(base, name, folder), tokenizer, lacking


def load_language_model(
    name: str, max_length: int | None, device: str | None, trust_remote_code: bool, folder: Path
) -> TransformerModel:
    """Load a causal or sequence-to-sequence language model, for use with a prompt."""
    place = find_device(device)
    network, tokenizer, missing = load_pretrained(
        name, AnyLanguageModel, trust_remote_code, folder=folder
    )
    if missing:
        raise NotGenerative(_NOT_GENERATIVE.format(name))
    return adapt(
        network.to(place),
        tokenizer,
        name,
        max_length=max_length,
        headless="It is a language model without a classification head.",
    )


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
            raise NotGenerative(_NOT_GENERATIVE.format(source))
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
