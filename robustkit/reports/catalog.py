"""The table of methods."""

from typing import Any, NamedTuple

from rich.console import Group
from rich.table import Table
from rich.text import Text


class Entry(NamedTuple):
    name: str
    about: str
    needs: list[str]
    parameters: dict[str, Any]


def catalog_tables(catalog: dict[str, list[Entry]]) -> Group:
    return Group(*(_table(kind, entries) for kind, entries in catalog.items()))


def _table(kind: str, entries: list[Entry]) -> Table:
    table = Table(kind.capitalize(), "Needs", "What it does", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for entry in entries:
        about = Text(entry.about)
        if entry.parameters:
            settable = " ".join(f"{key}={_shown(value)}" for key, value in entry.parameters.items())
            about.append(f"\n--set {entry.name}.KEY=VALUE: {settable}", "dim")
        table.add_row(Text(entry.name, "bold"), ", ".join(entry.needs), about)
    return table


def _shown(value: Any) -> str:
    return ",".join(value) if isinstance(value, tuple) else str(value)
