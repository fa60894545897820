"""Completing a saved `config.json`, so that every loader builds the same network from it.

transformers 5 drops the keys that it has renamed. transformers 4 then takes its defaults for them
without a word, and text-embeddings-inference refuses the file.
"""

import json
from pathlib import Path
from typing import Any

from robustkit.models.hf.download import local_copy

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
    """Add to the saved config the starting one's other keys, and the earlier names of its own."""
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
