"""Writes `docs/reference.md` from the docstrings: `python -m scripts.reference`."""

from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import griffe

from robustkit.runs import settings
from scripts.public_api import SECTIONS, is_importable, shown_name

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference.md"

_INTRODUCTION = """# API reference

These are the Python names that robustkit promises to keep working. One that is shown with its \
package can be imported from there. The others are objects that robustkit hands to your code. \
[Writing your own parts](extending.md) has examples, and [the run folder](run-format.md) describes \
the fields of each result's `run`, `summary` and `rows()`.

`python -m scripts.reference` generates this page from the docstrings."""

_SETTINGS: dict[str, type[settings.Settings]] = {
    "attack": settings.AttackSettings,
    "audit": settings.AuditSettings,
    "compare": settings.CompareSettings,
    "verify": settings.VictimSettings,
    "judge": settings.JudgeSettings,
    "probe": settings.ProbeSettings,
    "train": settings.TrainSettings,
    "harden": settings.HardenSettings,
    "certify": settings.CertifySettings,
}


class Undocumented(Exception):
    """A promised name, or one of its arguments, has no description."""


def render() -> str:
    package = griffe.load("robustkit", search_paths=[ROOT], docstring_parser="google")
    blocks = [_INTRODUCTION]
    for title, entries in SECTIONS.items():
        blocks.append(f"## {title}")
        for path, members in entries.items():
            blocks += _entry(path, package[path.removeprefix("robustkit.")], members.split())
    return "\n\n".join([*blocks, "## Options", *_options()]) + "\n"


def _entry(path: str, thing: Any, names: list[str]) -> Iterator[str]:
    yield f"### {shown_name(path)}"
    if thing.is_function:
        yield f"`{_signature(thing)}`"
    elif is_importable(path) and "dataclass" in thing.labels and _is_built_by_users(path):
        yield f"`{thing.name}({_parameters(thing.members['__init__'], names)})`"
    yield from _described(path, thing)
    members = {name: thing.all_members[name] for name in names}
    # The source alone does not show that a decorator has made a property of a function.
    methods = [
        name
        for name in names
        if callable(getattr(resolve_name(path), name, None)) and members[name].is_function
    ]
    if attributes := {name: each for name, each in members.items() if name not in methods}:
        rows = (
            f"| `{name}` | {' '.join(_described(f'{path}.{name}', each))} |"
            for name, each in attributes.items()
        )
        yield "\n".join(["| Attribute | Meaning |", "|---|---|", *rows])
    for name in methods:
        yield f"#### `{_signature(members[name])}`"
        yield from _described(f"{path}.{name}", members[name])


def _is_built_by_users(path: str) -> bool:
    return path.startswith("robustkit.attacks.")


def _signature(function: Any) -> str:
    return f"{function.name}({_parameters(function)})"


def _parameters(function: Any, only: list[str] | None = None) -> str:
    shown: list[str] = []
    for each in _arguments(function):
        if only is not None and each.name not in only:
            continue
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(each.kind.value, "")
        if each.kind.value == "keyword-only" and not any(part[0] == "*" for part in shown):
            shown.append("*")
        default = "" if stars or each.default is None else f"={each.default}"
        shown.append(f"{stars}{each.name}{default}")
    return ", ".join(shown)


def _arguments(function: Any) -> list[Any]:
    return [each for each in function.parameters if each.name not in ("self", "cls")]


def _described(path: str, thing: Any) -> Iterator[str]:
    if not thing.docstring:
        raise Undocumented(f"{path} has no docstring.")
    documented = set()
    for section in thing.docstring.parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    ):
        kind = section.kind.value
        if kind == "text":
            yield from map(_one_line, section.value.split("\n\n"))
        elif kind == "parameters":
            documented |= {each.name.lstrip("*") for each in section.value}
            yield "\n".join(
                f"- `{each.name}`: {_one_line(each.description)}" for each in section.value
            )
        elif kind in ("returns", "yields"):
            yield f"**{kind.capitalize()}:** {_one_line(section.value[0].description)}"
        elif kind == "raises":
            yield from (
                f"**Raises `{each.annotation}`:** {_one_line(each.description)}"
                for each in section.value
            )
    if thing.is_function and (lacking := {each.name for each in _arguments(thing)} - documented):
        raise Undocumented(f"{path} does not describe {', '.join(sorted(lacking))}.")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _options() -> Iterator[str]:
    yield (
        "The verbs take these as keyword arguments. On the command line, `max_edits=2` is "
        "`--max-edits 2`. `explain` takes those of `probe`."
    )
    verbs: dict[tuple[str, str], list[str]] = {}
    for verb, kind in _SETTINGS.items():
        for name, field in kind.model_fields.items():
            if verb != "audit" or name not in settings.NOT_FOR_AUDITS:
                verbs.setdefault((name, field.description or ""), []).append(verb)
    rows = (
        f"| `{name}` | {', '.join(verbs[name, about])} | {about} |" for name, about in sorted(verbs)
    )
    yield "\n".join(["| Option | Verbs | Meaning |", "|---|---|---|", *rows])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
