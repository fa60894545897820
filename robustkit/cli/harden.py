"""`robustkit harden`."""

from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import AsJson, Checkpoint, Config, Fresh, LabelledData, Student, taking
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import HardenSettings


@taking(HardenSettings)
def command(
    model: Student,
    data: LabelledData,
    *,
    out: Checkpoint = None,
    dev: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Rows to attack before and after.", rich_help_panel="Defense"
        ),
    ] = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Fine-tune a classifier so that it is harder to fool. The same command resumes."""
    options |= {"dev": dev, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.harden(model, data, **options), as_json)
