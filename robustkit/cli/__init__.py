"""The command line: it parses, calls what a Python user would call, and prints."""

from typing import Annotated

import typer

from robustkit.cli import (
    attack,
    audit,
    catalog,
    certify,
    demo,
    explain,
    export,
    harden,
    judge,
    probe,
    report,
    train,
    verify,
)
from robustkit.cli.output import guarded
from robustkit.core.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(guarded(demo.command))
app.command("audit")(guarded(audit.command))
app.command("attack")(guarded(attack.command, shared=True))
app.command("report")(guarded(report.command))
app.command("verify")(guarded(verify.command))
app.command("export")(guarded(export.command))
app.command("judge")(guarded(judge.command))
app.command("explain")(guarded(explain.command))
app.command("probe")(guarded(probe.command))
app.command("train")(guarded(train.command, shared=True))
app.command("harden")(guarded(harden.command, shared=True))
app.command("certify")(guarded(certify.command))
app.command("list")(guarded(catalog.command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"robustkit {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find out how easily a text classifier is fooled, harden it, and test its attention."""


def main() -> None:
    app(prog_name="robustkit")
