"""The last step of `harden`: attacking each model afresh on the same dev rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from robustkit.attacks.running.run import attack_data
from robustkit.core.errors import IncompatibleError, describe
from robustkit.core.progress import log_progress
from robustkit.data.dataset import DataSource
from robustkit.defenses.hardening.plan import HardenPlan
from robustkit.inputs.options import Call
from robustkit.inputs.sources import model_source, sampled_strings
from robustkit.probes.run import run_probe
from robustkit.probes.shortcuts.probe import Shortcuts
from robustkit.repair.standalone import SOURCE_FILE
from robustkit.runs.attack.evidence import is_right, pair
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.attack.task import task_type
from robustkit.runs.audit import merge_worst_case
from robustkit.runs.folder import RunFolder
from robustkit.runs.harden import (
    AFTER,
    BEFORE,
    CONTROL,
    PROBED,
    REPAIRED,
    SHIELDED,
    UNSEEN,
    AttackedModel,
    BeforeAndAfter,
    HardenRun,
)
from robustkit.runs.settings import DataSettings, DecisionSettings, FileSettings, ThreatSettings
from robustkit.runs.shortcuts import SHORTCUTS, ProbedPhrase, ShortcutsAgain, compare_shortcuts
from robustkit.text.languages import ENGLISH, detect_script
from robustkit.training.splits import RawSplits, Splits

_SHORTCUT_QUERIES, _SHORTCUT_ROWS = 10_000, 1000


class _Attacks(NamedTuple):
    """One model's two attacks."""

    trained_on: AttackFolder
    unseen: AttackFolder

    def record(self) -> AttackedModel:
        own, unseen = map(_attacked_model, self)
        rows = merge_worst_case({name: each.rows() for name, each in self._asdict().items()})
        worst = ATTACK.summarize(self.trained_on.header(), rows).robust_rate
        return own.model_copy(update={"unseen": unseen, "worst_case": worst})


