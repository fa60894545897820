"""`robustkit audit`."""

from typing import Any

import robustkit
from robustkit.cli.options import AsJson, Config, Fresh, ModelArgument, Out, RequiredData, taking
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import NOT_FOR_AUDITS, AuditSettings


@taking(AuditSettings, hidden=NOT_FOR_AUDITS)
def command(
    model: ModelArgument,
    data: RequiredData,
    *,
    out: Out = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Attacks, probes and one report, on 100 rows or --limit. The same command resumes."""
    options |= {"out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.audit(model, data, **options), as_json)
