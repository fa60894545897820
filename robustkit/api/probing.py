"""The `probe` and `explain` verbs."""

import os
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

from robustkit.api import options as opt
from robustkit.api.inputs import data_source, run_folder
from robustkit.api.job import Job
from robustkit.api.results import Interrupted, ProbeResult
from robustkit.api.row_probes import plan_rows
from robustkit.core.errors import InputError
from robustkit.core.progress import announce
from robustkit.data.dataset import DataSource
from robustkit.probes.base import Probe, RowProbe
from robustkit.probes.registry import PROBES
from robustkit.probes.trials import Study
from robustkit.runs.folder import RunFolder
from robustkit.runs.probing import PLOT, ProbeRun, ProbeSummary
from robustkit.runs.resume import adopt, differences
from robustkit.runs.settings import ProbeSettings
from robustkit.runs.training import Schedule, Vocabulary


def probe(
    name: str | Probe[Any],
    model: Any,
    data: Any = None,
    *,
    text: str | Sequence[str] | None = None,
    train: DataSource | None = None,
    dev: DataSource | None = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> ProbeResult:
    """Test whether a model's attention explains it, and save the run. The same call resumes it.

    Args:
        name: One of the probes that `robustkit list` shows, or a `robustkit.probes.RowProbe`.
        model: As for `attack`. The probes that train also take `"bilstm"`, `"cnn"` or `"average"`.
        data: The rows to measure on, as for `attack`. `agreement` also takes an attack's run.
        train: For the probes that train. The default is what `robustkit.train` gave the model.
        dev: The rows that choose each model's best epoch.
        **options: The command line's, such as `limit=200` or `set={"permutation.shuffles": 20}`.
    """
    options = opt.gather(config, options | {"out": out, "train": train, "dev": dev})
    out, train, dev = (options.pop(key, None) for key in ("out", "train", "dev"))
    settings = opt.validate(ProbeSettings, options)
    method, arguments = _configure(name, settings)
    settings = settings.model_copy(update={"set": opt.flatten(arguments)})
    data = data_source(data, text)
    announce("Reading the data and loading the model…", shown=progress)
    if isinstance(method, Study):
        from robustkit.api.trial_probes import plan_trials

        job = plan_trials(method, model, data, train, dev, settings, arguments, progress)
    else:
        assert isinstance(method, RowProbe)
        given = {"train": train, "dev": dev, "epochs": settings.epochs, "vectors": settings.vectors}
        for flag in (flag for flag, value in given.items() if value is not None):
            raise InputError(f"{method.name} trains nothing. Leave out --{flag}.")
        job = plan_rows(method, model, data, settings, progress)
    job.run.parameters = asdict(method) if is_dataclass(method) else {}
    job.run = job.run.model_validate_json(job.run.model_dump_json())  # as it will be read back

    folder = RunFolder(run_folder(out, job.run), method.schema())
    try:
        _record(method, job, folder, fresh)
    except KeyboardInterrupt:
        if not folder.holds_run:
            raise
        raise Interrupted(ProbeResult(folder.path)) from None
    return ProbeResult(folder.path)


def explain(model: Any, data: Any = None, **options: Any) -> ProbeResult:
    """Score each word by attention, rollout, gradient times input, integrated gradients and
    leave-one-out. Given an attack's run as `data`, also measure how far each explanation moves.

    The arguments are `probe`'s. `set={"explain.methods": "attention,gradient"}` picks methods.
    """
    return probe("explain", model, data, **options)


def _configure(
    name: str | Probe[Any], settings: ProbeSettings
) -> tuple[Probe[Any], dict[str, dict[str, Any]]]:
    if isinstance(name, Probe):
        return name, opt.configure({}, settings.set)
    if os.sep in name:
        raise InputError(f"Name the probe first, as in: robustkit probe agreement {name} DATA.")
    kind = PROBES[name]
    shared = {"train": Schedule, "vocabulary": Vocabulary} if issubclass(kind, Study) else {}
    arguments = opt.configure({kind.name: kind, **shared}, settings.set)
    return kind(**arguments[kind.name]), arguments


def _record(
    method: Probe[Any], job: Job, folder: RunFolder[ProbeRun, Any, ProbeSummary], fresh: bool
) -> None:
    with folder.claim():
        done: set[int] = set()
        if folder.holds_run and not fresh:
            saved = folder.header()
            changes = differences(saved, job.run) or job.recheck(folder.rows())
            adopt(folder.path, saved, job.run, changes)
            done = {line.index for line in folder.rows() if not line.broke}
        (folder.path / PLOT).unlink(missing_ok=True)
        with folder.recording(job.run, fresh) as recorder:
            for line in job.lines(done):
                recorder.append(line)
        if panels := method.findings(job.run, list(folder.rows())).plot:
            from robustkit.reports.plots import save_plot

            save_plot(panels, folder.path / PLOT)
