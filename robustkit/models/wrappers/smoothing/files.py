"""Saving a smoothed model so that its network is never loaded without its noise by accident.

The noise settings are saved next to the checkpoint, and a key in the config points this out. The
weights are saved as a `variant`, in `model.smoothed.safetensors`, which plain transformers does not
find unless it is told to.
"""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from robustkit.core.errors import InputError, describe
from robustkit.models.wrappers.smoothing.noise import Noise

FILE = "smoothing.json"
VARIANT = "smoothed"
_MARK = "robustkit_smoothed"
"""The config key that names the variant.

Format 1 has `true` there, and keeps its weights under the usual file name.
"""


def save_noise(noise: Noise | None, config: Any, folder: Path) -> None:
    """Save the noise and mark the config. Call this before the config is saved."""
    vars(config).pop(_MARK, None)
    if noise:
        setattr(config, _MARK, VARIANT)
        (folder / FILE).write_text(noise.model_dump_json(), encoding="utf-8")


def weights_variant(folder: Path) -> str | None:
    """Return the `variant` under which `from_pretrained` finds the checkpoint's weights."""
    config = json.loads((folder / "config.json").read_bytes())
    return VARIANT if config.get(_MARK) == VARIANT else None


def load_noise(config: Any, name: str, folder: Path) -> Noise | None:
    """Load the noise of a smoothed checkpoint, or return None if the checkpoint is not smoothed."""
    if not getattr(config, _MARK, False):
        return None
    try:
        saved = (folder / FILE).read_bytes()
        noise: Noise = TypeAdapter(Noise).validate_json(saved)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} is a smoothed model, and its {FILE} is missing or damaged "
            f"({describe(error):.200}). Copy it from the folder that harden wrote."
        ) from None
    return noise
