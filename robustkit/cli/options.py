"""Command-line flags made from the settings classes, so that each is declared once."""

import inspect
from collections.abc import Callable, Collection, Iterator
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from robustkit.cli.output import Reply
from robustkit.runs.settings import REPEATED, Settings, flag_of

Command = Callable[..., Reply]

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A hub name, a folder, a URL, file.py:name or a plugin's name:location.",
    ),
]
TrainableModel = Annotated[
    str, typer.Argument(metavar="MODEL", help="A hub name, a folder, bilstm, cnn or average.")
]
SOURCES = "CSV, TSV, JSON, Excel, plain lines, a folder for each class or a hub name"
_DATA = typer.Argument(metavar="DATA", help=f"{SOURCES}.")
Data = Annotated[str | None, _DATA]
RequiredData = Annotated[str, _DATA]
LabelledData = Annotated[str, typer.Argument(metavar="DATA", help=f"{SOURCES}, with labels.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that this command did not write.")
]


class CommandOption(NamedTuple):
    """An option of a command. Its value is None where it is not given."""

    name: str
    metavar: str | None
    about: str
    panel: str = "Run"
    kind: Any = str | None

    def parameter(self, is_main: bool, is_hidden: bool) -> inspect.Parameter:
        option = typer.Option(
            flag_of(self.name),
            metavar=self.metavar,
            help=self.about,
            rich_help_panel=None if is_main else self.panel,
            hidden=is_hidden,
        )
        annotation = Annotated[self.kind, option]  # type: ignore[name-defined]
        return inspect.Parameter(self.name, _KEYWORD, default=None, annotation=annotation)


_KEYWORD = inspect.Parameter.KEYWORD_ONLY
TEXT = CommandOption(
    "text", "TEXT", "One text in place of DATA. Give it twice for a pair.", "Data", list[str] | None
)
OUT = CommandOption("out", "DIR", "The run folder. Default: in ./runs.")
FRESH = CommandOption("fresh", None, "Discard the run that the folder holds.", kind=bool | None)
CONFIG = CommandOption("config", "FILE", "Options in a TOML file.")
JSON = CommandOption("json", None, "Print only the result, as JSON.", kind=bool | None)


def options_of(kind: type[Settings], without: Collection[str] = ()) -> Iterator[CommandOption]:
    """A flag for each field. Values stay strings, since the settings check and convert them."""
    for base in (base for base in kind.__mro__ if "group" in vars(base)):
        for name in (name for name in inspect.get_annotations(base) if name not in without):
            field = kind.model_fields[name]
            default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
            shown = "" if default in (None, "", {}) or default is False else f" Default: {default}."
            flag = CommandOption(
                name, field.title, f"{field.description}{shown}", vars(base)["group"]
            )
            if isinstance(default, bool):
                yield flag._replace(kind=bool | None)
            else:
                yield flag._replace(kind=list[str] | None) if name in REPEATED else flag


def taking(
    *flags: CommandOption, main: str = "", hidden: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command these flags. Its `**options` get those that the user gave.

    `--help` shows the `main` ones first, in that order, and the others below by topic. The `hidden`
    ones are accepted only so that the verb can say why it refuses them.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> Reply:
            return command(**{k: v for k, v in given.items() if k not in named or v is not None})

        named, first = {flag.name: flag for flag in flags}, main.split()
        added = (
            named[n].parameter(n in first, n in hidden) for n in dict.fromkeys([*first, *named])
        )
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        run.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        return run

    return decorate
