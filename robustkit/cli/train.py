"""`robustkit train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import AsJson, Config, Dev, Fresh, taking
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import TrainSettings


@taking(TrainSettings)
def command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A hub name, a folder, bilstm, cnn or average.")
    ],
    data: Annotated[str, typer.Argument(metavar="DATA", help="CSV, TSV or JSON Lines, labelled.")],
    *,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Receives the checkpoint. Default: in ./runs.",
            rich_help_panel="Run",
        ),
    ] = None,
    dev: Dev = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Train a classifier, and keep its best epoch. The same command resumes."""
    options |= {"dev": dev, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.train(model, data, **options), as_json)
