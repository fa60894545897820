"""What every verb does with its MODEL and DATA, and what it records about them."""

import os
import platform
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robustkit.core import __version__
from robustkit.core.errors import InputError, RobustkitError
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import Dataset, DataSource, Row, load_dataset
from robustkit.inputs.options import Call
from robustkit.models import Ability, Model, load_model
from robustkit.models.batching import batch_scale
from robustkit.models.options import absolute_name, code_fingerprint
from robustkit.models.sklearn import EstimatorModel
from robustkit.models.wrappers.base import CustomModel, ModelWrapper
from robustkit.models.wrappers.smoothed import Smoothed
from robustkit.runs.base import DataInfo, ModelInfo, Run
from robustkit.runs.folder import RunFolder, read_kind
from robustkit.runs.harden import HARDEN
from robustkit.runs.session import folder_name
from robustkit.runs.settings import (
    AttackSettings,
    DataSettings,
    DecisionSettings,
    FileSettings,
    ModelSettings,
    ProbeSettings,
    VictimSettings,
)
from robustkit.runs.train import TRAIN
from robustkit.text.languages import ENGLISH, detect_language, language_code
from robustkit.text.words import Fields

_SAME_SCORE = 2e-3  # leaves room for a function that computes in half precision

_TRIAL_TEXTS = 16
_DETECTED_ON = 1000  # rows of the whole data, so that the language does not depend on the sample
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


def refuse_rows_past_limit(model: Model, dataset: Dataset, rows: Sequence[Row]) -> None:
    """A pipeline that does not truncate fails on such a row, or differs from the truncated one."""

    def is_cut(text: Fields) -> bool:
        try:
            ends = zip(text, model.visible(text), strict=True)
        except RobustkitError:  # from --preprocess, which will end that row in error
            return False
        return any(field[end:].strip() for field, end in ends)

    limit = model.traits.untruncated_limit
    if limit and (row := next((row for row in rows if is_cut(row.fields)), None)):
        raise InputError(
            f"{dataset.table.name}, {dataset.table.where(row.index)} is longer than the "
            f"{limit:,} tokens that {model.name} is made for, and the pipeline does not truncate. "
            "Build it with truncation=True. If you pass that with each call, give "
            f"--max-length {limit}."
        )


def architecture(source: Any) -> str | None:
    """Which of Jain and Wallace's architectures MODEL names, if any."""
    named = isinstance(source, str) and source.lower() in ("bilstm", "cnn", "average")
    return source.lower() if named else None


class LoadedModel(NamedTuple):
    """MODEL, loaded once for several runs with the same settings."""

    model: Model
    source: str | None


def open_model(
    source: Any, settings: ModelSettings, single_texts: bool = False, language: str = ENGLISH
) -> Model:
    """Load MODEL with the run's options."""
    if isinstance(source, LoadedModel):
        return source.model
    options = model_options(settings)
    return load_model(source, **options, single_texts=single_texts, language=language)


def model_options(settings: ModelSettings) -> dict[str, Any]:
    """The settings that `load_model` takes."""
    wanted = VictimSettings.model_fields.keys() - {"max_queries", "precision"}
    return {name: value for name, value in settings if name in wanted}


def open_model_for(
    dataset: Dataset, source: Any, settings: AttackSettings | ProbeSettings
) -> Model:
    """Load MODEL to read this data."""
    language = find_language(settings, dataset) if settings.preprocess else ENGLISH
    return open_model(source, settings, len(dataset.texts) == 1, language)


def find_language(settings: DataSettings, dataset: Dataset, field: int | None = None) -> str:
    strings = sampled_strings(dataset, field)
    return language_code(settings.language or detect_language(strings) or ENGLISH)


def sampled_strings(dataset: Dataset, field: int | None) -> list[str]:
    rows = dataset.sample(_DETECTED_ON, seed=0)
    return [s for row in rows for i, s in enumerate(row.fields) if field in (None, i)]


def read_rows(data: DataSource, settings: DataSettings) -> Dataset:
    positive = settings.positive if isinstance(settings, DecisionSettings) else ()
    columns = settings.text_column, settings.label_column
    return load_dataset(data, *columns, positive=positive, **_file_options(settings))


