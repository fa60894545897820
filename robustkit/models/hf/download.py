"""Resolving a checkpoint's name to a local folder.

A hub model is downloaded first and then loaded as a folder. If transformers were given the name
itself, it would ask a conversion service to rewrite any repository that has no safetensors.
"""

import errno
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from robustkit.core.errors import InputError, describe, listing
from robustkit.core.files import NO_ROOM, WriteError
from robustkit.core.hashing import checksum, fingerprint

SETFIT_HEAD = "model_head.pkl"

PINNED = {
    "cross-encoder/nli-deberta-v3-xsmall": "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    "distilbert/distilbert-base-uncased": "12040accade4e8a0f71eabdb258fecc2e7e948be",
    "google-bert/bert-base-chinese": "8f23c25b06e129b6c986331a13d8d025a92cf0ea",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
    "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli": "8adb042d524ecd5c26d3e3ba0e3fbcf7e2d0864c",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
}
"""The revisions of the default helper models, so that an upstream update cannot change a threat."""

_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/[\w.-]+)?)(@(?P<revision>[\w./-]+))?")
_MODULE = r"(\d+_\w+/)?"  # sentence-transformers keeps each of its modules in such a folder
_SMALL = re.compile(
    rf"{_MODULE}[^/]+\.(bpe|codes|jinja|json|model|py|spm|tiktoken|tokenizer|txt|vocab)"
)
_SAFE = re.compile(rf"{_MODULE}(adapter_)?model(\.smoothed|[^/]*-\d+-of-\d+)?\.safetensors")
_PICKLED = re.compile(rf"{_MODULE}(adapter|pytorch)_model(-\d+-of-\d+)?\.bin")
_OTHER_FORMATS = {".onnx": "ONNX", ".h5": "TensorFlow", ".msgpack": "Flax", ".gguf": "GGUF"}
_WEIGHTS_ONLY_IS_SAFE = "2.10"
_CANNOT_WRITE = (*NO_ROOM, errno.EACCES, errno.EROFS)


def pinned(name: str) -> str:
    """Add the pinned revision to a helper model's name, if it is one of the default models."""
    return f"{name}@{PINNED[name]}" if name in PINNED and not Path(name).exists() else name


def fetch(name: str) -> Path:
    """Return a local checkpoint's folder, or download the hub model `name` or `name@revision`."""
    if (path := Path(name).expanduser()).is_dir():
        return path
    if path.is_file():
        raise not_a_checkpoint(name)
    if not (parts := _NAME.fullmatch(name)):
        raise InputError(f"There is no folder {name}. Check the path.")
    from huggingface_hub import list_repo_files

    repository, revision = parts["repository"], parts["revision"]
    try:
        files = list_repo_files(repository, revision=revision)
    except Exception as error:  # the hub client has errors of its own for each cause
        if (folder := _downloaded(repository, revision)) and _weights(_files_in(folder)):
            return folder  # when offline, use the cached copy, as transformers does
        way_out = "It is not a folder here; check the spelling, the connection and your access."
        if folder:
            way_out = "Its download is unfinished; check the connection and your access."
        if type(error).__name__ == "RevisionNotFoundError":
            way_out = f"{repository} has no branch, tag or commit {revision}."
        raise InputError(
            f"Cannot load the model {name}. {way_out} ({describe(error):.300})"
        ) from error
    refuse_other_formats(name, files)
    try:
        return _download_files(repository, revision, _needed(files))
    except InputError:  # transformers may have cached the model without the files that it skips
        folder, weights = _downloaded(repository, revision), _weights(_needed(files))
        if folder and weights and all((folder / file).exists() for file in weights):
            return folder
        raise


def local_copy(name: str) -> Path | None:
    """The folder of a checkpoint that is local or downloaded. Nothing is requested."""
    if name and (folder := Path(name).expanduser()).is_dir():
        return folder
    parts = _NAME.fullmatch(name)
    return _downloaded(parts["repository"], parts["revision"]) if parts else None


