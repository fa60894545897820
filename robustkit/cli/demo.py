"""`robustkit demo`."""

import robustkit
from robustkit.cli.attack import reply
from robustkit.cli.options import AsJson
from robustkit.cli.output import Reply


def command(as_json: AsJson = False) -> Reply:
    """Attack DistilBERT on a few bundled film reviews, into ./runs/demo."""
    return reply(robustkit.demo, as_json)
