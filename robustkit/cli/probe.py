"""`robustkit probe`."""

from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import (
    AsJson,
    Config,
    Dev,
    Fresh,
    ModelArgument,
    Out,
    RowsOrRun,
    Text,
    Train,
    taking,
)
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import ProbeSettings


@taking(ProbeSettings)
def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="`robustkit list` shows the probes.")],
    model: ModelArgument,
    data: RowsOrRun = None,
    *,
    text: Text = None,
    train: Train = None,
    dev: Dev = None,
    out: Out = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Test whether a model's attention explains it. The same command resumes."""
    options |= {"text": text, "train": train, "dev": dev, "out": out, "fresh": fresh}
    return reply(lambda: robustkit.probe(name, model, data, config=config, **options), as_json)
