"""`robustkit export`."""

from pathlib import Path
from typing import Annotated

import typer

import robustkit
from robustkit.cli.options import RunArgument
from robustkit.cli.output import Reply


def command(
    run: RunArgument,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Exact in .jsonl; formula-safe in .csv.")
    ],
) -> Reply:
    """Write a run's adversarial examples, with their true labels."""
    from robustkit.reports.terminal import count, plain

    written = robustkit.export(run, out)
    return Reply(plain(f"Wrote {count(written, 'adversarial example')} to {out}"))
