"""The command line: it parses, calls what a Python user would call, and prints."""

from typing import Annotated

import typer

from robustkit.cli import attack, probe, report, train
from robustkit.cli.output import guarded
from robustkit.core.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(guarded(attack.demo))
app.command("audit")(guarded(attack.audit))
app.command("attack")(guarded(attack.attack, shared=True))
app.command("report")(guarded(report.report))
app.command("verify")(guarded(attack.verify))
app.command("export")(guarded(attack.export))
app.command("judge")(guarded(attack.judge))
app.command("explain")(guarded(probe.explain))
app.command("probe")(guarded(probe.probe))
app.command("train")(guarded(train.train, shared=True))
app.command("harden")(guarded(train.harden, shared=True))
app.command("certify")(guarded(train.certify))
app.command("list")(guarded(report.list_methods))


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
