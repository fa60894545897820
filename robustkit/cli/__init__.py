"""The command line: it parses, calls what a Python user would call, and prints."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from robustkit.cli import runs, tools
from robustkit.cli.output import Reply, guarded, stop_on_sigterm
from robustkit.core import __version__
from robustkit.core.redaction import let_redaction_last


class _BareSwitches:
    """Typer would show `<bool>` beside a switch in `--help`, as if it took a value."""

    def get_params(self, ctx: Any) -> list[Any]:
        params: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for param in params:
            if getattr(param, "is_flag", False):
                param.metavar = ""
        return params


class _Subcommand(_BareSwitches, TyperCommand):
    pass


class _Program(_BareSwitches, TyperGroup):
    pass


_COMMANDS: dict[str, Callable[..., Reply]] = {
    "demo": runs.demo,
    "audit": runs.audit,
    "attack": runs.attack,
    "compare": runs.compare,
    "report": tools.report,
    "verify": tools.verify,
    "export": tools.export,
    "judge": tools.judge,
    "explain": runs.explain,
    "probe": runs.probe,
    "train": runs.train,
    "harden": runs.harden,
    "certify": runs.certify,
    "list": tools.list_methods,
}
_DISTRIBUTED = ("audit", "attack", "train", "harden")

app = typer.Typer(
    cls=_Program, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for _name, _command in _COMMANDS.items():
    app.command(_name, cls=_Subcommand)(guarded(_command, shared=_name in _DISTRIBUTED))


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
    let_redaction_last()
    stop_on_sigterm()
    app(prog_name="robustkit")
