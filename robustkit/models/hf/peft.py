"""Loading a PEFT adapter folder and merging it into its base model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from robustkit.core.errors import InputError

CONFIG, WEIGHTS, PICKLED = "adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"
_HEADS = (".classifier.weight", ".score.weight", ".out_proj.weight")


def base_of(folder: Path) -> str:
    """Return the name of the adapter's base model, with its revision if the config gives one."""
    config = json.loads((folder / CONFIG).read_bytes())
    if not (base := config.get("base_model_name_or_path")):
        raise InputError(f"{folder / CONFIG} names no base model. Set base_model_name_or_path.")
    revision = config.get("revision")
    return f"{base}@{revision}" if revision and not Path(base).is_dir() else str(base)


def shapes_in(name: str, folder: Path) -> dict[str, list[int]]:
    """Read the shape of each weight that the adapter holds."""
    if (folder / WEIGHTS).exists():
        with safe_open(folder / WEIGHTS, "pt") as saved:
            return {key: saved.get_slice(key).get_shape() for key in saved.keys()}  # noqa: SIM118
    if not (folder / PICKLED).exists():
        raise InputError(f"{name} has no {WEIGHTS}. Save the adapter again in that format.")
    weights = torch.load(folder / PICKLED, map_location="cpu", weights_only=True)
    return {key: list(value.shape) for key, value in weights.items()}


def head_of(folder: Path, shapes: Mapping[str, list[int]]) -> dict[str, Any]:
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


def merged(base: Any, name: str, folder: Path) -> Any:
    """Merge the adapter into its base.

    The result is a plain network, so it may use the fast path.
    """
    try:
        from peft import PeftModel
    except ImportError:
        raise InputError(
            f"{name} is a PEFT adapter, which needs peft: pip install 'robustkit[peft]'"
        ) from None
    adapted = PeftModel.from_pretrained(base, folder)
    if adapted.active_peft_config.is_prompt_learning:
        raise InputError(f"{name} holds learned prompts. Wrap the model in a function.")
    return adapted.merge_and_unload().requires_grad_().eval()
