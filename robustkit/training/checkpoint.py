"""Saving checkpoints and the state for resuming. Each file is written whole or not at all."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from robustkit.core.errors import InputError, describe
from robustkit.core.files import PARTIAL, drafting, writing_to
from robustkit.models.hf.checkpoints import quiet
from robustkit.models.hf.download import local_copy
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.wrappers.smoothed import VARIANT, Noise, save_noise
from robustkit.training.normalizer import name_generic_class

STATE = "resume.safetensors"
_DRAFT = "checkpoint" + PARTIAL
_PLAIN, _DISGUISED = "It's a FREE gift,  worth $1250!", "fr\u200bee 𝐠𝐢𝐟𝐭"


class TrainerState(BaseModel):
    """How far training has come."""

    epoch: int = 0
    step: int = 0
    loss: float = 0.0
    """The loss summed over this epoch's examples so far."""
    best: tuple[float, float] | None = None
    since_best: int = 0


def save_checkpoint(model: TransformerModel, folder: Path, noise: Noise | None = None) -> list[str]:
    """Save the model as `save_pretrained` does, and return the names of the files.

    Only the weights change between saves, and `config.json` is moved into place last. So the folder
    holds either a whole checkpoint or none.
    """
    draft = folder / _DRAFT
    tokenizer = model.tokenizer.raw
    if tokenizer.is_fast:  # Otherwise the last batch's padding is saved as a tokenizer setting.
        tokenizer.backend_tokenizer.no_padding()
        tokenizer.backend_tokenizer.no_truncation()
    # Left unsaid, transformers 4 would add token types, which many networks do not take.
    tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names
    try:
        with writing_to(f"the checkpoint in {folder}"):
            draft.mkdir(exist_ok=True)
            save_noise(noise, model.network.config, draft)
        with quiet(), writing_to(folder / f"model{f'.{VARIANT}' if noise else ''}.safetensors"):
            model.network.save_pretrained(
                draft, max_shard_size="1000GB", variant=VARIANT if noise else None
            )
            complete_config(draft / "config.json", model.network.config.name_or_path)
        with quiet(), writing_to(f"the tokenizer's files in {folder}"):
            tokenizer.save_pretrained(draft, save_jinja_files=False)  # some would need a subfolder
            name_generic_class(draft)
        names = sorted((path.name for path in draft.iterdir()), key="config.json".__eq__)
        for name in names:
            with writing_to(folder / name):
                # safetensors makes its files readable by their owner only.
                shutil.copymode(draft / names[-1], draft / name)
                (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return sorted(names)


def lost_on_loading(model: TransformerModel, folder: Path, trust_remote_code: bool) -> list[str]:
    """Load the saved tokenizer as its users will, and return a note on what does not hold. For
    some architectures, `AutoTokenizer` ignores the saved class and builds one of its own."""
    try:
        with quiet():
            loaded = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=trust_remote_code
            )
    except Exception as error:  # a tokenizer of the user's own class fails in its own way
        return [f"AutoTokenizer cannot load the saved tokenizer ({describe(error):.300})."]
    losses = {
        _PLAIN: "It reads plain text otherwise than the model was trained to.",
        _DISGUISED: "That drops the Unicode clean-up, so only the repair undoes such disguises.",
    }
    for text, loss in losses.items():
        if loaded(text)["input_ids"] != model.tokenizer.raw(text)["input_ids"]:
            return [
                f"In transformers {transformers.__version__}, AutoTokenizer builds a "
                f"{type(loaded).__name__} in place of the saved tokenizer. {loss} robustkit and "
                "pipeline() load the folder in that way. PreTrainedTokenizerFast.from_pretrained "
                "loads the tokenizer as it was saved."
            ]
    return []


def save_state(
    folder: Path, network: nn.Module, optimizer: torch.optim.Optimizer, state: TrainerState
) -> None:
    """Save the weights, the optimizer's moments and the progress, so that training can resume."""
    moments = {
        f"optimizer/{index}/{name}": value
        for index, values in optimizer.state_dict()["state"].items()
        for name, value in values.items()
    }
    tensors = {k: v.detach().cpu().contiguous() for k, v in (_weights(network) | moments).items()}
    with drafting(folder / STATE) as draft:
        save_file(tensors, draft, {"place": state.model_dump_json()})