def not_a_checkpoint(name: str) -> InputError:
    if Path(name, "shield.py").is_file():
        return InputError(
            f"{name} holds a shield but no checkpoint. Give your own model as MODEL, with "
            f"--shield {name}."
        )
    if (repair := Path(name, "repair.py")).is_file():
        return InputError(
            f"{name} holds a repair but no checkpoint. Give your own model as MODEL, with "
            f"--preprocess {repair}:repair."
        )
    return InputError(
        f"{name} is not a checkpoint. MODEL is a hub name, a folder with config.json, or "
        "file.py:name, and comes before DATA."
    )


def refuse_other_formats(name: str, files: Collection[str]) -> None:
    """Refuse a checkpoint whose only weights are for another framework."""
    others = sorted(
        {kind for end, kind in _OTHER_FORMATS.items() for f in files if f.endswith(end)}
    )
    if others and not _weights(files):
        raise InputError(
            f"{name} has weights only for {listing(others)}. Give the PyTorch checkpoint that it "
            "was made from, or run it in a function and give that, as file.py:name."
        )


def check_weights(name: str, folder: Path, trusted: bool) -> None:
    """Refuse weights that cannot be loaded, or cannot be loaded safely.

    torch reads a `.bin` without running code in it, but before version 2.10 that protection could
    be bypassed.
    """
    import torch

    files = _files_in(folder)
    refuse_other_formats(name, files)
    pickled = any(map(_PICKLED.fullmatch, _needed(files)))
    if pickled and not trusted and torch.__version__ < _WEIGHTS_ONLY_IS_SAFE:
        raise InputError(
            f"The weights of {name} are a pickle, which only torch {_WEIGHTS_ONLY_IS_SAFE} or "
            "later reads safely. Upgrade torch, save them as safetensors, or add "
            "--trust-remote-code."
        )


def checkpoint_fingerprint(name: str) -> str | None:
    """Identify a loaded helper model by a hash of its folder's files, or by its hub revision."""
    if (folder := Path(name).expanduser()).is_dir():
        return fingerprint({file: checksum(folder / file) for file in _needed(_files_in(folder))})
    snapshot = local_copy(pinned(name))
    return snapshot.name if snapshot else None


def _needed(files: Collection[str]) -> list[str]:
    """Select the configs, vocabularies and one copy of each folder's weights, safetensors first."""
    safe = [file for file in files if _SAFE.fullmatch(file)]
    covered = {Path(file).parent for file in safe}
    pickled = [f for f in files if _PICKLED.fullmatch(f) and Path(f).parent not in covered]
    return [*(f for f in files if _SMALL.fullmatch(f) or f == SETFIT_HEAD), *safe, *pickled]


def _download_files(repository: str, revision: str | None, files: Sequence[str]) -> Path:
    """Download the files one by one, as transformers does, and return their folder.

    `snapshot_download` would list the files of a commit, which some mirrors of the hub cannot do.
    """
    if not files:
        raise InputError(f"{repository} has no config.json and no weights.")
    folder = _download_file(repository, revision, files[0]).parents[files[0].count("/")]
    for file in files[1:]:  # the folder is named after the commit, and the branch may move on
        _download_file(repository, folder.name, file)
    return folder


def _download_file(repository: str, revision: str | None, file: str) -> Path:
    from huggingface_hub import constants, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
            raise WriteError(
                f"{file} to {constants.HF_HUB_CACHE}", os.strerror(error.errno)
            ) from None
        # The client blames the connection for a refusal, and keeps the real error as the cause.
        cause = error.__cause__ if type(error).__name__ == "LocalEntryNotFoundError" else None
        raise InputError(
            f"Cannot download {file} of {repository}. Check the connection, any proxy, and your "
            f"access to the model. ({describe(cause or error):.300})"
        ) from error


def _weights(files: Collection[str]) -> list[str]:
    return [file for file in files if _SAFE.fullmatch(file) or _PICKLED.fullmatch(file)]


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for g in ("*", "*/*") for path in folder.glob(g)]


def _downloaded(repository: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for file in ("config.json", "adapter_config.json"):
        if isinstance(found := try_to_load_from_cache(repository, file, revision=revision), str):
            return Path(found).parent
    return None
