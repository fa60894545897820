"""The `probe` and `explain` verbs."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from robustkit.api.redaction import redactable
from robustkit.api.results import ProbeResult
from robustkit.core.errors import InputError
from robustkit.core.hashing import is_users_own
from robustkit.core.progress import announce
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.metering import metered
from robustkit.inputs.sources import data_source, run_folder
from robustkit.models.sources import adapter_versions
from robustkit.probes.base import Probe, RowProbe
from robustkit.probes.heads.finetune import NegationFinetune
from robustkit.probes.heads.relation import Heads
from robustkit.probes.registry import PROBES
from robustkit.probes.retraining.base import RetrainingProbe
from robustkit.probes.running.heads import plan_finetune, plan_heads
from robustkit.probes.running.plan import ProbePlan, ProbeRequest
from robustkit.probes.running.rows import plan_rows
from robustkit.runs.folder import PLOT, RunFolder
from robustkit.runs.probe import REVISION, ProbeRun, ProbeSummary
from robustkit.runs.session import EARLIER_RULES, RunSession, first_free
from robustkit.runs.settings import ProbeSettings, ServerSettings
from robustkit.runs.train import Schedule, Vocabulary


@redactable
def probe(
    name: str | Probe[Any],
    model: Any,
    data: Any = None,
    *,
    text: str | Sequence[str] | None = None,
    train: DataSource | None = None,
    dev: DataSource | None = None,
    tuned: Any = None,
    control: Any = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> ProbeResult:
    """Test whether a model's attention explains it, and save the run. The same call resumes it.

    Args:
        name: One of the probes that `robustkit list` shows, or a `RowProbe` object.
        model: As for `attack`. The probes that train also take `"bilstm"`, `"cnn"` or `"average"`.
        data: The rows to measure on, as for `attack`. `agreement` also takes an attack's run, and
            the probes of heads take a corpus or a list of them.
        text: One text, or the two of a pair, in place of `data`.
        train: The training rows for a probe that trains. The default is those that `train` used.
        dev: The rows that choose each trained model's best epoch.
        tuned: For the probes of heads, a model that was fine-tuned from `model`, or a list of them.
        control: For `negation-finetune`, such models from a control task.
        out: The run folder. The default is under `./runs`, and follows from the other arguments.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's, such as `limit=200` or `set={"permutation.shuffles": 20}`.
    """
    files = {"train": train, "dev": dev, "tuned": tuned, "control": control}
    options = opt.gather(config, options | files | {"out": out})
    out, given = (
        options.pop("out", None),
        {key: options.pop(key) for key in files if key in options},
    )
    settings = opt.validate(ProbeSettings, options)
    method, arguments = configure_probe(name, settings)
    if not hasattr(method, "line"):
        raise InputError(f"The probe {method.name} needs `line`, the class of its records.")
    settings = settings.model_copy(update={"set": opt.flatten(arguments)})
    particular = given | {"text": text, "epochs": settings.epochs, "vectors": settings.vectors}
    if not isinstance(method, RowProbe):
        wrappers: tuple[str, ...] = ("positive", "threshold", "prompt", "preprocess", "windows")
        wrappers += tuple(ServerSettings.model_fields)
        particular |= {name: getattr(settings, name) or None for name in wrappers}
    for flag, value in particular.items():
        if value is not None and flag not in method.takes:
            raise InputError(
                f"{method.name} does not use --{flag.replace('_', '-')}. Leave it out."
            )
    announce("Reading the data and loading the model…", shown=progress)
    request = ProbeRequest(model, data, settings, given, arguments, progress)
    counting = metered(method.name, model, data, options, out, not fresh, progress)
    with counting if isinstance(method, RowProbe) else nullcontext():
        plan = _plan(method, request, text)
        return _run(
            method, plan, _header(plan.run, method, given | {"data": data}), out, fresh, progress
        )


def _run(
    method: Probe[Any],
    plan: ProbePlan,
    run: ProbeRun,
    out: opt.PathLike | None,
    fresh: bool,
    shown: bool,
) -> ProbeResult:
    def holds_another(path: Path) -> bool:
        earlier = RunFolder(path, method.schema())
        return earlier.holds_run and bool(plan.recheck(earlier.rows()))

    path = run_folder(out, run)
    folder = RunFolder(first_free(path, holds_another) if out is None else path, method.schema())
    with _ProbeSession(folder, run, fresh, shown, method, plan).open() as session:
        for record in plan.records(session.done):
            session.append(record)
    return ProbeResult(folder.path)


def explain(model: Any, data: Any = None, **options: Any) -> ProbeResult:
    """Score each word by several attribution methods.

    The default methods are attention, rollout, gradient times input, integrated gradients and
    leave-one-out. Decomposition, gradient-weighted attention and Shapley values can be picked too.

    Args:
        model: As for `attack`.
        data: The rows to explain. Given an attack's run, it also measures how far each explanation
            moves under the attack.
        **options: As for `probe`. `set={"explain.methods": "attention,gradient"}` picks methods.
    """
    return probe("explain", model, data, **options)


def _header(planned: ProbeRun, method: Probe[Any], given: dict[str, Any]) -> ProbeRun:
    """The planned header with what every probe records, in the form that is read back later."""
    plugins = PROBES.versions([method.name]) | adapter_versions(planned.model.source)
    shared = {
        "given": _paths(given),
        "versions": plugins | planned.versions,
        "unit": method.unit,
        "revision": REVISION,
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
    if isinstance(name, Probe):
        return name, opt.configure({}, settings.set)
    if os.sep in name:
        raise InputError(f"Name the probe first, as in: robustkit probe agreement {name} DATA.")
    build = PROBES[name]
    default = build()
    parts = {"train": (Schedule, "epochs"), "vocabulary": (Vocabulary, "vectors")}
    shared = {part: own for part, (own, flag) in parts.items() if flag in default.takes}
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
    if isinstance(method, RowProbe):
        return plan_rows(method, request)
    from robustkit.probes.running.retraining import plan_retraining

    assert isinstance(method, RetrainingProbe)
    return plan_retraining(method, request)


@dataclass
class _ProbeSession(RunSession[ProbeRun, Any, ProbeSummary]):
    probe: Probe[Any]
    plan: ProbePlan

    def changes(self, saved: ProbeRun) -> list[str]:
        if saved.kind == self.run.kind and is_dataclass(self.probe):
            # A run from before a parameter existed was measured as its default measures.
            usual = [f.name for f in fields(self.probe) if getattr(self.probe, f.name) == f.default]
            saved.parameters = {key: self.run.parameters[key] for key in usual} | saved.parameters
        return super().changes(saved) or self.plan.recheck(self.folder.rows())

    def reason_to_repeat(self, saved: ProbeRun) -> str | None:
        if saved.revision != self.run.revision and isinstance(self.probe, RowProbe):
            return EARLIER_RULES
        return super().reason_to_repeat(saved)

    def on_finish(self) -> None:
        if panels := self.probe.findings(self.run, self.folder.rows()).plot:
            from robustkit.reports.plots import save_plot

            save_plot(panels, self.folder.path / PLOT)
