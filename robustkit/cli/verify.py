"""`robustkit verify`."""

from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import AsJson, RunArgument, taking
from robustkit.cli.output import Reply
from robustkit.runs.settings import VictimSettings


@taking(VictimSettings, without={"precision"})
def command(
    run: RunArgument,
    *,
    model: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Measure transfer to this model.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Replay every saved success, or measure its transfer to another model."""
    from robustkit.reports.terminal.verify import verification_summary

    found = robustkit.verify(run, model, **options)
    content = found.model_dump_json(indent=2) if as_json else verification_summary(found)
    return Reply(content, 0 if found.passed else 1)
