"""The `audit` verb."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robustkit.api.redaction import redactable
from robustkit.api.results import AuditResult
from robustkit.attacks.running.preconditions import check_gates
from robustkit.attacks.running.session import own_folder
from robustkit.auditing.parts import STEPS, chosen
from robustkit.auditing.repair import changes_in_clean_rows
from robustkit.auditing.run import Auditor, AuditSession, audit_header, most_queries, plan_attacks
from robustkit.core.errors import InputError
from robustkit.core.progress import announce
from robustkit.data import REVIEWS
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.metering import limit_texts, metered
from robustkit.inputs.options import PathLike
from robustkit.inputs.sources import LoadedModel, model_source, open_model_for, read_rows
from robustkit.runs.attack.baseline import compare
from robustkit.runs.audit import AUDIT, AuditFolder, AuditPart
from robustkit.runs.settings import NOT_FOR_AUDITS, AuditSettings

ROWS = 100


@redactable
def audit(
    model: Any,
    data: DataSource,
    *,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> AuditResult:
    """Attack a classifier in several ways, probe it, and write one report. The same call resumes.

    The headline and the gates count a row as flipped if any of the attacks flips it. The attacks
    are then made afresh behind the built-in repair, to show what it would win back.

    Args:
        model: As for `attack`.
        data: As for `attack`.
        out: The run folder. The default is under `./runs`, and follows from the other arguments.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: As for `attack`, but `limit` is 100 unless given. `parts="synonym,agreement"`
            picks the parts to run.
    """
    options = {"limit": ROWS} | opt.gather(config, options | {"out": out})
    out = options.pop("out", None)
    for name in options.keys() & NOT_FOR_AUDITS:
        raise InputError(f"audit chooses its own attacks. Leave out --{name}, or use --parts.")
    settings = opt.validate(AuditSettings, options)
    parts = [AuditPart(name=name, kind=STEPS[name].kind) for name in chosen(settings)]
    if not any(part.kind == "attack" for part in parts):
        raise InputError("--parts names no attack. Add one, or use robustkit probe.")
    announce("Reading the data and loading the model…", shown=progress)
    data = list(data) if isinstance(data, Iterator) else data
    with metered(AUDIT.kind, model, data, options, out, not fresh, progress):
        dataset = read_rows(data, settings)
        loaded = open_model_for(dataset, model, settings)
        opened = LoadedModel(loaded, model_source(model))
        plans = plan_attacks(opened, data, settings, parts, progress)
        run = audit_header(settings, plans, parts)
        plan = [*plans.values()][-1]  # the session keeps it, and the last has no helper models
        folder = AuditFolder(own_folder(out, run, plan, AUDIT), AUDIT)
        baseline = check_gates(run, plan.rows, folder)
        limit_texts(loaded, most_queries(plans, parts, settings), run.model.random)
        with AuditSession(folder, run, fresh, progress, plan).open() as session:
            Auditor(session).run_parts(plans, opened, data)
            run.clean_changes = changes_in_clean_rows(loaded, run, dataset)
            if baseline:
                run.comparison = compare(baseline, run, folder.rows())
    return AuditResult(folder.path)


MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_PARTS = "synonym,typo,repair,explain,agreement"


def demo(*, out: PathLike | None = None, fresh: bool = False) -> AuditResult:
    """Attack DistilBERT on a few bundled film reviews, repair it, attack again and write a report.

    The first call downloads 910 MB.

    Args:
        out: The run folder. The default is `runs/demo`.
        fresh: Discard the run that the folder holds.
    """
    return audit(MODEL, REVIEWS, parts=_PARTS, out=out or Path("runs/demo"), fresh=fresh)
