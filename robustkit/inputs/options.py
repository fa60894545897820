"""From keyword arguments and a config file to checked settings and configured methods."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError, unknown
from robustkit.core.files import read_toml
from robustkit.core.progress import announce
from robustkit.runs.settings import Settings, WorkerSettings, flag_of, split_names

S = TypeVar("S", bound=Settings)
PathLike = str | os.PathLike[str]

_COLLECTIONS = ("list_type", "tuple_type", "set_type", "frozen_set_type", "sequence_str")


class UnknownParameterError(InputError):
    """A key of `--set` that no method of the run has."""

    def __init__(self, path: str, known: Collection[str]) -> None:
        lacking = f"--set {path}: no method of this run has parameters to set."
        super().__init__(str(unknown("--set key", path, known)) if known else lacking)
        self.known = known


class Call(NamedTuple):
    """What a verb was asked, beside its model and its data."""

    options: dict[str, Any]
    out: PathLike | None = None
    fresh: bool = False
    shown: bool = False
    """Whether to show progress."""
    within: Path | None = None
    """Where the default folder goes, if the call is one of many that another run makes alike."""

    @classmethod
    def of(
        cls,
        given: Mapping[str, Any],
        config: PathLike | None,
        out: PathLike | None,
        fresh: bool,
        progress: bool,
    ) -> "Call":
        """The config file may name the folder too."""
        options = gather(config, {**given, "out": out})
        return cls(options, options.pop("out", None), fresh, progress)

    def with_workers(self, work: Callable[[], object]) -> AbstractContextManager[None]:
        """A block in which further processes do the same `work`, if `--workers` asks for any."""
        size = validate(WorkerSettings, {"workers": self.options.get("workers", 1)}).workers
        if size == 1 or not process_group().is_main_process:
            return nullcontext()
        from robustkit.core.workers import leading

        return leading(size, work)

    def announce_loading(self) -> None:
        announce("Reading the data and loading the model…", shown=self.shown)


def gather(config: PathLike | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the config file's options with the given ones, which win. None means not given."""
    from_file = {} if config is None else _read_config(Path(config))
    options = from_file | {name: value for name, value in given.items() if value is not None}
    if "set" in options:
        options["set"] = _parameters(from_file.get("set", {})) | _parameters(options["set"])
    return options


def validate(kind: type[S], options: Mapping[str, Any]) -> S:
    for name in options:
        if name not in kind.model_fields:
            raise unknown("option", name, kind.model_fields)
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise _rejected(flag_of(name), error) from None


def by_name(*groups: Mapping[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """A run's methods in one table. `--set` tells them apart by name, which a plugin may repeat."""
    methods: dict[str, Callable[..., Any]] = {}
    for group in groups:
        if shared := methods.keys() & group.keys():
            raise InputError(
                f"Two methods of this run are called {min(shared)!r}. Use them in separate runs, "
                "or give the plugin another name."
            )
        methods |= group
    return methods


def configure(
    methods: Mapping[str, Callable[..., Any]], parameters: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each method's keyword arguments, from `--set` values checked against its signature."""
    known = {
        f"{name}.{key}": _type_of(parameter)
        for name, method in methods.items()
        for key, parameter in inspect.signature(method, eval_str=True).parameters.items()
    }
    arguments: dict[str, dict[str, Any]] = {name: {} for name in methods}
    for path, value in parameters.items():
        if path not in known:
            raise UnknownParameterError(path, known)
        name, _, key = path.rpartition(".")
        try:
            arguments[name][key] = _converted(value, TypeAdapter(known[path]))
        except ValidationError as error:
            raise _rejected(f"--set {path}", error) from None
    return arguments


def _converted(value: Any, kind: TypeAdapter[Any]) -> Any:
    """Read a value in the form that `robustkit list` shows: `None`, or a list with commas."""
    if value == "None":
        with suppress(ValidationError):
            return kind.validate_python(None)
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        if error.errors()[0]["type"] not in _COLLECTIONS or not isinstance(value, str):
            raise
    return kind.validate_python(split_names(value))


def _type_of(parameter: inspect.Parameter) -> Any:
    """A plugin's parameter may lack an annotation, and then has the type of its default."""
    if parameter.annotation is not parameter.empty:
        return parameter.annotation
    return Any if parameter.default is None else type(parameter.default)


def flatten(arguments: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The result of `configure`, in the form that a run records."""
    return {f"{name}.{key}": v for name, values in arguments.items() for key, v in values.items()}


def _rejected(option: str, error: ValidationError) -> InputError:
    problem = error.errors()[0]
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", problem["ctx"]["expected"])
        return unknown(f"value for {option}:", str(problem["input"]), choices)
    reason = problem["msg"].removeprefix("Value error, ")
    return InputError(f"{option} cannot be {problem['input']!r}. {reason[0].upper()}{reason[1:]}.")


def _read_config(path: Path) -> dict[str, Any]:
    options = read_toml(path, "the config")
    return {name.replace("-", "_"): value for name, value in options.items()}


def _parameters(given: Any) -> dict[str, Any]:
    """`a.b=1`, a list of such, `{"a.b": 1}` or `{"a": {"b": 1}}`, as `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    if isinstance(given, Mapping):
        for name, value in given.items():
            nested = isinstance(value, Mapping)
            flat |= {f"{name}.{key}": v for key, v in value.items()} if nested else {name: value}
        return flat
    for assignment in given if isinstance(given, list | tuple) else [given]:
        path, equals, value = str(assignment).partition("=")
        if not equals:
            raise InputError(f"--set takes NAME.KEY=VALUE, not {assignment!r}.")
        flat[path.strip()] = value.strip()
    return flat
