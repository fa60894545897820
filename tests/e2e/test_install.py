"""Installing from a wheel and from git, each into a new environment outside the checkout."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests import toys

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "-q"]


def run(*command, **env):
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=own | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def installed(*requirements):
    """torch goes first and as it is here, so that no other package chooses its build."""
    import torch

    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python=env",
        "install",
        "--no-compile",
        f"torch=={torch.__version__.partition('+')[0]}",
    )
    run(*UV, "pip", "install", "--python=env", *requirements)
    return str(Path("env/bin/robustkit").resolve())


def requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    return project["dependencies"], project["optional-dependencies"]


def test_each_dependency_is_imported_and_each_import_is_declared():
    def named(names):
        return {re.match(r"[\w-]+", name)[0].lower().replace("_", "-") for name in names}

    nodes = (
        n for path in ROOT.glob("robustkit/**/*.py") for n in ast.walk(ast.parse(path.read_bytes()))
    )
    modules = {
        (node.module if isinstance(node, ast.ImportFrom) else node.names[0].name).partition(".")[0]
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    foreign, owners = modules - sys.stdlib_module_names - {"robustkit"}, packages_distributions()
    used = named(owners.get(module, [module])[0] for module in foreign)
    needed, extras = requirements()
    assert named(needed) == used - named(
        name for key in extras.keys() - {"dev", "textattack"} for name in extras[key]
    ) - {"textattack"}


@pytest.mark.slow
@pytest.mark.checkpoint
def test_the_wheel_runs_the_demo_and_then_works_offline():
    run(*UV, "build", "--wheel", f"--out-dir={Path.cwd()}", ROOT)
    robustkit = installed(next(Path().glob("*.whl")))
    assert "runs/demo/report.html" in run(robustkit, "demo")
    attack = [robustkit, "attack", toys.DISTILBERT, "--text=It looks expensive and feels cheap."]
    assert "1 suspect" in run(*attack, HF_HUB_OFFLINE="1")


@pytest.mark.slow
@pytest.mark.checkpoint
def test_git_installs_with_every_dependency_at_its_lower_bound():
    checkpoint = toys.DISTILBERT  # what transformers 5 saves, 4 cannot always load
    floors = [each.partition(",")[0].replace(">=", "==") for each in requirements()[0]]
    robustkit = installed(
        f"git+{ROOT.as_uri()}", *(each for each in floors if not each.startswith("torch"))
    )
    assert "runs/demo/report.html" in run(robustkit, "demo")
    Path("rows.csv").write_text("text,label\n" + "".join(f"{t},{y}\n" for t, y in toys.reviews(24)))
    assert "Robust accuracy" in run(
        robustkit, "attack", checkpoint, "rows.csv", "--attack=pwws,textbugger", "--limit=2"
    )
    assert "Saved in" in run(
        robustkit, "harden", checkpoint, "rows.csv", "--threat=typo", "--epochs=1"
    )
    assert "permutation on" in run(
        robustkit, "probe", "permutation", checkpoint, "rows.csv", "--limit=4"
    )
