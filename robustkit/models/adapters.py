"""A PEFT adapter folder, merged into its base model."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open

from robustkit.core.errors import InputError

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_HEADS = (".classifier.weight", ".score.weight", ".out_proj.weight")


def base_of(folder: Path) -> str:
    base = json.loads((folder / CONFIG).read_bytes()).get("base_model_name_or_path")
    if not base:
        raise InputError(f"{folder / CONFIG} names no base model. Set base_model_name_or_path.")
    return str(base)


def head_of(folder: Path) -> dict[str, Any]:
    """What the base's config lacks. PEFT saves no class names, unless a config lies beside it."""
    if (folder / "config.json").exists():
        saved = json.loads((folder / "config.json").read_bytes())
        head = {key: saved[key] for key in ("problem_type", "pad_token_id") if key in saved}
        if names := saved.get("id2label"):
            return head | {"id2label": {int(index): name for index, name in names.items()}}
    with safe_open(folder / WEIGHTS, "pt") as weights:
        heads = [key for key in weights.keys() if key.endswith(_HEADS)]  # noqa: SIM118
        return {"num_labels": weights.get_slice(heads[-1]).get_shape()[0]} if heads else {}


def merged(base: Any, missing: list[str], folder: Path) -> tuple[Any, list[str]]:
    """A plain network, which the fast path may fit, and the weights that are still random."""
    try:
        from peft import PeftModel
    except ImportError:
        raise InputError(f"{folder} is a PEFT adapter: pip install 'robustkit[peft]'") from None
    adapted = PeftModel.from_pretrained(base, folder)
    if adapted.active_peft_config.is_prompt_learning:
        raise InputError(f"{folder} holds learned prompts. Wrap the model in a function.")
    with safe_open(folder / WEIGHTS, "pt") as weights:
        saved = weights.keys()
    lacking = [name for name in missing if not any(key.endswith(name) for key in saved)]
    return adapted.merge_and_unload().requires_grad_().eval(), lacking
