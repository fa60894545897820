"""Putting an audited model behind the built-in repair, and recording what that wins back."""

from contextlib import suppress
from functools import partial
from typing import Any

from robustkit.auditing.auditor import Auditor, AuditPart, AuditSession, Fix
from robustkit.core.errors import IncompatibleError, InputError
from robustkit.core.metering import metering
from robustkit.data.dataset import Dataset
from robustkit.defenses.hardening.clean_changes import MOST_ROWS, clean_changes
from robustkit.inputs.sources import read_rows
from robustkit.models import Model
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.models.wrappers.preprocess import Preprocessed, find_cleaner
from robustkit.models.wrappers.threshold import Thresholded, Windowed, window_words
from robustkit.repair.tables import general_repair
from robustkit.repair.texts import Repair
from robustkit.runs.attack.evidence import pair
from robustkit.runs.attack.gates import reasons_to_doubt
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.audit import (
    AUDIT,
    REPAIR,
    AuditFolder,
    AuditRun,
    PartRecord,
    Repaired,
)
from robustkit.runs.harden import CleanChanges
from robustkit.runs.settings import AuditSettings, GateSettings


class RepairPart(AuditPart):
    """Makes the attacks afresh, since replaying the saved flips would flatter the repair."""

    kind = "repair"

    def is_usual(self, settings: AuditSettings) -> bool:
        return not settings.shield

    def most_queries(self, auditor: Auditor) -> int:
        return sum(plan.most_queries for plan in auditor.plans.values())

    def run(self, auditor: Auditor, record: PartRecord) -> int:
        shielded = auditor.run.shielded
        if shielded and not (shielded.doubts or self.is_named(auditor.settings)):
            raise IncompatibleError("A shield, which includes the repair, was tried in its place.")
        attempts = (each for row in auditor.session.folder.rows() for each in row.attempts)
        kinds = {kind for each in attempts for kind, flips in each.kinds.items() if flips}
        fix = _repair_for(auditor.model.model, auditor.run, kinds)
        auditor.run.repaired, errors = self.attack_again(auditor, fix)
        return errors

    def is_named(self, settings: AuditSettings) -> bool:
        return self.name in map(str.lower, settings.parts)

    def attack_again(self, auditor: Auditor, fix: Fix) -> tuple[Repaired, int]:
        """What the audit's attacks find on the fixed model, and how many rows end in error."""
        changes = dict.fromkeys(GateSettings.model_fields) | {"parts": fix.settings.attack}
        folder = AuditFolder(auditor.folder_of(self), AUDIT)
        with metering():
            inner = auditor.behind(fix._replace(settings=fix.settings.model_copy(update=changes)))
            session = AuditSession(folder, inner.run, False, inner.shown, inner.last_plan, True)
            with session.open():
                inner.run_parts(session)
                if inner.settings.negatives:
                    data = read_rows(inner.data, inner.settings)
                    if check := inner.task.harmless_check(data, explain=False):
                        check.record(inner.run, folder.rows())
        errors = sum(row.is_error for row in folder.rows())
        return _what_it_wins(auditor.session.folder, folder), errors


def _repair_for(model: Model, run: AuditRun, kinds: set[str]) -> Fix:
    """The repair for a model that these `kinds` of edit have fooled.

    It has windows too if padding hid a text, since that would otherwise flip every row again.

    Raises:
        IncompatibleError: If there is nothing that the repair could win back.
    """
    settings = run.settings
    if settings.preprocess or settings.shield:
        fix = "--shield" if settings.shield else "--preprocess"
        raise IncompatibleError(f"The model is behind {fix} already.")
    changes: dict[str, Any] = {"preprocess": REPAIR}
    if "overflow" in kinds and isinstance(model, Thresholded) and len(run.data.text_columns) == 1:
        with suppress(InputError):  # a smoothed model takes no windows
            window_words(model.base, None)
            changes["windows"] = True
    if not (any(run.kinds[kind].repaired for kind in kinds) or "windows" in changes):
        raise IncompatibleError("No flip uses an edit that the repair undoes.")
    apply = partial(_repaired, language=run.language, windows="windows" in changes)
    return Fix(apply, settings.model_copy(update=changes))


def _repaired(model: Model, language: str, windows: bool) -> Model:
    if windows:
        assert isinstance(model, Thresholded)
        model = Windowed(model, window_words(model.base, None))
    cleaner = find_cleaner(REPAIR, language)
    assert cleaner is not None
    return Preprocessed(model, cleaner)


def changes_in_clean_rows(auditor: Auditor, data: Dataset) -> CleanChanges | None:
    """Of the repair that the model is behind, or else of the one that the audit has tried."""
    front, run = auditor.model.model, auditor.run
    while isinstance(front, ModelWrapper) and not isinstance(front, Preprocessed):
        front = front.base
    tried = general_repair(run.language) if run.repaired else None
    repair = front.clean if isinstance(front, Preprocessed) else tried
    if not isinstance(repair, Repair):
        return None
    rows = [row for row in data.sample(MOST_ROWS, run.settings.sample_seed) if row.has_text]
    labels = auditor.task.labels_of(data)
    rows = [row for row in rows if auditor.task.is_clean(labels.get(row.label or ""))]
    return clean_changes(repair, [row.fields for row in rows], run.settings.redact)


def _what_it_wins(before: AuditFolder, after: AuditFolder) -> Repaired:
    found, settings = after.summary(), after.header().settings
    return Repaired(
        windows=settings.windows and not before.header().settings.windows,
        clean=found.clean_rate,
        headline=found.headline_rate,
        false_positive_rate=found.false_positive_rate,
        on_negatives=found.on_negatives,
        by_attack={
            name: AttackFolder(after.path / name, ATTACK).summary().headline_rate
            for name in settings.attack
        },
        change=pair(before.rows(), after.rows()),
        doubts=list(reasons_to_doubt(found)),
        blocking=[flag.name for flag in found.flags if flag.blocking],
    )
