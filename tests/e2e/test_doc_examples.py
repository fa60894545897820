"""The manual's Python examples run, and its account of the run format is whole."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from robustkit.probes import PROBES
from robustkit.runs import audit, certify, comparison, harden, probe, train
from robustkit.runs.attack import evidence as paired
from robustkit.runs.attack import records

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = [
    pytest.param(
        code,
        id=f"{page.stem}-{number}",
        marks=pytest.mark.checkpoint if "all-MiniLM" in code else (),
    )
    for page in sorted(DOCS.glob("*.md"))
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code):
    assert "assert " in code
    exec(code, {"__name__": "example"})


@pytest.mark.slow
@pytest.mark.checkpoint
def test_the_notebook_runs_and_its_results_show_themselves():
    cells = NotebookClient(nbformat.read(DOCS / "tour.ipynb", 4)).execute().cells
    shown = [
        out.get("data", {}).get("text/html", "") for c in cells for out in c.get("outputs", ())
    ]
    assert sum(page.startswith("<iframe") for page in shown) == 2


RECORDS = [records.AttackRun, records.AttackRow, records.Attempt, records.AttackSummary]
RECORDS += [records.AttackFingerprints, records.Comparison, paired.Paired]
RECORDS += [train.TrainRun, train.Epoch, train.Metrics, train.TrainSummary]
RECORDS += [harden.HardenRun, harden.HardenSummary, harden.BeforeAndAfter]
RECORDS += [certify.CertifyRun, certify.CertifyRow, certify.CertifySummary]
RECORDS += [audit.AuditRun, audit.PartRecord, audit.Repaired, records.Flag]
RECORDS += [comparison.CompareRun, comparison.CellRecord, comparison.TableEntry]
RECORDS += [comparison.CompareSummary]
RECORDS += [probe.ProbeRun, probe.ProbeSummary, *(PROBES[name].line for name in PROBES)]


@pytest.mark.parametrize("record", RECORDS)
def test_every_field_is_documented(record):
    page = (DOCS / "run-format.md").read_text("utf-8")
    assert [name for name in record.model_fields if f"`{name}`" not in page] == []
