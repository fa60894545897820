"""`robustkit list`."""

import json

from robustkit.cli.options import AsJson
from robustkit.cli.output import Reply


def command(as_json: AsJson = False) -> Reply:
    """Show the methods, what each needs of a model, and what --set can change."""
    from robustkit.api.catalog import catalog
    from robustkit.reports.terminal.catalog import catalog_tables

    found = catalog()
    if as_json:
        plain = {kind: [entry._asdict() for entry in entries] for kind, entries in found.items()}
        return Reply(json.dumps(plain, indent=2))
    return Reply(catalog_tables(found))
