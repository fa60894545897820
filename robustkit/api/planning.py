"""Everything about an attack run that is checked before anything is written."""

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from robustkit.api.composing import compose
from robustkit.api.equipping import equip, read_supplies
from robustkit.attacks.judge import Judge
from robustkit.attacks.parts import Cap, Recipe
from robustkit.attacks.referee import Limits
from robustkit.core.errors import InputError, unknown
from robustkit.core.hashing import fingerprint
from robustkit.core.version import __version__
from robustkit.data.dataset import Dataset, DataSource, Row, fingerprint_rows, load_dataset
from robustkit.data.labels import match_label, match_labels
from robustkit.models import Model, load_model
from robustkit.models.loading import absolute_name
from robustkit.models.noise import is_random
from robustkit.runs.records import AttackRun, DataInfo, Fingerprints, JudgeInfo, ModelInfo
from robustkit.runs.settings import ModelSettings
from robustkit.text import Fields

_TRIAL_TEXTS = 16
_LIBRARIES: tuple[str, ...] = ("numpy", "torch", "transformers")


@dataclass(frozen=True)
class Plan:
    run: AttackRun
    model: Model
    recipes: list[Recipe]
    limits: Limits
    rows: list[Row]
    samples: list[Fields]
    classes: dict[str, int | None]
    target: int | None
    judge: Judge | None


def plan_attack(source: Any, data: DataSource, options: dict[str, Any]) -> Plan:
    """The cheap checks come first, so that a slip costs no wait for the model."""
    settings, recipes, threat, judge = compose(options)
    dataset = load_dataset(data, settings.text_column, settings.label_column)
    field = None if settings.edit_column is None else dataset.field(settings.edit_column)
    limits = Limits(settings.budget, Cap(settings.max_edit_rate, settings.max_edits), field)
    rows = dataset.sample(settings.limit, settings.sample_seed)
    samples = list(islice((row.fields for row in rows if row.has_text), _TRIAL_TEXTS))
    if not samples:
        raise InputError(
            f"Column {dataset.text_columns[0]!r} of {dataset.table.name} has no text in any row "
            "of the sample. Name the text's column with --text-column."
        )
    supplies = read_supplies(settings, dataset, field)

    model = open_model(source, settings)
    model.prepare(samples, dataset.labels())
    for recipe in recipes:
        model.require(recipe.search.needs, by=recipe.name)
    classes = match_labels(dataset, model.classes)
    target = _target(settings.target, model)
    resources = equip(recipes, model, supplies, settings)

    labelled = ((row.index, row.fields, classes.get(row.label or "")) for row in rows)
    edit_sets = sorted({recipe.edit_set(limits.cap) for recipe in recipes})
    run = AttackRun(
        started=datetime.now(UTC).replace(microsecond=0),
        model=ModelInfo(
            name=model.name,
            source=model_source(source),
            classes=model.classes,
            random=is_random(model, samples),
        ),
        data=_data_info(data, dataset, len(rows), classes, model.classes),
        language=supplies.language,
        settings=settings,
        recipes={recipe.name: f"{recipe.search} over {recipe.edit_set()}" for recipe in recipes},
        threat=threat,
        judge=_prepare_judge(judge, supplies.language, model) if judge else None,
        resources=resources.used,
        versions=_versions(),
        fingerprints=Fingerprints(
            model=model.fingerprint(),
            data=fingerprint_rows(labelled),
            edit_set=fingerprint(edit_sets, field),
        ),
    )
    return Plan(run, model, recipes, limits, rows, samples, classes, target, judge)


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


def model_source(source: Any) -> str | None:
    return absolute_name(os.fspath(source)) if isinstance(source, str | os.PathLike) else None


def _prepare_judge(judge: Judge, language: str, model: Model) -> JudgeInfo:
    try:
        return judge.prepare(language, model.device)
    except InputError as error:
        raise InputError(f"{error} To run without the judge, add --no-judge.") from error


def _target(label: str | None, model: Model) -> int | None:
    if label is None:
        return None
    target = match_label(label, model.classes)
    if target is None:
        raise unknown("--target", label, model.classes)
    return target


def _data_info(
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


def _versions() -> dict[str, str]:
    libraries = {
        name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules
    }
    return {"robustkit": __version__, "python": platform.python_version(), **libraries}