def read_texts(data: DataSource, columns: Sequence[str], settings: FileSettings) -> Dataset:
    """Rows whose labels, if they have any, are not used."""
    return load_dataset(data, columns, labelled=False, **_file_options(settings))


def read_unlabeled(path: DataSource, settings: DataSettings) -> Dataset:
    """Read unlabelled texts, by the data's own column names if the file has them."""
    try:
        return read_texts(path, settings.text_column, settings)
    except InputError:
        return read_texts(path, (), settings)


def _file_options(settings: FileSettings) -> dict[str, Any]:
    return settings.model_dump(include=set(FileSettings.model_fields))


def batch_size(settings: ModelSettings, model: Model) -> int:
    if model.traits.is_served:  # --batch-size is then the size of a request
        return model.traits.batch_size or 32
    return settings.batch_size or model.traits.batch_size or 32 * batch_scale(model.device)


def run_folder(call: Call, run: Run) -> Path:
    if call.out is not None:
        return Path(call.out).expanduser()
    return (call.within or Path("runs")) / folder_name(run)


def model_info(source: Any, model: Model, random: bool = False) -> ModelInfo:
    place, inner = model_source(source), _innermost(model)
    return ModelInfo(
        name=model.name,
        source=place,
        classes=model.classes,
        random=random,
        multi_label=bool(model.multilabel_classes) and model.classes != model.multilabel_classes,
        trainable=Ability.TRAINING in inner.abilities,
        refittable=isinstance(inner, EstimatorModel) and inner.is_refittable,
        training=_training(Path(place)) if place else None,
    )


def _innermost(model: Model) -> Model:
    while isinstance(model, ModelWrapper | Smoothed) and not isinstance(model, CustomModel):
        model = model.base
    return model


def setup_of(source: Any, model: Model, preprocess: object = None) -> str | None:
    """A fingerprint of the model's setup, and of the Python files behind it and `--preprocess`."""
    own = model.setup_fingerprint()
    code = [code_fingerprint(each) for each in (model_source(source), preprocess)]
    return None if own is None else fingerprint(own, code)


def _training(folder: Path) -> str | None:
    try:
        schema: Any = {TRAIN.kind: TRAIN, HARDEN.kind: HARDEN}.get(read_kind(folder))
        run = RunFolder(folder, schema).header() if schema else None
    except InputError:  # robustkit did not train it
        return None
    return run.setting() if run and run.status == "finished" else None


def model_source(source: Any) -> str | None:
    """What loads the model again from any directory, or None for a Python object."""
    if isinstance(source, LoadedModel):
        return source.source
    return absolute_name(os.fspath(source)) if isinstance(source, str | os.PathLike) else None


def data_info(
    source: DataSource,
    dataset: Dataset,
    sampled: int,
    classes: Mapping[str, int | None],
    names: Sequence[str],
    balanced: bool = False,
) -> DataInfo:
    class_rows: Counter[str] = Counter()
    for label, index in classes.items():
        if index is not None:
            class_rows[names[index]] += dataset.label_rows[label]
    place = dataset.table.name if isinstance(source, str | os.PathLike) else None
    return DataInfo(
        name=dataset.table.name,
        source=str(Path(place).resolve()) if place and not dataset.table.on_hub else place,
        rows=len(dataset),
        sampled=sampled,
        columns=tuple(dataset.table.columns),
        text_columns=dataset.text_columns,
        label_column=dataset.label_column,
        labels={names[index]: label for label, index in classes.items() if index is not None},
        class_rows=dict(class_rows),
        balanced=balanced,
    )


def versions() -> dict[str, str]:
    """Of robustkit, Python and the numerical libraries that have been imported."""
    libraries = {
        name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules
    }
    return {"robustkit": __version__, "python": platform.python_version(), **libraries}


def same_scores(model: Model, now: ArrayLike, saved: ArrayLike) -> bool:
    """Whether probabilities differ by no more than this model's rounding."""
    return np.allclose(now, saved, rtol=0, atol=max(_SAME_SCORE, model.traits.tolerance))
