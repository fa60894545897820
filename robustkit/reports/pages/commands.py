"""Building commands from a run's header, and the last section of a page."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from robustkit.reports.blocks import Block, Command, Section, TableBlock, section
from robustkit.reports.marks import HIDDEN, spelled
from robustkit.runs.attack.records import AttackRun
from robustkit.runs.attack.task import usual_attacks
from robustkit.runs.base import Line, Run
from robustkit.runs.comparison import CompareRun
from robustkit.runs.probe import ProbeRun
from robustkit.runs.settings import NOT_FOR_AUDITS, REPEATED, flag_of
from robustkit.runs.train import TrainRun

_PLACEHOLDERS = ("MODEL", "DATA", "DEV", "TRAIN", "EARLIER", "PROBE")


class _Object(str):
    """Stands for an object that was given in Python, which no command line can name."""


class _Repeated(tuple[str, ...]):
    """Values that each get the flag, since one of them may hold commas."""


def command(words: Sequence[str], options: Mapping[str, Any], after: Run | None = None) -> str:
    """Build a quoted command. A positional word that starts with a dash gets the prefix `./`.

    It is a call in Python if the run that it comes `after` was given objects.
    """
    if after and _objects(after):
        arguments = [word if word in _PLACEHOLDERS else repr(word) for word in words[1:]]
        for name, value in options.items():
            if value is not None and value is not False and value != {}:
                arguments.append(f"{name}={_in_python(value)}")
        return f"robustkit.{words[0]}({', '.join(arguments)})"
    placed = (f"./{word}" if word.startswith("-") else word for word in words)
    return " ".join(map(_quoted, ["robustkit", *placed, *_flags(options)]))


def explained(step: Command, run: Run) -> Command:
    """Mark a call in Python as such, and say what stands for the run's objects."""
    if not (objects := _objects(run)):
        return step
    used = [each for each in objects.values() if re.search(rf"[=(]{each}\b", step.line)]
    note = f" In place of {' and '.join(used)}, give what you gave this run." if used else ""
    return step._replace(why=step.why + note, language="python")


def _objects(run: Run) -> dict[str, _Object]:
    """The options that were given as objects. The record has their names in angle brackets."""
    options = run.settings.model_dump(mode="json", include={"threat", "preprocess"})
    names = [name for name, value in options.items() if re.search("(^|,)<", _shown(value))]
    if isinstance(run, AttackRun) and run.given_attacks:
        names.append("attack")
    if isinstance(run, ProbeRun) and not run.registered:
        names.append("probe")
    return {name: _Object(name.upper()) for name in names}


def _in_python(value: Any) -> str:
    if isinstance(value, _Object) or value in _PLACEHOLDERS:
        return str(value)
    return repr(str(value) if isinstance(value, PurePath) else value)


def again(run: Run, model: str | None = None, /, **changes: Any) -> str:
    """Rebuild the run's command, on another `model` or with `changes` to its options."""
    options = chosen(run)
    verb, data = [run.kind], [data_of(run)]
    if isinstance(run, ProbeRun):
        verb = ["probe", options.pop("probe", run.kind)] if run.kind != "explain" else verb
        options |= {name: files for name, files in run.given.items() if name != "data"}
        data = run.given.get("data", data if run.data.text_columns else [])
    if changes.get("text"):
        data = []
    if isinstance(run, CompareRun):
        given = [name or "MODEL" for name in run.models]
        model, data = given[0], [*given[1:], *data]
        options |= {name: _Repeated(options.get(name, ())) for name in ("threat", "defense")}
    if isinstance(run, TrainRun) and run.dev:
        options["dev"] = run.dev.name if run.dev.source else "DEV"
    return command([*verb, model or model_of(run), *data], options | changes, run)


def chosen(run: Run) -> dict[str, Any]:
    """Return the options that differ from their defaults."""
    options = run.settings.model_dump(mode="json", exclude_defaults=True, exclude=_unset(run))
    if type(run) is AttackRun:  # whose default attacks depend on the other options
        options.pop("attack", None)
        if (attacks := run.settings.attack) != usual_attacks(run.settings):
            options["attack"] = list(attacks)
    return options | _objects(run)


def _unset(run: Run) -> set[str]:
    """Return the options to omit. An audit chooses its own attacks, so it takes none for them."""
    return set(NOT_FOR_AUDITS if run.kind == "audit" else ())


def model_of(run: Run) -> str:
    return "MODEL" if run.model.name.startswith("<") and not run.model.source else run.model.name


def data_of(run: Run) -> str:
    return run.data.name if run.data.source else "DATA"


def settings(run: Run, *more: Block, lines: Sequence[Line] = ()) -> list[Section]:
    """Build the section on the method, with the command that reproduces the run.

    If the data was a single text and not a file, the text is read from the records in `lines` and
    given as --text.
    """
    typed = lines and run.data.rows == 1 and not (run.data.source or run.data.label_column)
    text = getattr(lines[0], "original", None) if typed else None
    options = {name: value for name, value in run.settings if name not in _unset(run)}
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    fingerprints = ", ".join(
        f"{name.replace('_', ' ')} {each}" for name, each in run.fingerprints if each
    )
    rows = [
        ["Model", run.model.name],
        ["Classes", ", ".join(run.model.classes)],
        ["Data", "" if text else run.data.name],
        *([flag_of(name), _shown(value)] for name, value in options.items()),
        ["Started", f"{run.started:%Y-%m-%d %H:%M} UTC"],
        ["Versions", versions],
        ["Fingerprints", fingerprints],
    ]
    line, why = again(run, text=text), "This command reproduces the run."
    if placeholders := [
        word for word in ("MODEL", "DATA", "DEV") if word in re.split("[ (),=]", line)
    ]:
        why += f" Replace {' and '.join(placeholders)}, which the run did not load from a file."
    table = TableBlock([], [row for row in rows if row[1]])
    return section("Method and settings", explained(Command(why, line), run), *more, table)


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = flag_of(name)
        if name == "set":
            for key, each in value.items():
                yield from (flag, f"{key}={_shown(each) or each}") if each is not None else ()
        elif value is True:
            yield flag
        else:
            is_repeated = name in (*REPEATED, "text") or isinstance(value, _Repeated)
            for shown in filter(None, value if is_repeated and value else [_shown(value)]):
                yield from [f"{flag}={shown}"] if shown.startswith("-") else [flag, shown]


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}={each}".removeprefix("=") for key, each in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "" if value is None or value is False else str(value)


def _quoted(word: str) -> str:
    """Quote a word for the shell. Invisible characters become escapes, so they survive copying."""
    if not HIDDEN.search(word):
        return shlex.quote(word)
    return "$'" + spelled(word.replace("\\", "\\\\").replace("'", "\\'")) + "'"
