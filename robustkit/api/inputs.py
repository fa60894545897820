"""What every verb does with its MODEL and DATA, and what it puts on record about them."""

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from robustkit.api.options import PathLike
from robustkit.core.errors import InputError
from robustkit.core.version import __version__
from robustkit.data.dataset import Dataset, DataSource, Row
from robustkit.models import Model, load_model
from robustkit.models.loading import absolute_name
from robustkit.runs.base import DataInfo, Run
from robustkit.runs.resume import folder_name
from robustkit.runs.settings import ModelSettings
from robustkit.text import Fields

RESCORED_ROWS = 16
"""A function's weights cannot be fingerprinted, so resuming scores so many saved rows again."""
SAME_SCORE = 2e-3  # leaves room for a function that computes in half precision

_TRIAL_TEXTS = 16
_LIBRARIES: tuple[str, ...] = ("numpy", "torch", "transformers")


def data_source(data: DataSource | None, text: str | Sequence[str] | None) -> DataSource:
    if text is None and data is not None:
        return data
    if text is None or data is not None:
        raise InputError('Give either DATA or --text "one sentence".')
    fields = [text] if isinstance(text, str) else list(text)
    if len(fields) not in (1, 2) or not all(field.strip() for field in fields):
        raise InputError("--text takes one text, or the two of a pair, and none may be empty.")
    return [dict(zip(("text", "text_pair"), fields, strict=False))]


def trial_texts(dataset: Dataset, rows: Sequence[Row]) -> list[Fields]:
    """A few of the sample's texts, to try the model on."""
    samples = list(islice((row.fields for row in rows if row.has_text), _TRIAL_TEXTS))
    if not samples:
        raise InputError(
            f"Column {dataset.text_columns[0]!r} of {dataset.table.name} has no text in any row "
            "of the sample. Name the text's column with --text-column."
        )
    return samples


def architecture(source: Any) -> str | None:
    """Which of the papers' models MODEL names, if any."""
    named = isinstance(source, str) and source.lower() in ("bilstm", "cnn", "average")
    return source.lower() if named else None


def open_model(source: Any, settings: ModelSettings) -> Model:
    return load_model(
        source,
        labels=settings.labels,
        max_length=settings.max_length,
        device=settings.device,
        trust_remote_code=settings.trust_remote_code,
    )


def batch_size(settings: ModelSettings, model: Model) -> int:
    return settings.batch_size or (32 if model.device == "cpu" else 256)


def run_folder(out: PathLike | None, run: Run) -> Path:
    return Path("runs") / folder_name(run) if out is None else Path(out).expanduser()


def model_source(source: Any) -> str | None:
    return absolute_name(os.fspath(source)) if isinstance(source, str | os.PathLike) else None


def data_info(
    source: DataSource,
    dataset: Dataset,
    sampled: int,
    classes: Mapping[str, int | None],
    names: Sequence[str],
) -> DataInfo:
    is_file = isinstance(source, str | os.PathLike)
    return DataInfo(
        name=dataset.table.name,
        source=str(Path(dataset.table.name).resolve()) if is_file else None,
        rows=len(dataset.rows),
        sampled=sampled,
        columns=tuple(dataset.table.columns),
        text_columns=dataset.text_columns,
        label_column=dataset.label_column,
        labels={names[index]: label for label, index in classes.items() if index is not None},
    )


def versions() -> dict[str, str]:
    libraries = {
        name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules
    }
    return {"robustkit": __version__, "python": platform.python_version(), **libraries}
