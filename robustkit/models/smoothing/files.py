"""The noise lies beside the checkpoint, whose config says so, lest a copy lose it unnoticed."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from transformers.utils.hub import cached_file

from robustkit.core.errors import InputError, describe
from robustkit.models.smoothing.noises import Noise

FILE = "smoothing.json"
_MARK = "robustkit_smoothed"


def save_noise(noise: Noise | None, config: Any, folder: Path) -> None:
    """Before the config is saved."""
    vars(config).pop(_MARK, None)
    if noise:
        setattr(config, _MARK, True)
        (folder / FILE).write_text(noise.model_dump_json(), encoding="utf-8")


def load_noise(config: Any, name: str) -> Noise | None:
    if not getattr(config, _MARK, False):
        return None
    try:
        saved = Path(cached_file(config.name_or_path, FILE)).read_bytes()
        noise: Noise = TypeAdapter(Noise).validate_json(saved)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} is a smoothed model, and its {FILE} is missing or damaged "
            f"({describe(error):.200}). Copy it from the folder that harden wrote."
        ) from None
    return noise
