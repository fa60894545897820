"""`robustkit demo`."""

import robustkit
from robustkit.cli.options import AsJson, Fresh, Out
from robustkit.cli.output import Reply, reply


def command(out: Out = None, fresh: Fresh = False, as_json: AsJson = False) -> Reply:
    """Attack and explain DistilBERT on bundled reviews; writes ./runs/demo/report.html."""
    return reply(lambda: robustkit.demo(out=out, fresh=fresh), as_json)
