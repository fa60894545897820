"""The `audit` and `demo` verbs."""

from pathlib import Path
from typing import Any, Unpack

from robustkit.api.options import AuditOptions
from robustkit.api.redaction import redactable
from robustkit.api.report import report
from robustkit.api.results import AuditResult
from robustkit.auditing.run import run_audit
from robustkit.data import REVIEWS
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.options import PathLike
from robustkit.runs.folder import REPORT

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_PARTS = "synonym,typo,repair,explain,agreement"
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
    **options: Unpack[AuditOptions],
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
    call = opt.Call.of(options, config, out, fresh, progress)
    call.options.setdefault("limit", ROWS)
    return AuditResult(run_audit(model, data, call, _write_report))


def _write_report(folder: Path) -> None:
    report(folder, out=folder / REPORT, overwrite=True)


def demo(*, out: PathLike | None = None, fresh: bool = False) -> AuditResult:
    """Attack DistilBERT on a few bundled film reviews, repair it, attack again and write a report.

    The first call downloads 910 MB.

    Args:
        out: The run folder. The default is `runs/demo`.
        fresh: Discard the run that the folder holds.
    """
    return audit(MODEL, REVIEWS, parts=_PARTS, out=out or Path("runs/demo"), fresh=fresh)
