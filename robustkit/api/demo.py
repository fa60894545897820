"""The `demo` verb."""

from pathlib import Path

from robustkit.api.audit.run import audit
from robustkit.api.options import PathLike
from robustkit.api.results import AuditResult
from robustkit.data.samples import REVIEWS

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
