"""The commands that make no run folder."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import JSON, CommandOption, Overwrite, RunArgument, options_of, taking
from robustkit.cli.output import Reply
from robustkit.runs.settings import JudgeSettings, VictimSettings


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="One run folder, or several to compare.")
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help=".html to read, .md for a pull request, .xml for JUnit, .csv for figures, "
            ".tex for the table of a comparison.",
        ),
    ],
    overwrite: Overwrite = False,
    redact: Annotated[
        bool | None,
        typer.Option(
            "--redact/--no-redact",
            help="Leave out the rows' text. Default: only if a run was made with --redact.",
            show_default=False,
        ),
    ] = None,
) -> Reply:
    """Write a report from run folders. No model is loaded.

    Example: robustkit report runs/before runs/after --out gain.html
    """
    from robustkit.api.report import write_report
    from robustkit.reports.blocks import Paragraph
    from robustkit.reports.formats.terminal import rendered

    path, notices = write_report(runs, out, overwrite, redact)
    return Reply(rendered([*notices, Paragraph(f"Wrote {path}", is_copied=True)]))


@taking(
    *options_of(VictimSettings, without={"precision"}),
    CommandOption(
        "model", "OTHER", "Replay on this served copy, or measure transfer to this model."
    ),
    CommandOption("redact", None, "Keep the rows' text out of all output.", kind=bool | None),
    JSON,
    main="model redact json",
)
def verify(run: RunArgument, **options: Any) -> Reply:
    """Replay every saved flip, or measure how many transfer to another model.

    Example: robustkit verify runs/before --model other-checkpoint
    """
    from robustkit.reports.formats.terminal import rendered
    from robustkit.reports.pages.checks import verification

    as_json = options.pop("json", False)
    found = robustkit.verify(run, **options)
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


@taking(*options_of(JudgeSettings))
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


@taking(JSON, main="json")
def list_methods(**options: Any) -> Reply:
    """Show every method and plugin, what it needs of a model, and what --set can change."""
    from robustkit.cli.catalog import catalog, catalog_tables

    found = catalog()
    if options.get("json"):
        plain = {kind: [entry._asdict() for entry in entries] for kind, entries in found.items()}
        return Reply(dumps(plain, indent=2, default=str))
    return Reply(catalog_tables(found))
