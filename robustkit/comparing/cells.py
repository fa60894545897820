"""The work for one cell, which any process can do. Each is an ordinary run that resumes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robustkit.attacks.running.run import attack_data
from robustkit.comparing.candidates import Candidate
from robustkit.comparing.methods import Method, Options
from robustkit.comparing.series import ProbedRun
from robustkit.core.errors import IncompatibleError, InputError, describe
from robustkit.core.hashing import fingerprint
from robustkit.core.odds import LogOdds
from robustkit.inputs.options import Call
from robustkit.probes.accuracy import AccuracyRow
from robustkit.probes.run import configure_probe, run_probe
from robustkit.runs.attack.records import Outcome
from robustkit.runs.comparison import CELLS, MODELS, CellRecord
from robustkit.runs.session import slug
from robustkit.runs.settings import ProbeSettings
from robustkit.text.names import match_label

_AS_PROBABILITY = 9.0  # the log-odds up to which a threshold is written as a probability


@dataclass
class Cell:
    """Calling it does the work, and returns `record` with the outcome filled in. This class itself
    stands for a cell that has none to do, since its model could not be trained."""

    record: CellRecord
    candidate: Candidate
    data: Any
    folder: Path
    """The comparison's."""
    shown: bool

    def __call__(self) -> CellRecord:
        try:
            found = self.work()
        except IncompatibleError as error:
            found = {"reason": describe(error)}
        if "folder" in found:
            found["folder"] = found["folder"].relative_to(self.folder).as_posix()
        return CellRecord.model_validate(dict(self.record) | found)

    def work(self) -> dict[str, Any]:
        return {}

    def call(self, options: Options, within: Path) -> Call:
        given = {name: value for name, value in options.items() if value is not None}
        return Call(given | {"seed": self.record.seed}, None, False, self.shown, within)


@dataclass
class TrainingCell(Cell):
    redact: bool = False

    def work(self) -> dict[str, Any]:
        from robustkit.core.memory import keep_few_kernels
        from robustkit.defenses.hardening.run import harden_model

        assert self.candidate.hardening is not None
        keep_few_kernels()
        options = self.candidate.hardening.options | {"redact": self.redact}
        call = self.call(options, self.folder / MODELS)
        return {"folder": harden_model(self.candidate.source, self.data, None, call)}


@dataclass
class MethodCell(Cell):
    model: Any
    """The candidate's source, or the folder of its training."""
    method: Method
    more: Options
    """Options that no cell's fingerprint holds, or that follow from another cell."""

    def work(self) -> dict[str, Any]:
        return self.measure(self.more)

    def measure(self, more: Options) -> dict[str, Any]:
        method, name = self.method, self.candidate.name
        options = method.options | more
        if not method.reads_corpus:
            options = self.candidate.options(options, self.model)
        own = f"{slug(Path(name).name)}_{fingerprint(name)[:6]}_seed-{self.record.seed}"
        call = self.call(options, self.folder / CELLS / own)
        if method.probe is None:
            files = attack_data(self.model, self.data, call)
            return {"folder": files.path, "errors": files.summary().outcomes[Outcome.ERROR]}
        path = run_probe(method.probe, self.model, self.data, call)
        return {"folder": path, "errors": sum(row.is_error for row in self.read(path).lines)}

    def read(self, path: Path) -> ProbedRun:
        return read_probe(self.method, path)


@dataclass
class UneditedCell(MethodCell):
    """It also finds the threshold at which a detector has the false positive rate `fpr`."""

    fpr: float | None

    def work(self) -> dict[str, Any]:
        if self.fpr is None or self.candidate.behind == "shield":
            return super().work()
        try:  # Under this threshold, a positive label's logit is its log-odds.
            scored = self.read(self.measure(self.more | {"threshold": 0.5})["folder"])
        except IncompatibleError:  # It has no scores, and the page says that it keeps its own.
            return super().work()
        classes = scored.run.model.classes
        positive = {match_label(label, classes) for label in scored.run.settings.positive}
        if {row.label for row in scored.lines if row.logits} <= {classes[i or 0] for i in positive}:
            raise InputError("DATA has no negative row to set a threshold on. Give both sides.")
        threshold = threshold_for(self.fpr, scored.lines, classes, positive)
        return self.measure(self.more | {"threshold": threshold}) | {"threshold": threshold}


def threshold_for(
    fpr: float, rows: Sequence[AccuracyRow], classes: Sequence[str], positive: set[Any]
) -> str:
    """The threshold with the most recall at which at most that share of the negative rows fire.

    It lies midway between two rows' log-odds, so that rounding moves no row across it.
    """
    scored = [row for row in rows if row.logits and row.label in classes]
    odds = np.array([max(row.logits[index] for index in positive) for row in scored])
    negatives = np.sort(odds[[classes.index(row.label or "") not in positive for row in scored]])
    silent = negatives[-1 - math.floor(fpr * len(negatives) + 1e-9)]
    above = odds[odds > silent]
    gap = float(above.min() - silent) if len(above) else 1.0
    middle = float(silent) + gap / 2
    if abs(middle) > _AS_PROBABILITY:
        return f"{LogOdds.PREFIX}{middle!r}"
    probability = 1 / (1 + math.exp(-middle))
    room = gap * probability * (1 - probability) / 100
    return repr(round(probability, max(math.ceil(-math.log10(room)), 5)))


def read_probe(method: Method, path: Path) -> ProbedRun:
    assert method.probe is not None
    return ProbedRun.read(configure_probe(method.probe, ProbeSettings())[0], path)
