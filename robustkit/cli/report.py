"""`robustkit report`."""

from pathlib import Path
from typing import Annotated

import typer

from robustkit.cli.options import Overwrite
from robustkit.cli.output import Reply


def command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Several are compared.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help=".html to read, .md for a pull request, .csv for figures."
        ),
    ],
    overwrite: Overwrite = False,
) -> Reply:
    """Write a report from run folders. No model is loaded."""
    from robustkit.api.report import write_report
    from robustkit.reports.terminal.layout import noticed, stacked
    from robustkit.reports.terminal.text import plain

    path, notices = write_report(runs, out, overwrite)
    return Reply(stacked([[noticed(each) for each in notices], [plain(f"Wrote {path}")]]))
