"""Fitting a shield to an audited detector, and recording what that wins back."""

from robustkit.auditing.auditor import Auditor
from robustkit.auditing.repair import RepairPart
from robustkit.core.errors import IncompatibleError
from robustkit.inputs import options as opt
from robustkit.inputs.sources import read_rows
from robustkit.inputs.task import ShieldOrder
from robustkit.models.options import is_url
from robustkit.models.wrappers.shielded import TEXTS_PER_QUERY, with_shield
from robustkit.repair.tables import general_tables
from robustkit.runs.attack.task import task_type
from robustkit.runs.audit import SHIELD_TRIAL, PartRecord
from robustkit.runs.settings import AuditSettings
from robustkit.runs.shield import SHIELD, ShieldOptions

_ROWS = 25  # unless --parts names it; a row that holds uses its whole budget
_READ = 20_000  # rows


class ShieldPart(RepairPart):
    """The model is not trained, and the watch list comes from rows that are not attacked."""

    def is_usual(self, settings: AuditSettings) -> bool:
        return task_type(settings).has_shield and not (settings.preprocess or settings.is_windowed)

    def rows(self, sampled: int) -> int:
        return min(sampled, 2 * _ROWS)

    def most_queries(self, auditor: Auditor) -> int:
        if not _is_asked(auditor.settings):
            return 0
        fitting = auditor.task.shield_queries(self._order(auditor, set()))
        return fitting + TEXTS_PER_QUERY * super().most_queries(auditor)

    def run(self, auditor: Auditor, record: PartRecord) -> int:
        settings, is_asked = auditor.run.settings, _is_asked(auditor.settings)
        rows = [row for row in auditor.session.folder.rows() if row.outcome.counts]
        if not self.is_usual(settings):
            raise IncompatibleError("It is for a detector that has no other fix in front of it.")
        if not any(row.outcome.flipped for row in rows):
            raise IncompatibleError("No row flips.")
        if (is_url(auditor.model.source) or settings.max_queries) and not is_asked:
            raise IncompatibleError("It sends many more texts. To try one, add shield to --parts.")
        limit = settings.limit if is_asked else min(settings.limit or _ROWS, _ROWS)
        fitted = auditor.task.fit_shield(self._order(auditor, {row.index for row in rows[:limit]}))
        (folder := auditor.session.folder.path / SHIELD_TRIAL).mkdir(exist_ok=True)
        fitted.save(folder)
        model = with_shield(auditor.model.model, str(folder), {})
        own = {key: value for key, value in settings.set.items() if not key.startswith(SHIELD)}
        changes = {"shield": str(folder.resolve()), "threshold": {}, "limit": limit, "set": own}
        found, errors = self.attack_again(auditor, model, settings.model_copy(update=changes))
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


def _is_asked(settings: AuditSettings) -> bool:
    return SHIELD in map(str.lower, settings.parts)
