"""Rules about the source as a whole."""

import ast
import inspect
import re
import sys
import traceback
from graphlib import TopologicalSorter
from pathlib import Path
from typing import get_args

import grimp
import pytest

import robustkit
from robustkit.runs import settings
from tests import toys


def test_there_is_no_import_cycle():
    """Imports inside functions and for type checking count too. A cycle raises `CycleError`."""
    graph = grimp.build_graph("robustkit", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def conditions(tree):
    """Every expression whose truth the code tests."""
    for node in ast.walk(tree):
        match node:
            case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test):
                yield test
            case ast.UnaryOp(op=ast.Not(), operand=test) | ast.Call(ast.Name("bool"), [test]):
                yield test
            case ast.BoolOp(values=tests) | ast.comprehension(ifs=tests):
                yield from tests
            case ast.Compare(comparators=tests):
                yield from (each for each in tests if isinstance(each, ast.Constant))


def test_few_files_ask_whether_a_run_is_a_detectors():
    """The rest ask the run's task, so that another task needs no change to them."""
    source = Path(robustkit.__file__).parent
    is_asking = re.compile(
        r"(\w+\.)*_?(positive|(is_|for_)?detector)|'detector'|.*\('positive'.*\)"
    )
    asking = {
        str(path.relative_to(source))
        for path in source.rglob("*.py")
        if any(
            is_asking.fullmatch(ast.unparse(c)) for c in conditions(ast.parse(path.read_bytes()))
        )
    }
    assert "runs/settings.py" in asking
    assert len({path for path in asking if not path.startswith("tasks/")}) <= 8, sorted(asking)


@pytest.mark.parametrize(
    ("verb", "kind"),
    [
        ("attack", settings.AttackSettings),
        ("audit", settings.AuditSettings),
        ("certify", settings.CertifySettings),
        ("compare", settings.CompareSettings),
        ("harden", settings.HardenSettings),
        ("judge", settings.JudgeSettings),
        ("probe", settings.ProbeSettings),
        ("train", settings.TrainSettings),
        ("verify", settings.VictimSettings),
    ],
)
def test_a_verbs_typed_options_are_those_that_it_takes(verb, kind):
    parameters = inspect.signature(getattr(robustkit, verb)).parameters
    (typed,) = get_args(parameters["options"].annotation)
    taken = {*kind.model_fields, *(["redact"] if verb == "verify" else [])} - parameters.keys()
    if verb == "audit":
        taken -= set(settings.NOT_FOR_AUDITS)
    assert set(typed.__annotations__) == taken


def test_a_row_on_a_plain_function_runs_code_in_few_files(helpers, monkeypatch, tmp_path):
    """A file counts if a function of it is called, other than by an import. Planning reads the
    data and loads the helper models, so the limit of 60 is for all that follows it."""
    toys.stand_in_judge(monkeypatch)
    source, planning, running = str(Path(robustkit.__file__).parent), set(), set()
    files = planning

    def note(frame, event, argument):
        nonlocal files
        code = frame.f_code
        if event != "call" or not code.co_filename.startswith(source):
            return
        if code.co_name == "run_attack":
            files = running
        if code.co_filename not in files:
            callers = (each.f_code.co_name for each, _ in traceback.walk_stack(frame))
            if "_call_with_frames_removed" not in callers:  # importlib runs a module through it
                files.add(code.co_filename)

    def model(texts):
        return [[0.1, 0.9] if "good" in text else [0.8, 0.2] for text in texts]

    small = {"synonym.masked_lm": helpers["masked_lm"]}
    sys.setprofile(note)
    try:
        result = robustkit.attack(model, [("a good and moving film", 1)], set=small, out=tmp_path)
    finally:
        sys.setprofile(None)
    assert [row.outcome for row in result.rows()] == ["fooled"]
    assert 30 < len(running) <= 60, sorted(running)
    assert len(planning | running) <= 100, sorted(planning - running)
