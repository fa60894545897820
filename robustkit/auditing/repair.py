"""Putting an audited model behind the built-in repair, and recording what that wins back."""

from contextlib import suppress
from typing import Any

from robustkit.api.results import AuditResult, load_attack
from robustkit.core.errors import IncompatibleError, InputError
from robustkit.data.dataset import Dataset
from robustkit.data.labels import match_labels
from robustkit.defenses.hardening.repair import MOST_ROWS, clean_changes
from robustkit.models import Model
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.models.wrappers.preprocess import Preprocessed, find_cleaner
from robustkit.models.wrappers.threshold import Thresholded, Windowed, window_words
from robustkit.repair.tables import general_repair
from robustkit.repair.texts import Repair
from robustkit.runs.attack.evidence import pair
from robustkit.runs.attack.gates import reasons_to_doubt
from robustkit.runs.audit import REPAIR, AuditFolder, AuditRun, AuditSummary, Repaired
from robustkit.runs.harden import CleanChanges
from robustkit.runs.settings import AuditSettings, GateSettings


def behind_repair(model: Model, run: AuditRun, found: AuditSummary) -> tuple[Model, AuditSettings]:
    """The repaired model, and the settings of its audit. `found` is what the attacks found.

    It gets windows too if padding hid a text, since that would otherwise flip every row again.

    Raises:
        IncompatibleError: If there is nothing that the repair could win back.
    """
    settings = run.settings
    if settings.preprocess:
        raise IncompatibleError("The model is behind --preprocess already.")
    kinds = {kind for kind, rate in found.by_kind.items() if rate.count}
    changes: dict[str, Any] = {"preprocess": REPAIR, "parts": settings.attack}
    if "overflow" in kinds and isinstance(model, Thresholded) and len(run.data.text_columns) == 1:
        with suppress(InputError):  # a smoothed model takes no windows
            model, changes["windows"] = Windowed(model, window_words(model.base, None)), True
    if not (any(run.kinds[kind].repaired for kind in kinds) or "windows" in changes):
        raise IncompatibleError("No flip uses an edit that the repair undoes.")
    cleaner = find_cleaner(REPAIR, run.language)
    assert cleaner is not None
    changes |= dict.fromkeys(GateSettings.model_fields)
    return Preprocessed(model, cleaner), settings.model_copy(update=changes)


def changes_in_clean_rows(model: Model, run: AuditRun, data: Dataset) -> CleanChanges | None:
    """Of the repair that the model is behind, or else of the one that the audit has tried."""
    front = model
    while isinstance(front, ModelWrapper) and not isinstance(front, Preprocessed):
        front = front.base
    tried = general_repair(run.language) if run.repaired else None
    repair = front.clean if isinstance(front, Preprocessed) else tried
    if not isinstance(repair, Repair):
        return None
    rows = [row for row in data.sample(MOST_ROWS, run.settings.sample_seed) if row.has_text]
    if run.positive:
        if data.label_column is None:  # then no row is known to be harmless
            return None
        classes = match_labels(data, run.model.classes, model.multilabel_classes)
        harmless = {
            label
            for label, index in classes.items()
            if index is not None and run.model.classes[index] not in run.positive
        }
        rows = [row for row in rows if row.label in harmless]
    return clean_changes(repair, [row.fields for row in rows], run.settings.redact)


def what_it_wins(before: AuditFolder, after: AuditResult) -> Repaired:
    found = after.summary
    return Repaired(
        windows=after.run.settings.windows and not before.header().settings.windows,
        clean=found.clean_rate,
        headline=found.headline_rate,
        false_positive_rate=found.false_positive_rate,
        by_attack={
            name: load_attack(after.folder / name).summary.headline_rate
            for name in after.run.settings.attack
        },
        change=pair(before.rows(), after.rows()),
        doubts=list(reasons_to_doubt(found)),
    )
