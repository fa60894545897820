"""The commands that attack a model, and those that work on the flips."""

from pathlib import Path
from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import (
    AsJson,
    Config,
    Data,
    Fresh,
    ModelArgument,
    Out,
    Overwrite,
    Redact,
    RequiredData,
    RunArgument,
    Text,
    taking,
)
from robustkit.cli.output import Reply, reply
from robustkit.runs.settings import (
    NOT_FOR_AUDITS,
    AttackSettings,
    AuditSettings,
    JudgeSettings,
    VictimSettings,
)


@taking(AttackSettings)
def attack(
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


def demo(out: Out = None, fresh: Fresh = False, as_json: AsJson = False) -> Reply:
    """Attack DistilBERT, repair it and attack it again; writes ./runs/demo/report.html."""
    return reply(lambda: robustkit.demo(out=out, fresh=fresh), as_json)


@taking(AuditSettings, hidden=NOT_FOR_AUDITS)
def audit(
    model: ModelArgument,
    data: RequiredData,
    *,
    out: Out = None,
    fresh: Fresh = False,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Attack and probe 100 rows, or --limit, and write a report. The same command resumes."""
    options |= {"out": out, "fresh": fresh, "config": config}
    return reply(lambda: robustkit.audit(model, data, **options), as_json)


@taking(VictimSettings, without={"precision"})
def verify(
    run: RunArgument,
    *,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="OTHER", help="Replay on this served copy, or measure transfer to this model."
        ),
    ] = None,
    redact: Redact = False,
    as_json: AsJson = False,
    **options: Any,
) -> Reply:
    """Replay every saved flip, or measure how many transfer to another model."""
    from robustkit.reports.formats.terminal import rendered
    from robustkit.reports.pages.checks import verification

    found = robustkit.verify(run, model, redact=redact, **options)
    content = found.model_dump_json(indent=2) if as_json else rendered(verification(found))
    return Reply(content, 0 if found.passed else 1)


def export(
    run: RunArgument,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="A .jsonl file, or a .csv that is safe to open in a spreadsheet."
        ),
    ],
    include_suspect: Annotated[
        bool, typer.Option("--include-suspect", help="Also write the flips that the judge doubts.")
    ] = False,
    overwrite: Overwrite = False,
) -> Reply:
    """Write a run's adversarial examples, with their true labels."""
    from robustkit.api.results import load_attack
    from robustkit.core.errors import count
    from robustkit.reports.formats.terminal import plain

    result = load_attack(run)
    written = robustkit.export(result, out, include_suspect=include_suspect, overwrite=overwrite)
    message = f"Wrote {count(written, 'adversarial example')} to {out}"
    if left_out := sum(1 for _ in result.successes()) - written:
        message += (
            f". Left out {count(left_out, 'flip')} that the judge doubts; --include-suspect adds "
            "such flips."
        )
    return Reply(plain(message))


@taking(JudgeSettings)
def judge(
    pairs: Annotated[
        str, typer.Argument(metavar="PAIRS", help="A table with the columns original and edited.")
    ],
    *,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE.csv", help="The table to write, with the new columns score and valid."
        ),
    ],
    overwrite: Overwrite = False,
    **options: Any,
) -> Reply:
    """Score how well each edited text keeps its original's meaning."""
    return Reply(robustkit.judge(pairs, out, overwrite=overwrite, **options))
