"""`robustkit demo`."""

import robustkit
from robustkit.cli.options import AsJson, Fresh, Out
from robustkit.cli.output import Reply, reply


def command(out: Out = None, fresh: Fresh = False, as_json: AsJson = False) -> Reply:
    """Attack DistilBERT on a few bundled film reviews, into ./runs/demo."""
    return reply(lambda: robustkit.demo(out=out, fresh=fresh), as_json)
