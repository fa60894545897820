"""Loading a transformers checkpoint by hub name or from a folder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils.tqdm import enable_progress_bars

from robustkit.core.errors import InputError, describe, listing
from robustkit.models import adapters
from robustkit.models.additive.model import AdditiveModel
from robustkit.models.additive.network import AdditiveForSequenceClassification
from robustkit.models.networks import find_device
from robustkit.models.smoothing.files import weights_variant
from robustkit.models.transformer import TransformerModel

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_NO_WRITER = "A prompt with {{text}} needs a language model that writes, and {} is none."


def load_classifier(
    name: str,
    *,
    max_length: int | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
) -> TransformerModel:
    """A checkpoint in float32. One whose head would be random loads without labels or scores."""
    place = find_device(device)
    network, tokenizer, missing = load_pretrained(
        name, transformers.AutoModelForSequenceClassification, trust_remote_code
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
    additive = isinstance(network, AdditiveForSequenceClassification)
    return (AdditiveModel if additive else TransformerModel)(network, tokenizer, name, **options)


def load_pretrained(
    name: str, kind: Any, trust_remote_code: bool = False, **config: Any
) -> tuple[Any, Any, list[str]]:
    """The network of an auto class, its tokenizer, and the weights that the checkpoint lacks."""
    path = Path(name).expanduser()
    is_adapter = (path / adapters.CONFIG).exists()
    if path.is_file() or (path.is_dir() and not (is_adapter or (path / "config.json").exists())):
        raise InputError(
            f"{name} is not a checkpoint. MODEL is a hub name, a folder with config.json, or "
            "file.py:name, and comes before DATA."
        )
    if not path.is_dir() and not _HUB_NAME.fullmatch(name):
        raise InputError(f"There is no folder {name}. Check the path.")
    source, trust = str(path) if path.is_dir() else name, {"trust_remote_code": trust_remote_code}
    try:
        with quiet():
            if is_adapter:
                return _load_adapter(path, kind, trust_remote_code)
            network, report = kind.from_pretrained(
                source,
                dtype=torch.float32,
                output_loading_info=True,
                variant=weights_variant(source),
                use_safetensors=None if trust_remote_code else True,
                **trust | config,
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, **trust)
    except InputError:
        raise
    except Exception as error:  # the hub client and each file format have errors of their own
        raise InputError(_explain(name, path.is_dir(), error)) from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"{name} has no tokenizer files. Add them with tokenizer.save_pretrained.")
    resized = (key if isinstance(key, str) else key[0] for key in report["mismatched_keys"])
    return network, tokenizer, sorted({*report["missing_keys"], *resized})


def _load_adapter(folder: Path, kind: Any, trust: bool) -> tuple[Any, Any, list[str]]:
    if not (folder / adapters.WEIGHTS).exists():
        raise InputError(f"{folder} has no {adapters.WEIGHTS}. Save the adapter again, as that.")
    head = adapters.head_of(folder)
    base, tokenizer, missing = load_pretrained(
        adapters.base_of(folder), kind, trust, ignore_mismatched_sizes=True, **head
    )
    if (folder / "tokenizer_config.json").exists():
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)
    network, missing = adapters.merged(base, missing, folder)
    return network, tokenizer, missing


def load_language_model(
    name: str, max_length: int | None, device: str | None, trust_remote_code: bool
) -> TransformerModel:
    place = find_device(device)
    network, tokenizer, missing = load_pretrained(name, _AnyLanguageModel, trust_remote_code)
    if missing:
        raise InputError(_NO_WRITER.format(name))
    return adapt(network.to(place), tokenizer, name, max_length=max_length, headless="It writes.")


class _AnyLanguageModel:
    @staticmethod
    def from_pretrained(source: str, **options: Any) -> Any:
        trust = options["trust_remote_code"]
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=trust)
        if config.is_encoder_decoder:
            return transformers.AutoModelForSeq2SeqLM.from_pretrained(source, **options)
        if any(
            "MaskedLM" in kind or "Classification" in kind for kind in config.architectures or ()
        ):
            raise InputError(_NO_WRITER.format(source))
        return transformers.AutoModelForCausalLM.from_pretrained(source, **options)


def _explain(name: str, is_folder: bool, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return f"{name} comes with code of its own. To run that code, add --trust-remote-code."
    if isinstance(error, OSError) and "model.safetensors" in str(error) and _only_pickled(name):
        return (
            f"The weights of {name} are a pickle, which can hold code. Save them as safetensors, "
            "or add --trust-remote-code."
        )
    if is_folder:
        way_out = "Save the model and its tokenizer there again with save_pretrained."
    else:
        way_out = "It is not a folder here; check the spelling, the connection and your access."
    return f"Cannot load the model {name}. {way_out} ({describe(error):.300})"


def _only_pickled(name: str) -> bool:
    path = Path(name).expanduser()
    return not path.is_dir() or any(path.glob("pytorch_model*.bin"))


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back transformers' loading report, whose gist we tell ourselves. Downloads show."""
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
