"""The commands that train, harden and certify a model."""

from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import (
    AsJson,
    Checkpoint,
    Config,
    Data,
    Dev,
    Fresh,
    LabelledData,
    Out,
    Text,
    TrainableModel,
    taking,
)
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import CertifySettings, HardenSettings, TrainSettings


@taking(TrainSettings)
def train(
    model: TrainableModel,
    data: LabelledData,
    *,
    out: Checkpoint = None,
    dev: Dev = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Train a classifier, and keep its best epoch. The same command resumes."""
    options |= {"dev": dev, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.train(model, data, **options), as_json)


@taking(HardenSettings)
def harden(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="As for train. Any other model that attack takes gets the repair alone.",
        ),
    ],
    data: LabelledData,
    *,
    out: Checkpoint = None,
    dev: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Rows that MODEL was not trained on, to attack before and after hardening.",
            rich_help_panel="Defense",
        ),
    ] = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Train a classifier to be harder to fool, and fit its repair. The same command resumes."""
    options |= {"dev": dev, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.harden(model, data, **options), as_json)


@taking(CertifySettings, without={"language", "precision", "batch_size"})
def certify(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A folder that harden wrote with ranmask or safer."),
    ],
    data: Data = None,
    *,
    text: Text = None,
    out: Out = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Certify how many words can change without changing a smoothed model's answer."""
    options |= {"text": text, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.certify(model, data, **options), as_json)
