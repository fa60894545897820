"""`robustkit judge`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import Overwrite, taking
from robustkit.cli.output import Reply
from robustkit.runs.settings import JudgeSettings


@taking(JudgeSettings)
def command(
    pairs: Annotated[
        str, typer.Argument(metavar="PAIRS", help="A table with the columns original and edited.")
    ],
    *,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table, with score and valid.")],
    overwrite: Overwrite = False,
    **options: Any,
) -> Reply:
    """Score how well each edited text keeps its original's meaning."""
    return Reply(robustkit.judge(pairs, out, overwrite=overwrite, **options))
