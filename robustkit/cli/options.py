"""Command-line options made from the settings classes, so that each is declared once."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from pydantic.fields import FieldInfo

from robustkit.runs.settings import Settings, flag_of

Command = TypeVar("Command", bound=Callable[..., Any])


def _option(panel: str, flag: str, metavar: str | None, about: str, hidden: bool = False) -> Any:
    return typer.Option(flag, metavar=metavar, help=about, rich_help_panel=panel, hidden=hidden)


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
Checkpoint = Annotated[
    Path | None,
    _option("Run", "--out", "DIR", "The folder for the checkpoint. Default: in ./runs."),
]
Tuned = Annotated[
    str | None,
    _option("Heads", "--tuned", "DIR[,DIR]", "Checkpoints fine-tuned from MODEL, to compare with."),
]
Control = Annotated[
    str | None,
    _option(
        "Heads", "--control", "DIR[,DIR]", "For negation-finetune: checkpoints of a control task."
    ),
]
Train = Annotated[
    str | None,
    _option(
        "Training", "--train", "FILE", "Labelled rows. Default: those that MODEL was trained on."
    ),
]
Dev = Annotated[
    str | None,
    _option(
        "Training",
        "--dev",
        "FILE",
        "Rows that choose the best epoch. Default: a tenth of the data.",
    ),
]
Text = Annotated[
    list[str] | None,
    _option("Data", "--text", "TEXT", "One text in place of DATA. Give it twice for a pair."),
]
Out = Annotated[Path | None, _option("Run", "--out", "DIR", "The run folder. Default: in ./runs.")]
Fresh = Annotated[bool, _option("Run", "--fresh", None, "Discard the run that the folder holds.")]
Config = Annotated[Path | None, _option("Run", "--config", "FILE", "Options in a TOML file.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that this command did not write.")
]
Redact = Annotated[bool, _option("Run", "--redact", None, "Keep the rows' text out of all output.")]
AsJson = Annotated[bool, _option("Run", "--json", None, "Print only the result, as JSON.")]


def taking(
    kind: type[Settings], without: Collection[str] = (), hidden: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command's `**options` one flag for each of the settings' fields.

    The `hidden` flags are accepted only so that the verb can say why it refuses them.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        groups = [base for base in kind.__mro__ if "group" in vars(base)]
        flags = [
            _flag(name, kind.model_fields[name], vars(base)["group"], name in hidden)
            for base in groups
            for name in inspect.get_annotations(base)
            if name not in without
        ]
        arguments = [p for p in own if p.kind is not p.KEYWORD_ONLY]
        command.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[*arguments, *flags, *own[len(arguments) :]]
        )
        return command

    return decorate


def _flag(name: str, field: FieldInfo, panel: str, hidden: bool) -> inspect.Parameter:
    """Values stay strings, and None where not given: the settings check and convert them."""
    default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
    kind: Any = str | None
    if isinstance(default, bool):
        kind = bool | None
    elif name in ("set", "protect"):
        kind = list[str] | None
    shown = "" if default in (None, "", {}) or default is False else f" Default: {default}."
    flag = _option(panel, flag_of(name), field.title, f"{field.description}{shown}", hidden)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, flag]
    )
