"""`robustkit certify`."""

from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import AsJson, Config, Data, Fresh, Out, Text, taking
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import CertifySettings


@taking(CertifySettings, without={"language", "precision", "batch_size"})
def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Hardened with ranmask or safer.")],
    data: Data = None,
    *,
    text: Text = None,
    out: Out = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Bound how many words can change while a smoothed model's answer stands."""
    options |= {"text": text, "out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.certify(model, data, **options), as_json)
