"""The `demo` verb."""

from pathlib import Path

from robustkit.api.attacking import attack
from robustkit.api.options import PathLike
from robustkit.api.results import AttackResult
from robustkit.data.samples import REVIEWS

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def demo(*, out: PathLike | None = None, fresh: bool = False) -> AttackResult:
    """Attack DistilBERT on a few bundled film reviews. The first call downloads 820 MB."""
    return attack(MODEL, REVIEWS, out=out or Path("runs/demo"), fresh=fresh)
