"""`robustkit explain`."""

from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import AsJson, Config, Fresh, ModelArgument, Out, Text, taking
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import ProbeSettings


@taking(ProbeSettings, without={"epochs", "vectors"})
def command(
    model: ModelArgument,
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A file of rows, or an attack's run.")
    ] = None,
    *,
    text: Text = None,
    out: Out = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Score each word by five methods, and show a heat map."""
    options |= {"text": text, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.explain(model, data, **options), as_json)
