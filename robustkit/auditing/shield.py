"""Fitting a shield to an audited detector, and recording what that wins back."""

from collections.abc import Sequence
from functools import partial

from robustkit.auditing.auditor import Auditor, Fix
from robustkit.auditing.repair import RepairPart
from robustkit.core.errors import IncompatibleError
from robustkit.inputs import options as opt
from robustkit.inputs.sources import read_rows
from robustkit.inputs.task import ShieldOrder
from robustkit.models.options import is_url
from robustkit.models.wrappers.shielded import TEXTS_PER_QUERY, with_shield
from robustkit.repair.tables import general_tables
from robustkit.runs.attack.task import task_type
from robustkit.runs.audit import SAMPLE, SHIELD_TRIAL, PartRecord
from robustkit.runs.settings import AuditSettings
from robustkit.runs.shield import SHIELD, ShieldOptions

_READ = 20_000  # rows


class ShieldPart(RepairPart):
    """The model is not trained, and the watch list comes from rows that are not attacked."""

    def is_usual(self, settings: AuditSettings) -> bool:
        return task_type(settings).has_shield and not (settings.preprocess or settings.is_windowed)

    def rows(self, sampled: int) -> int:
        return min(sampled, 2 * SAMPLE)

    def most_queries(self, auditor: Auditor) -> int:
        if not self.is_named(auditor.settings):
            return 0
        fitting = auditor.task.shield_queries(self._order(auditor, set()))
        return fitting + TEXTS_PER_QUERY * super().most_queries(auditor)

    def run(self, auditor: Auditor, record: PartRecord) -> int:
        settings, is_asked = auditor.run.settings, self.is_named(auditor.settings)
        rows = [row for row in auditor.session.folder.rows() if row.outcome.counts]
        if not self.is_usual(settings):
            raise IncompatibleError("It is for a detector that has no other fix in front of it.")
        if not any(row.outcome.flipped for row in rows):
            raise IncompatibleError("No row flips.")
        if not is_asked and (why := _why_costly(auditor, [row.original[0] for row in rows])):
            raise IncompatibleError(f"{why} To try one, give --parts shield.")
        # A row that holds uses its whole budget.
        limit = settings.limit if is_asked else min(settings.limit or SAMPLE, SAMPLE)
        counted = {row.index for row in rows}
        attacked = [row.index for row in auditor.session.plan.rows if row.index in counted]
        fitted = auditor.task.fit_shield(self._order(auditor, set(attacked[:limit])))
        (folder := auditor.session.folder.path / SHIELD_TRIAL).mkdir(exist_ok=True)
        fitted.save(folder)
        apply = partial(with_shield, folder=str(folder.resolve()), others={})
        own = {key: value for key, value in settings.set.items() if not key.startswith(SHIELD)}
        changes = {"shield": str(folder.resolve()), "threshold": {}, "limit": limit, "set": own}
        found, errors = self.attack_again(auditor, Fix(apply, settings.model_copy(update=changes)))
        auditor.run.shielded = found.model_copy(update={"shield": fitted.record})
        return errors

    def _order(self, auditor: Auditor, attacked: set[int]) -> ShieldOrder:
        settings, task = auditor.settings, auditor.task
        data = read_rows(auditor.data, settings)
        labels = task.labels_of(data)
        known = (
            (row.index, row.fields, label)
            for row in data.sample(_READ, settings.sample_seed)
            if row.has_text and (label := labels.get(row.label or "")) is not None
        )
        rows = [(fields, label, index in attacked) for index, fields, label in known]
        own = {key: value for key, value in settings.set.items() if key.startswith(SHIELD)}
        return ShieldOrder(
            [(text, label) for text, label, is_in in rows if not (is_in or task.is_clean(label))],
            [(text, label) for text, label, is_in in rows if is_in or task.is_clean(label)],
            general_tables(auditor.run.language),
            ShieldOptions(**opt.configure({SHIELD: ShieldOptions}, own)[SHIELD]),
        )


def _why_costly(auditor: Auditor, texts: Sequence[str]) -> str | None:
    if is_url(auditor.model.source) or auditor.settings.max_queries:
        return "It sends many more texts."
    if auditor.model.model.device == "cpu" and not auditor.task.is_cheap(texts):
        return "On this model, it takes several times as long as the rest of the audit."
    return None
