"""`robustkit attack`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import robustkit
from robustkit.cli.options import AsJson, Config, Fresh, Out, Text, taking
from robustkit.cli.output import INTERRUPTED, Reply
from robustkit.runs.settings import AttackSettings

if TYPE_CHECKING:
    from robustkit.api.results import AttackResult


@taking(AttackSettings)
def command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A hub name, a folder or file.py:name.")
    ],
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="CSV, TSV, JSON Lines or plain lines.")
    ] = None,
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


def reply(run: Callable[[], "AttackResult"], as_json: bool) -> Reply:
    """An attack's summary, even after Ctrl-C."""
    from robustkit.api.results import Interrupted
    from robustkit.runs.records import Outcome

    try:
        result = run()
        broke = result.summary.outcomes[Outcome.ERROR]
        exit_code = robustkit.RobustkitError.exit_code if broke else int(not result.summary.passed)
    except Interrupted as stop:
        result, exit_code = stop.result, INTERRUPTED
    return Reply(result.summary.model_dump_json(indent=2) if as_json else result, exit_code)
