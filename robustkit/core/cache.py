"""Arrays that are slow to build or must not vary, kept between runs under their fingerprint."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustkit.core.files import WriteError, cache_folder, drafting, writing_to
from robustkit.core.hashing import checksum
from robustkit.core.progress import warn

Arrays = dict[str, NDArray[Any]]


def cached(name: str, build: Callable[[], Arrays]) -> Arrays:
    """The arrays saved as `name`, which are built first if they are missing or damaged."""
    path = cache_folder() / f"{name}.npz"
    seal = path.with_suffix(".checksum")  # a damaged archive may still open, without some arrays
    with suppress(OSError):  # it is not there, or cannot be read
        if seal.read_bytes() == checksum(path).encode():
            with path.open("rb") as file, np.load(file) as saved:
                return dict(saved)
        warn(f"{path} is damaged, so it is built again.")
    arrays = build()
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafting(path) as draft, draft.open("wb") as out:
                np.savez(out, allow_pickle=False, **arrays)
            seal.write_text(checksum(path))
    except WriteError as error:
        way_out = "Set ROBUSTKIT_CACHE to a folder that you may write to."
        warn(f"Cannot keep {path} for later runs ({error.reason}). {way_out}")
    return arrays
