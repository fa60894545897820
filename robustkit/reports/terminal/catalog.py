"""The table of methods."""

from typing import Any, NamedTuple

from rich.console import Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from robustkit.reports.terminal.text import plain


class CatalogEntry(NamedTuple):
    name: str
    about: str
    needs: list[str]
    parameters: dict[str, Any]
    plugin: str | None = None
    """The package that adds the method, unless it is built in."""
    error: str | None = None
    """Why the plugin cannot be used, if it cannot."""


def catalog_tables(catalog: dict[str, list[CatalogEntry]]) -> Group:
    tables = (_table(kind, entries) for kind, entries in catalog.items() if entries)
    return Group(*(Padding(table, (0, 0, 1, 0)) for table in tables))


def _table(kind: str, entries: list[CatalogEntry]) -> Table:
    needs = "Needs" if any(entry.needs for entry in entries) else ""
    table = Table(kind.capitalize(), needs, "What it does", box=None, padding=(0, 2, 0, 0))
    table.columns[0].no_wrap = True
    table.columns[2].overflow = "fold"
    for entry in entries:
        lines = [plain(entry.about)] if entry.about else []
        if entry.error:
            lines.append(plain(f"Broken. {entry.error}", "red"))
        if entry.plugin and entry.plugin not in (entry.error or ""):
            lines.append(plain(f"From the plugin {entry.plugin}.", "dim"))
        if entry.parameters:
            settable = " ".join(f"{key}={_shown(value)}" for key, value in entry.parameters.items())
            lines.append(plain(f"--set {entry.name}.KEY=VALUE: {settable}", "dim"))
        table.add_row(plain(entry.name, "bold"), ", ".join(entry.needs), Text("\n").join(lines))
    return table


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
