"""Loading sentence-transformers models, and SetFit models, which add a head to one."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, describe
from robustkit.models.base import Model
from robustkit.models.hf import download
from robustkit.models.hf.checkpoints import quiet
from robustkit.models.sklearn import from_estimator, unpickle
from robustkit.models.torch_utils import find_device

_SETFIT_CONFIG = "config_setfit.json"


def load_sentence_encoder(
    name: str, folder: Path, device: str | None, trusted: bool = False
) -> Any:
    from sentence_transformers import SentenceTransformer

    download.check_weights(name, folder, trusted)
    place = str(find_device(device))
    try:
        with quiet():
            return SentenceTransformer(str(folder), device=place, trust_remote_code=trusted)
    except Exception as error:  # each file format has errors of its own
        raise InputError(f"Cannot load the encoder {name}. {describe(error):.300}") from error


def load_setfit(
    name: str,
    folder: Path,
    labels: Sequence[str],
    device: str | None,
    trusted: bool,
    detector: bool,
) -> Model:
    """Load a SetFit folder as `SetFitModel` does. A scikit-learn head needs no `setfit` package."""
    if not trusted:
        raise InputError(
            f"{name} is a SetFit model. Its head is a pickle, and loading one runs any code in it. "
            "If you trust it, add --trust-remote-code."
        )
    head = unpickle(str(folder / download.SETFIT_HEAD), trusted)
    saved = folder / _SETFIT_CONFIG
    config = json.loads(saved.read_bytes()) if saved.exists() else {}
    is_network = hasattr(head, "parameters")
    encode = partial(
        load_sentence_encoder(name, folder, device, trusted).encode,
        normalize_embeddings=bool(config.get("normalize_embeddings")),
        convert_to_tensor=is_network,
        show_progress_bar=False,
    )
    head = head.to(find_device(device)).eval() if is_network else head
    # A head that was fitted on names predicts names. One fitted on numbers predicts indices into
    # the config's labels.
    named = any(isinstance(each, str) for each in getattr(head, "classes_", ()))
    labels = labels or (() if named else list(map(str, config.get("labels") or ())))
    return from_estimator(head, name, labels, encode, detector=detector)