@dataclass
class Evaluator:
    """Attacks models into the run's subfolders. The judge is off, since it does not change robust
    accuracy."""

    plan: HardenPlan
    run: HardenRun
    splits: Splits
    sources: RawSplits
    out: Path
    shown: bool
    has_scores: bool = True

    def trained(self, given: Any, control: Path | None) -> BeforeAndAfter:
        """`given` is MODEL if it had a head. `control` was trained without the defense."""
        start = None if given is None else self._side(given, BEFORE, "the model before hardening")
        called = "the control model, trained without the defense"
        plain = self._side(control, CONTROL if start else BEFORE, called) if control else None
        held = {"threshold": self.run.as_deployed().settings.threshold}
        after = self._side(self.out, AFTER, "the hardened checkpoint", **held)
        repaired = self._side(self.out, REPAIRED, "it behind its repair", **self._deployed() | held)
        found = self._compared(start or plain, after)
        found.plain = plain.record() if start and plain else None
        found.defense = pair(plain.trained_on.rows(), after.trained_on.rows()) if plain else None
        found.repaired = repaired.record()
        found.repair = pair(after.trained_on.rows(), repaired.trained_on.rows())
        if before := start or plain:
            found.overall = pair(before.trained_on.rows(), repaired.trained_on.rows())
            found.unseen_change = pair(before.unseen.rows(), repaired.unseen.rows())
        return self._with_shield(found, before, self.out)

    def repaired_only(self, given: Any) -> BeforeAndAfter:
        length = {"max_length": None} if self.plan.settings.windows else {}  # a window's words
        before = self._side(given, BEFORE, "the model as it is", **length)
        fixed = self.out if self.run.counterexamples else given
        after = self._side(fixed, AFTER, "it behind its repair", **self._deployed())
        shielded = self.out if self.run.is_refitted else given
        return self._with_shield(self._compared(before, after), before, shielded)

    def shortcuts(self, before: Any) -> ShortcutsAgain | None:
        """Probe the listed shortcuts on the model `before`, if there is one, and on the hardened
        one, where others may have taken their place."""
        if (defense := self.plan.counterexamples) is None:
            return None

        def probe(model: Any, folder: str, search: bool) -> list[ProbedPhrase]:
            data, options = self._inputs(model)
            own = {"shortcuts.phrases": defense.run, "shortcuts.search": search}
            options |= {
                "set": own | {"shortcuts.queries": _SHORTCUT_QUERIES},
                "limit": _SHORTCUT_ROWS,
            }
            call = Call.of(options, None, self.out / folder, False, self.shown)
            return list(
                RunFolder(run_probe(SHORTCUTS, model, data, call), Shortcuts().schema()).rows()
            )

        log_progress("Probing the shortcuts again.", self.shown)
        try:
            old = [] if before is None else probe(before, PROBED[0], False)
            return compare_shortcuts(old, probe(self.out, PROBED[1], True))
        except IncompatibleError as error:
            self.run.notes.append(f"The shortcuts were not probed again. {describe(error)}")
            return None

    def _with_shield(
        self, found: BeforeAndAfter, before: _Attacks | None, model: Any
    ) -> BeforeAndAfter:
        if not self.run.deploys_shield:
            return found
        deployed: dict[str, Any] = {"shield": self.out.resolve(), "threshold": {}}
        shielded = self._side(model, SHIELDED, "it behind its shield", **deployed)
        found.shielded = shielded.record()
        if before:
            found.shield = pair(before.trained_on.rows(), shielded.trained_on.rows())
            found.unseen_change = pair(before.unseen.rows(), shielded.unseen.rows())
        return found

    def _compared(self, before: _Attacks | None, after: _Attacks) -> BeforeAndAfter:
        first, second = before and before.trained_on, after.trained_on
        return BeforeAndAfter(
            threat=second.header().threat,
            before=before.record() if before else None,
            after=after.record(),
            clean=pair(first.rows(), second.rows(), is_right) if first else None,
            robust=pair(first.rows(), second.rows()) if first else None,
            unseen_attack=self._unseen_attack(),
            unseen_change=pair(before.unseen.rows(), after.unseen.rows()) if before else None,
            on_seen_rows=self.run.dev_may_be_seen,
        )

    def _deployed(self) -> dict[str, Any]:
        return {
            "preprocess": f"{self.out.resolve() / SOURCE_FILE}:repair",
            "windows": self.plan.settings.windows,
        }

    def _unseen_attack(self) -> str:
        is_latin = detect_script(sampled_strings(self.sources.train, None)) == ENGLISH
        named = self.plan.evaluation.unseen or ",".join(task_type(self.plan.settings).own_attacks)
        return named or ("deepwordbug" if is_latin and self.has_scores else "transforms")

    def _inputs(self, model: Any) -> tuple[DataSource, dict[str, Any]]:
        """The dev rows, and the options with which any run reads them and this model."""
        settings = self.plan.settings
        shared = {*DataSettings.model_fields, *DecisionSettings.model_fields, "seed", "redact"}
        options = settings.model_dump(include=shared - {"batch_size", "windows"})
        if not self.run.is_trained:
            options["batch_size"] = settings.batch_size
            options["trust_remote_code"] |= (
                model is self.out
            )  # this run has just written that pickle
        if self.run.is_trained and not self.run.model.multi_label:
            options["labels"] = self.splits.classes
        data, columns = self._data()
        return data, options | columns

    def _side(self, model: Any, name: str, called: str, **deployed: Any) -> _Attacks:
        settings, evaluation = self.plan.settings, self.plan.evaluation
        data, options = self._inputs(model)
        options |= settings.model_dump(include={"protect", "max_added", "reader", "by"})
        options |= {
            "limit": evaluation.rows,
            "budget": evaluation.budget,
            "no_judge": True,
        } | deployed
        limits = settings.model_dump(include=ThreatSettings.model_fields.keys() - {"synonyms"})
        log_progress(f"Attacking {called}.", self.shown)

        def attack(folder: str, edits: dict[str, Any]) -> AttackFolder:
            call = Call.of(options | edits, None, self.out / folder, False, self.shown)
            return attack_data(model, data, call)

        # Training may have taken the flips of a run with this seed, so `tricks` draws by another.
        unseen = self._unseen_attack()
        seed = settings.seed + 1 if "tricks" in unseen else settings.seed
        return _Attacks(
            attack(name, limits | {"threat": self.plan.threat, "negatives": settings.negatives}),
            attack(name + UNSEEN, {"attack": unseen, "seed": seed}),
        )

    def _data(self) -> tuple[DataSource, dict[str, Any]]:
        """The dev rows without those that are in DATA too, and the options that read them."""
        source, dataset = self.sources.dev_data, self.sources.dev
        assert source is not None
        assert dataset is not None
        texts = {row.fields for row in dataset.rows if row.has_text}
        shared, table = texts - (self.sources.unseen_dev() or texts), dataset.table
        if model_source(source) and not shared:
            return source, {}
        cells = zip(dataset.rows, table.rows, strict=True)
        kept = (each for row, each in cells if row.fields not in shared)
        columns = {"text_column": dataset.text_columns, "label_column": dataset.label_column}
        rows = [dict(zip(table.columns, each, strict=True)) for each in kept]
        return rows, columns | FileSettings().model_dump()


def _attacked_model(folder: AttackFolder) -> AttackedModel:
    summary = folder.summary()
    shared = {name: value for name, value in summary if name in AttackedModel.model_fields}
    return AttackedModel(
        model=folder.header().model.name, on_negatives=summary.on_negatives, **shared
    )
