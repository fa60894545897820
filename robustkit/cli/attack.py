"""`robustkit attack`."""

from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import AsJson, Config, Fresh, ModelArgument, Out, Text, taking
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import AttackSettings


@taking(AttackSettings)
def command(
    model: ModelArgument,
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="CSV, TSV, JSON Lines or plain lines.")
    ] = None,
    *,
    text: Text = None,
    out: Out = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Attack a classifier on each row of DATA. The same command resumes."""
    options |= {"text": text, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.attack(model, data, **options), as_json)
