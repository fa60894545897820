"""`robustkit export`."""

from pathlib import Path
from typing import Annotated

import typer

import robustkit
from robustkit.cli.options import Overwrite, RunArgument
from robustkit.cli.output import Reply


def command(
    run: RunArgument,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Exact in .jsonl; formula-safe in .csv.")
    ],
    include_suspect: Annotated[
        bool, typer.Option("--include-suspect", help="Also the flips that the judge doubts.")
    ] = False,
    overwrite: Overwrite = False,
) -> Reply:
    """Write a run's adversarial examples, with their true labels."""
    from robustkit.api.results import load_attack
    from robustkit.reports.terminal.text import count, plain

    result = load_attack(run)
    written = robustkit.export(result, out, include_suspect=include_suspect, overwrite=overwrite)
    message = f"Wrote {count(written, 'adversarial example')} to {out}"
    if left_out := sum(1 for _ in result.successes()) - written:
        message += (
            f". Left out {count(left_out, 'flip')} that the judge doubts; --include-suspect adds "
            "such flips."
        )
    return Reply(plain(message))
