"""`robustkit report`."""

from pathlib import Path
from typing import Annotated

import typer

import robustkit
from robustkit.cli.output import Reply


def command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Several are compared.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help=".html to read, .md for a pull request, .csv for figures."
        ),
    ],
) -> Reply:
    """Write a report from run folders. No model is loaded."""
    from robustkit.reports.terminal import plain

    return Reply(plain(f"Wrote {robustkit.report(*runs, out=out)}"))
