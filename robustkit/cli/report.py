"""The commands that only show things: `report` and `list`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from robustkit.cli.options import AsJson, Overwrite
from robustkit.cli.output import Reply


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="One run folder, or several to compare.")
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help=".html to read, .md for a pull request, .xml for JUnit, .csv for figures.",
        ),
    ],
    overwrite: Overwrite = False,
    redact: Annotated[
        bool | None,
        typer.Option(
            "--redact/--no-redact",
            help="Leave out the rows' text. Default: only if a run was made with --redact.",
            show_default=False,
        ),
    ] = None,
) -> Reply:
    """Write a report from run folders. No model is loaded."""
    from robustkit.api.report import write_report
    from robustkit.reports.blocks import Paragraph
    from robustkit.reports.formats.terminal import rendered

    path, notices = write_report(runs, out, overwrite, redact)
    return Reply(rendered([*notices, Paragraph(f"Wrote {path}", is_copied=True)]))


def list_methods(as_json: AsJson = False) -> Reply:
    """Show every method and plugin, what it needs of a model, and what --set can change."""
    from robustkit.cli.catalog import catalog, catalog_tables

    found = catalog()
    if as_json:
        plain = {kind: [entry._asdict() for entry in entries] for kind, entries in found.items()}
        return Reply(json.dumps(plain, indent=2, default=str))
    return Reply(catalog_tables(found))