def restore_state(
    folder: Path, network: nn.Module, optimizer: torch.optim.Optimizer
) -> TrainerState:
    """Restore what `save_state` last saved. Without a saved state, start from the beginning."""
    if not (folder / STATE).exists():
        return TrainerState()
    moments: dict[int, dict[str, Tensor]] = {}
    try:
        with safe_open(folder / STATE, "pt") as saved, torch.no_grad():
            for name, tensor in _weights(network).items():
                tensor.copy_(saved.get_tensor(name))
            for key in saved.keys():  # noqa: SIM118
                if key.startswith("optimizer/"):
                    _, index, name = key.split("/")
                    moments.setdefault(int(index), {})[name] = saved.get_tensor(key).clone()
            state = TrainerState.model_validate_json(saved.metadata()["place"])
    except SafetensorError as error:
        raise InputError(
            f"{folder / STATE} is damaged ({describe(error)}). Delete it, and the same command "
            "trains from the first epoch."
        ) from None
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return state


def _weights(network: nn.Module) -> dict[str, Tensor]:
    return dict(network.named_parameters()) | dict(network.named_buffers())


Config = dict[str, Any]

_THETA, _SHARE = "rope_theta", "partial_rotary_factor"
_FULL, _SLIDING = "full_attention", "sliding_attention"
# The earlier names of the base frequency in each kind of layer, by the start of the model's type.
_THETA_NAMES = {
    "modernbert": {_FULL: "global_rope_theta", _SLIDING: "local_rope_theta"},
    "gemma3": {_FULL: _THETA, _SLIDING: "rope_local_base_freq"},
    "gpt_neox": {_FULL: "rotary_emb_base"},
    "": {_FULL: _THETA},
}
# These describe the starting checkpoint's head or files, and not the new ones.
_OUTDATED = (
    *("_", "robustkit_", "quantization_config", "transformers_weights"),
    *("num_labels", "id2label", "label2id", "problem_type"),
)


def complete_config(path: Path, started_from: str) -> None:
    """Add to the saved config the starting one's other keys, and the earlier names of its own.

    transformers 5 drops the keys that it has renamed. transformers 4 then takes its defaults for
    them without a word, and text-embeddings-inference refuses the file.
    """
    source = folder / path.name if (folder := local_copy(started_from)) else None
    start = json.loads(source.read_bytes()) if source and source.is_file() else {}
    whole = _completed(json.loads(path.read_bytes()), start)
    path.write_text(json.dumps(whole, indent=2, sort_keys=True) + "\n")


def _completed(saved: Config, start: Config) -> Config:
    if start.get("model_type") != saved.get("model_type"):
        start = {}
    kept = {key: value for key, value in start.items() if not key.startswith(_OUTDATED)}
    inner = {
        key: _completed(value, start.get(key) or {})
        for key, value in saved.items()
        if isinstance(value, dict) and "model_type" in value
    }
    precision = {"torch_dtype": saved.get("dtype")} if "torch_dtype" in kept else {}
    return kept | precision | _earlier_names(saved, start) | saved | inner


def _earlier_names(saved: Config, start: Config) -> Config:
    """The rotary embedding's settings, as transformers 4 names them."""
    if not (rope := saved.get("rope_parameters")):
        return {}
    kind, by_layer = saved["model_type"], rope if {_FULL, _SLIDING} & {*rope} else {_FULL: rope}
    names = next(each for family, each in _THETA_NAMES.items() if kind.startswith(family))
    found = {name: by_layer[layer][_THETA] for layer, name in names.items() if by_layer.get(layer)}
    scaling = {k: v for k, v in (by_layer.get(_FULL) or {}).items() if k != _THETA}
    if share := scaling.pop(_SHARE, None):
        found["rotary_pct" if kind.startswith("gpt_neox") else _SHARE] = share
    if scaling.get("rope_type", "default") == "default":
        found["rope_scaling"] = None
    else:  # some architectures accept only the keys that they were published with
        given = start.get("rope_scaling") or {}
        is_unchanged = given and all(scaling.get(key) == value for key, value in given.items())
        found["rope_scaling"] = given if is_unchanged else scaling
    if kind.startswith("modernbert"):
        found["global_attn_every_n_layers"] = [*saved["layer_types"], _FULL].index(_FULL, 1)
    return found
