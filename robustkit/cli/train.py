"""`robustkit train`."""

from typing import Any

import robustkit
from robustkit.cli.options import (
    AsJson,
    Checkpoint,
    Config,
    Dev,
    Fresh,
    LabelledData,
    Student,
    taking,
)
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import TrainSettings


@taking(TrainSettings)
def command(
    model: Student,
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
