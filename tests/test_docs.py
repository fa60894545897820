"""The manual's Python examples run, and its account of the run format is whole."""

import re
from pathlib import Path

import pytest

from robustkit.probes.registry import PROBES
from robustkit.runs import probing, records, training

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in sorted(DOCS.glob("*.md"))
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code):
    assert "assert " in code
    exec(code, {"__name__": "example"})


RECORDS = [records.AttackRun, records.AttackRow, records.Attempt, records.AttackSummary]
RECORDS += [training.TrainRun, training.Epoch, training.Metrics, training.TrainSummary]
RECORDS += [probing.ProbeRun, probing.ProbeSummary, *(PROBES[name].line for name in PROBES)]


@pytest.mark.parametrize("record", RECORDS)
def test_every_field_is_documented(record):
    page = (DOCS / "run-format.md").read_text("utf-8")
    assert [name for name in record.model_fields if f"`{name}`" not in page] == []
