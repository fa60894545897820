"""Loading a transformers checkpoint by hub name or from a folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils.tqdm import enable_progress_bars

from robustkit.core.errors import InputError, describe, listing
from robustkit.models.additive.model import AdditiveModel
from robustkit.models.additive.network import AdditiveForSequenceClassification
from robustkit.models.networks import find_device
from robustkit.models.transformer import TransformerModel

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


def load_classifier(
    name: str,
    *,
    labels: Sequence[str] = (),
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
            " Give a checkpoint that was fine-tuned for sequence classification."
        )
    return adapt(
        network.to(place), tokenizer, name, labels=labels, max_length=max_length, headless=headless
    )


def adapt(network: Any, tokenizer: Any, name: str, **options: Any) -> TransformerModel:
    additive = isinstance(network, AdditiveForSequenceClassification)
    return (AdditiveModel if additive else TransformerModel)(network, tokenizer, name, **options)


def load_pretrained(
    name: str, kind: Any, trust_remote_code: bool = False, **config: Any
) -> tuple[Any, Any, list[str]]:
    """The network of an auto class, its tokenizer, and the weights that the checkpoint lacks."""
    path = Path(name).expanduser()
    if path.is_file() or (path.is_dir() and not (path / "config.json").exists()):
        raise InputError(
            f"{name} is not a checkpoint. MODEL is a hub name, a folder with config.json, or "
            "file.py:name, and comes before DATA."
        )
    if not path.is_dir() and not _HUB_NAME.fullmatch(name):
        raise InputError(f"There is no folder {name}. Check the path.")
    source = str(path) if path.is_dir() else name
    try:
        with quiet():
            network, report = kind.from_pretrained(
                source,
                dtype=torch.float32,
                output_loading_info=True,
                trust_remote_code=trust_remote_code,
                **config,
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                source, trust_remote_code=trust_remote_code
            )
    except Exception as error:  # the hub client and each file format have errors of their own
        raise InputError(_explain(name, path.is_dir(), error)) from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"{name} has no tokenizer files. Add them with tokenizer.save_pretrained.")
    return network, tokenizer, sorted(report["missing_keys"])


def _explain(name: str, is_folder: bool, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return f"{name} comes with code of its own. To run that code, add --trust-remote-code."
    if is_folder:
        way_out = "Save the model and its tokenizer there again with save_pretrained."
    else:
        way_out = "It is not a folder here; check the spelling, the connection and your access."
    return f"Cannot load the model {name}. {way_out} ({describe(error):.300})"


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
