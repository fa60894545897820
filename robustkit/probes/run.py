"""Running a probe of any family in its folder."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError
from robustkit.core.hashing import is_users_own
from robustkit.inputs import options as opt
from robustkit.inputs.metering import metered
from robustkit.inputs.sources import data_source, run_folder
from robustkit.models.options import adapter_versions
from robustkit.probes import PROBES
from robustkit.probes.base import Probe, RowProbe
from robustkit.probes.heads.finetune import NegationFinetune
from robustkit.probes.heads.plan import plan_finetune, plan_heads
from robustkit.probes.heads.relation import Heads
from robustkit.probes.plan import ProbePlan, ProbeRequest
from robustkit.probes.retraining.base import RetrainingProbe
from robustkit.probes.rows import plan_rows
from robustkit.probes.shortcuts.probe import Shortcuts, plan_shortcuts
from robustkit.runs.folder import PLOT, RunFolder
from robustkit.runs.migrations import with_later_parameters
from robustkit.runs.probe import ProbeRun, ProbeSummary
from robustkit.runs.session import RunSession, first_free
from robustkit.runs.settings import ProbeSettings, ServerSettings, flag_of
from robustkit.runs.train import Schedule, Vocabulary

_GIVEN = ("train", "dev", "tuned", "control")
"""The files and models that only some probes take."""
_PARTICULAR = {"epochs", "vectors", "by", "negatives", "target"}
_FOR_ANY_MODEL = (
    *("positive", "threshold", "prompt", "preprocess", "windows", "shield"),
    *ServerSettings.model_fields,
)


def run_probe(name: str | Probe[Any], model: Any, data: Any, call: opt.Call) -> Path:
    """Plan a probe, run it, and return its folder. The options may hold `text` and `_GIVEN`."""
    options = dict(call.options)
    text = options.pop("text", None)
    given = {key: options.pop(key) for key in _GIVEN if key in options}
    settings = opt.validate(ProbeSettings, options)
    method, arguments = configure_probe(name, settings)
    if not hasattr(method, "line"):
        raise InputError(f"The probe {method.name} needs `line`, the class of its records.")
    settings = settings.model_copy(update={"set": opt.flatten(arguments)})
    _refuse_unused(method, settings, given | {"text": text})
    call.announce_loading()
    request = ProbeRequest(model, data, settings, given, arguments, call.shown)
    counting = metered(method.name, model, data, call._replace(options=options))
    with counting if method.takes_any_model else nullcontext():
        plan = _plan(method, request, text)
        return _run(method, plan, _header(plan.run, method, given | {"data": data}), call)


def _refuse_unused(method: Probe[Any], settings: ProbeSettings, given: dict[str, Any]) -> None:
    particular = given | settings.model_dump(include=_PARTICULAR)
    if not method.takes_any_model:
        particular |= {name: getattr(settings, name) or None for name in _FOR_ANY_MODEL}
    for name, value in particular.items():
        if value is not None and name not in method.takes:
            raise InputError(f"{method.name} does not use {flag_of(name)}. Leave it out.")


def _run(method: Probe[Any], plan: ProbePlan, run: ProbeRun, call: opt.Call) -> Path:
    def holds_another(path: Path) -> bool:
        earlier = RunFolder(path, method.schema())
        return earlier.holds_run and bool(plan.recheck(earlier.rows()))

    path = run_folder(call, run)
    path = first_free(path, holds_another) if call.out is None else path
    folder = RunFolder(path, method.schema())
    with _ProbeSession(folder, run, call.fresh, call.shown, method, plan).open() as session:
        for record in plan.records(session.done):
            session.append(record)
    return path


def _header(planned: ProbeRun, method: Probe[Any], given: dict[str, Any]) -> ProbeRun:
    """The planned header with what every probe records, in the form that is read back later."""
    plugins = PROBES.versions([method.name]) | adapter_versions(planned.model.source)
    shared = {
        "given": _paths(given),
        "versions": plugins | planned.versions,
        "unit": method.unit,
        "registered": method.name in PROBES,
        "custom_parts": is_users_own(method),
        "parameters": asdict(method) if is_dataclass(method) else {},
    }
    return ProbeRun.model_validate_json(planned.model_copy(update=shared).model_dump_json())


def _paths(given: dict[str, Any]) -> dict[str, list[str]]:
    lists = {key: each if isinstance(each, list) else [each] for key, each in given.items()}
    return {
        key: [os.fspath(path) for path in paths]
        for key, paths in lists.items()
        if paths
        and all(isinstance(path, str | os.PathLike) for path in paths)
        and (key != "data" or all(map(os.path.exists, paths)))  # and not a list of texts
    }


def configure_probe(
    name: str | Probe[Any], settings: ProbeSettings
) -> tuple[Probe[Any], dict[str, dict[str, Any]]]:
    if isinstance(name, str) and os.sep in name:
        raise InputError(f"Name the probe first, as in: robustkit probe agreement {name} DATA.")
    default = name if isinstance(name, Probe) else PROBES[name]()
    parts = {"train": (Schedule, "epochs"), "vocabulary": (Vocabulary, "vectors")}
    shared = {part: own for part, (own, flag) in parts.items() if flag in default.takes}
    if isinstance(name, Probe):
        return name, opt.configure(opt.by_name({}, shared), settings.set)
    build = PROBES[name]
    arguments = opt.configure(opt.by_name({default.name: build}, shared), settings.set)
    return build(**arguments[default.name]), arguments


def _plan(method: Probe[Any], request: ProbeRequest, text: str | Sequence[str] | None) -> ProbePlan:
    if isinstance(method, Heads):
        return plan_heads(method, request)
    if isinstance(method, NegationFinetune):
        return plan_finetune(method, request)
    if isinstance(request.data, list) and any(isinstance(each, Path) for each in request.data):
        raise InputError(f"{method.name} takes one file as DATA.")
    if request.data is None and "text" not in method.takes:
        raise InputError(f"{method.name} needs DATA: the labelled rows to test on.")
    request = request._replace(data=data_source(request.data, text))
    if isinstance(method, Shortcuts):
        return plan_shortcuts(method, request)
    if isinstance(method, RowProbe):
        return plan_rows(method, request)
    from robustkit.probes.retraining.plan import plan_retraining

    assert isinstance(method, RetrainingProbe)
    return plan_retraining(method, request)


@dataclass
class _ProbeSession(RunSession[ProbeRun, Any, ProbeSummary]):
    probe: Probe[Any]
    plan: ProbePlan

    def changes(self, saved: ProbeRun) -> Sequence[object]:
        changes = super().changes(with_later_parameters(saved, self.probe))
        return changes or self.plan.recheck(self.folder.rows())

    def on_finish(self) -> None:
        lines = list(self.folder.rows())
        self.probe.save(lines, self.folder.path)
        if panels := self.probe.findings(self.run, lines).plot:
            from robustkit.reports.formats.plots import save_plot

            save_plot(panels, self.folder.path / PLOT)
