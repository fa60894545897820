"""`robustkit attack`."""

from typing import Any

import robustkit
from robustkit.cli.options import AsJson, Config, Data, Fresh, ModelArgument, Out, Text, taking
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import AttackSettings


@taking(AttackSettings)
def command(
    model: ModelArgument,
    data: Data = None,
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
