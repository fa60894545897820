"""The commands that explain a model and probe its attention."""

from pathlib import Path
from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import (
    AsJson,
    Config,
    Control,
    Dev,
    Fresh,
    ModelArgument,
    Out,
    Text,
    Train,
    Tuned,
    taking,
)
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import ProbeSettings


@taking(ProbeSettings)
def probe(
    name: Annotated[str, typer.Argument(metavar="NAME", help="`robustkit list` shows the probes.")],
    model: ModelArgument,
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DATA", help="A data file or an attack's run. The probes of heads take corpora."
        ),
    ] = None,
    *,
    text: Text = None,
    train: Train = None,
    dev: Dev = None,
    tuned: Tuned = None,
    control: Control = None,
    out: Out = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Test whether a model's attention explains it. The same command resumes."""
    options |= {"text": text, "train": train, "dev": dev, "out": out, "fresh": fresh}
    options |= {"tuned": tuned, "control": control, "config": config}
    source = data[0] if data and len(data) == 1 else data or None
    return reply(lambda: robustkit.probe(name, model, source, **options), as_json)


@taking(ProbeSettings, without={"epochs", "vectors"})
def explain(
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
    """Score each word by several methods, and show a heat map."""
    options |= {"text": text, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.explain(model, data, **options), as_json)
