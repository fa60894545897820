"""Rules about the source as a whole."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import robustkit


def test_no_class_name_is_used_for_two_things():
    places = defaultdict(list)
    for path in Path(robustkit.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(path.name)
    assert len(places) > 200
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_there_is_no_import_cycle():
    """Imports inside functions and for type checking count too. A cycle raises `CycleError`."""
    graph = grimp.build_graph("robustkit", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
