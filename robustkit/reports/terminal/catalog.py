"""The table of methods."""

from typing import Any, NamedTuple

from rich.console import Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text


class CatalogEntry(NamedTuple):
    name: str
    about: str
    needs: list[str]
    parameters: dict[str, Any]


def catalog_tables(catalog: dict[str, list[CatalogEntry]]) -> Group:
    return Group(*(Padding(_table(*each), (0, 0, 1, 0)) for each in catalog.items()))


def _table(kind: str, entries: list[CatalogEntry]) -> Table:
    needs = "Needs" if any(entry.needs for entry in entries) else ""
    table = Table(kind.capitalize(), needs, "What it does", box=None, padding=(0, 2, 0, 0))
    table.columns[0].no_wrap = True
    table.columns[2].overflow = "fold"
    for entry in entries:
        about = Text(entry.about)
        if entry.parameters:
            settable = " ".join(f"{key}={_shown(value)}" for key, value in entry.parameters.items())
            about.append(f"\n--set {entry.name}.KEY=VALUE: {settable}", "dim")
        table.add_row(Text(entry.name, "bold"), ", ".join(entry.needs), about)
    return table


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
