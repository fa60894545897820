import csv
from pathlib import Path

import pytest

import robustkit


@pytest.fixture
def compare():
    def run(models, data, **options):
        usual = {"out": "run", "progress": False, "no_judge": True}
        return robustkit.compare(models, data, **usual | options)

    return run


def table(path, timed=False):
    """The rows of a `table.csv` by model, method and measure."""
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["method"]]
    return {
        (row["model"], row["method"], row["measure"]): row
        for row in rows
        if timed or row["method"] != "cost"
    }


def write_rows(name, rows):
    Path(name).write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    return name
