"""The manual's plugin, installed by pip and run from the command line; and broken plugins."""

import json
import os
import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import robustkit
from tests import toys

PAGE = (Path(__file__).parents[2] / "docs/plugins.md").read_text("utf-8")
ATTACK = ["attack", "keywords:words.txt", "reviews.csv", "--labels=negative,positive"]


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.S)[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has built and installed the manual's package."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "shouting").mkdir()
    (source / "shouting/__init__.py").write_text(block("py"))
    (source / "pyproject.toml").write_text(block("toml"))
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, f"--target={target}", source], check=True, capture_output=True)
    return target


@pytest.fixture
def workspace():
    rows = "".join(f"{text},{label}\n" for text, label in toys.reviews(40))
    Path("reviews.csv").write_text(f"text,label\n{rows}")
    Path("words.txt").write_text("good")


@pytest.fixture
def installed(site, workspace, monkeypatch):
    monkeypatch.syspath_prepend(site)


@pytest.fixture
def declare(tmp_path, monkeypatch):
    """Leaves the metadata of a package with one entry point, as an installer would."""
    folder = tmp_path / "site"

    def write(group, name, code, package="other", version="2.0"):
        info, module = folder / f"{package}-0.dist-info", f"{package}_{tmp_path.name}"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(f"[robustkit.{group}]\n{name} = {module}:method\n")
        (folder / f"{module}.py").write_text(code)
        monkeypatch.syspath_prepend(folder)

    yield write
    for module in [name for name in sys.modules if name.endswith(tmp_path.name)]:
        del sys.modules[module]


def one_line(text):
    return " ".join(text.split())


def test_an_installed_plugin_runs_in_a_new_process(site, workspace):
    paths = os.pathsep.join([str(site), *sys.path])
    command = [sys.executable, "-m", "robustkit", *ATTACK, "--attack=shout-each", "--out=run"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True)
    assert done.returncode == 0, done.stderr
    flips = list(robustkit.load("run").successes())
    assert flips
    assert all([(e.old, e.new) for e in row.edits] == [("good", "GOOD")] for row in flips)


def test_the_manuals_commands(installed, cli):
    for line in block("console").splitlines():
        cli(*shlex.split(line)[1:])
    each, threat, length, hardened = map(robustkit.load, ["each", "threat", "length", "hardened"])
    assert threat.run.threat.max_edits == 1
    assert threat.summary.robust_accuracy == each.summary.robust_accuracy
    assert threat.summary.robust_accuracy.value < threat.summary.clean_accuracy.value
    assert [row.words for row in length.rows()] == [
        len(r.original[0].split()) for r in length.rows()
    ]
    assert hardened.run.defenses == {"uppercase": {}}
    assert {result.run.versions["shouting"] for result in (each, threat, length, hardened)} == {
        "1.0"
    }
    assert each.run.custom_parts
    audit = robustkit.load("audit")
    assert audit.parts["capitals"].summary.robust_accuracy == each.summary.robust_accuracy
    assert "TRAIN --labels negative,positive --threat typo,shout" in audit.report.read_text()
    assert (audit.run.versions["shouting"], audit.run.custom_parts) == ("1.0", True)


def test_list_shows_each_kind_of_plugin(installed, cli):
    listed = json.loads(cli("list", "--json").stdout)
    found = {
        kind: [e["name"] for e in each if e["plugin"] == "shouting 1.0"]
        for kind, each in listed.items()
    }
    assert found == {
        "attacks": ["shout-each"],
        "threats": ["shout"],
        "probes": ["length"],
        "parts": ["capitals"],
        "defenses": ["uppercase"],
        "models": ["keywords:LOCATION"],
    }
    shown = one_line(cli("list").stdout)
    assert (
        "A few words in capitals. From the plugin shouting 1.0. --set shout.KEY=VALUE: words=2"
        in shown
    )


def test_a_plugins_threat_joins_a_union_and_replays_from_another_folder(
    installed, cli, monkeypatch
):
    cli(*ATTACK, "--threat=shout,typo", "--max-edits=1", "--out=run")
    result = robustkit.load(Path("run").resolve())
    assert result.run.threat.name == "typo,shout"
    monkeypatch.chdir("run")
    assert robustkit.verify(result.folder).rate.value == 1


def test_installing_a_plugin_changes_no_other_run(site, workspace, attack, monkeypatch):
    def header():
        run = attack(toys.Keywords({"good": 1}), ["a good film"], threat="typo").run
        return run.model_dump(exclude={"started", "seconds"})

    before = header()
    monkeypatch.syspath_prepend(site)
    assert header() == before


def test_a_probes_run_opens_when_its_plugin_is_broken_or_gone(
    site, workspace, cli, declare, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        cli("probe", "length", *ATTACK[1:], "--out=run")
        verdict = robustkit.load("run").summary.verdict
    assert robustkit.load("run").summary.verdict == verdict
    declare("probes", "length", "raise ImportError")
    cli("report", "run", "--out=report.md")
    assert "The model reads" in Path("report.md").read_text("utf-8")


KIND = """
from robustkit.attacks import Kind
def joined(letters, rng):
    return ["\\u2063".join(letters)]
def method():
    return Kind("commas", "unseen commas", joined, {}, repaired=True)
"""


@pytest.mark.parametrize(
    "options",
    [["--threat=commas"], ["--attack=transforms", "--set=transforms.kinds=leetspeak,commas"]],
)
def test_a_plugins_kind_is_tried_and_reported_without_the_plugin(
    options, declare, cli, victim_file, tmp_path
):
    declare("kinds", "commas", KIND.format('"invisible"'))
    assert "commas" in [
        entry["name"] for entry in json.loads(cli("list", "--json").stdout)["threats"]
    ]
    cli("attack", victim_file, "--text=a good film", *options, "--out=run")
    (tmp_path / "site").rename(tmp_path / "uninstalled")
    result = robustkit.load("run")
    # It changes three characters and `g0od` one, so it wins only by being invisible.
    assert toys.only(result).adversarial == ["a g\u2063o\u2063o\u2063d film"]
    assert result.summary.by_kind["commas"].value == 1
    assert result.run.kinds["commas"].repaired
    assert result.run.versions["other"] == "2.0"
    cli("report", "run", "--out=report.html")
    assert "unseen commas" in Path("report.html").read_text("utf-8")


def test_a_plugins_kind_with_unknown_facts_is_refused(declare, cli, victim_file):
    declare("kinds", "commas", KIND.format('"faint"'))
    said = cli("attack", victim_file, "--text=a good film", "--threat=commas", exits=2).stderr
    assert "invisible or respelling" in one_line(said)


PART = """
from robustkit.auditing import AttackPart, ProbePart
def method():
    return {}
"""


def test_a_plugins_part_counts_in_an_audits_headline_and_behind_its_repair(declare, tmp_path):
    """`ok` is too short for a typo, so only the plugin's part can flip the row."""
    declare("parts", "hidden", PART.format('AttackPart("hidden", threat="unicode")'))
    model, rows = toys.Keywords({"ok": 1}), [("it is ok with all of them", 1)]
    alone = robustkit.audit(model, rows, parts="typo", progress=False)
    result = robustkit.audit(model, rows, parts="typo,hidden,repair", progress=False)
    assert (alone.summary.robust_accuracy.value, result.summary.robust_accuracy.value) == (1, 0)
    assert toys.only(result).attack == "hidden"
    assert result.summary.repaired.by_attack["hidden"].value == 1
    assert (result.run.versions["other"], result.run.custom_parts) == ("2.0", True)
    (tmp_path / "site").rename(tmp_path / "uninstalled")
    assert "under hidden alone" in str(robustkit.load(result.folder))


def test_a_plugins_probe_becomes_a_part_of_an_audit(installed, declare, cli):
    declare("parts", "length", PART.format('ProbePart("length", most=3)'))
    shown = cli("audit", *ATTACK[1:], "--parts=typo,length", "--limit=6", "--out=run").stdout
    assert robustkit.load("run").parts["length"].summary.rows == 3
    assert "The model reads" in shown


def test_a_part_that_sets_rows_aside_is_refused(installed, declare, cli):
    declare("parts", "phrase", PART.format('AttackPart("phrase", attack="trigger")'))
    said = cli("audit", *ATTACK[1:], "--parts=typo,phrase", exits=2).stderr
    assert "sets rows aside" in one_line(said)


EXTENDING = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
SIGNATURE = re.search(r"fitted first\n.*?```python\n(.*?)def model", EXTENDING, re.S)[1]
SIGNED = [(f"offer {n} for you", 1) for n in range(10)]


@pytest.fixture
def signed(declare, attack):
    declare("attacks", "signature", f"{SIGNATURE}method = signature")
    model = toys.Keywords({"offer": 2, "Cheers": -4, "cheers": -4})
    return partial(attack, model, SIGNED, attack="signature", out="run")


def test_a_plugins_attack_is_fitted_on_other_rows_and_resumes_without_fitting(signed):
    first = signed()
    fitted, rows = first.run.fitted["signature"], list(first.successes())
    assert (fitted.value, fitted.queries) == ("Cheers", 4 + 3 * 4)
    assert sorted([*fitted.fitted_on, *(row.index for row in rows)]) == list(range(10))
    assert 'The signature "Cheers"' in one_line(str(first))

    # Fitting again would find `Cheers`, which flips every row.
    header = json.loads(Path("run/run.json").read_text())
    header["status"], header["fitted"]["signature"]["value"] = "interrupted", "Thanks"
    Path("run/run.json").write_text(json.dumps(header))
    lines = Path("run/results.jsonl").read_text().splitlines(keepends=True)
    Path("run/results.jsonl").write_text("".join(lines[:2]))
    again = signed()
    assert again.run.fitted["signature"].value == "Thanks"
    assert (again.summary.success_rate.count, again.summary.success_rate.total) == (2, 6)


def test_what_a_plugin_fitted_is_redacted(signed):
    result = signed(redact=True)
    page = robustkit.report(result, out="report.html").read_text("utf-8")
    assert all("The signature" in e and "Cheers" not in e for e in (one_line(str(result)), page))


def test_verify_tries_what_a_plugin_fitted_on_another_model(signed, tmp_path):
    result, other = signed(), toys.Keywords({"offer": 2, "Cheers": -3, "cheers": -3})
    other.__name__ = "other"
    rate = robustkit.verify(result, other).fitted_rates["signature"]
    assert (rate.count, rate.total) == (6, 6)
    (tmp_path / "site").rename(tmp_path / "uninstalled")
    found = robustkit.verify(result, other)
    assert (found.fitted_rates, found.rate.count) == ({}, 6)


def test_a_fit_that_gives_no_string_is_refused(declare, attack):
    code = SIGNATURE.replace("max(totals, key=totals.get)", "totals")
    declare("attacks", "signature", f"{code}method = signature")
    with pytest.raises(robustkit.InputError, match="must fit a string"):
        attack(toys.Keywords({"offer": 2}), SIGNED, attack="signature")


THREAT = """
from robustkit.attacks import Threat, WordSpace
class Shout(WordSpace):
    def replacements(self, word, rng):
        return [word.upper()]
def method(times=1):
    return Threat({!r}, Shout())
"""
BROKEN = [
    ("import not_installed", "No module named 'not_installed'"),
    ("def method(:", "SyntaxError"),
    ("import sys; sys.exit(0)", "SystemExit"),
    ("other = 1", "has no attribute 'method'"),
    ("method = 1", "is not a function or a class"),
    ("def method(size): pass", "its parameter 'size' needs a default"),
    ("def method(): return 'text'", "gives a str, and not a Threat"),
    (THREAT.format("loud"), "its name is 'loud'"),
    ("raise ValueError('[bold]\\x1b[2J')", r"[bold]\x1b[2J"),
]


@pytest.mark.parametrize(("code", "cause"), BROKEN)
def test_a_broken_plugin_is_named_and_breaks_nothing_else(code, cause, declare, cli, victim_file):
    declare("threats", "broken", code)
    command = ["attack", victim_file, "--text=a good film"]
    for said in (cli(*command, "--threat=broken", exits=2).stderr, cli("list").stdout):
        assert "The threat 'broken' of other 2.0 cannot be used" in one_line(said)
        assert cause in one_line(said)
    assert not Path("runs").exists()
    cli(*command, "--threat=typo")


@pytest.mark.parametrize(
    ("group", "command"),
    [
        ("attacks", "attack victim.py:predict reviews.csv --attack=broken"),
        ("probes", "probe broken victim.py:predict reviews.csv"),
        ("defenses", "harden average reviews.csv --defense=broken"),
        ("models", "attack broken:x reviews.csv --threat=typo"),
    ],
)
def test_every_kind_of_broken_plugin_is_named(group, command, declare, cli, victim_file, workspace):
    declare(group, "broken", "raise OSError('no luck')")
    said = one_line(cli(*command.split(), exits=2).stderr)
    assert "'broken' of other 2.0 cannot be used: OSError: no luck" in said
    assert (
        "no luck"
        in json.loads(cli("list", "--json").stdout)[group][-1 - (group == "attacks")]["error"]
    )


def test_an_adapter_gets_the_options_that_it_declares_and_is_named_when_it_fails(declare, cli):
    declare("models", "remote", "def method(location, device): raise KeyError((location, device))")
    said = cli("attack", "remote:a:b.py", "--text=x", "--threat=typo", "--device=cpu", exits=2)
    assert "'remote' cannot load 'a:b.py'. KeyError: ('a:b.py', 'cpu')" in one_line(said.stderr)


def test_a_misspelt_adapter_is_not_taken_for_a_pickle(installed, cli):
    said = cli("attack", "keywrods:model.joblib", "--text=x", "--threat=typo", exits=2).stderr
    assert "no plugin has a model adapter 'keywrods'. Installed: keywords." in one_line(said)


def test_an_error_in_a_plugins_code_says_where(declare, cli, victim_file):
    failing = "    def prepare(self, resources):\n        return {{}}['table']\ndef method"
    declare("threats", "shout", THREAT.replace("def method", failing).format("shout"))
    said = cli("attack", victim_file, "--text=good", "--threat=shout", exits=3).stderr
    assert "KeyError: 'table' (From Shout.prepare in" in one_line(said)


def test_a_plugin_cannot_replace_a_built_in_method(declare, cli, attack):
    declare("threats", "typo", THREAT.format("typo"))
    run = attack(toys.Keywords({"good": 1}), ["a good film"], threat="typo").run
    assert "Misspellings()" in run.recipes["pwws"]
    assert "robustkit uses that name itself" in one_line(cli("list").stdout)


def test_a_name_that_two_packages_claim_is_refused(declare, cli, victim_file):
    for package in ("first", "second"):
        declare("threats", "shout", THREAT.format("shout"), package)
    said = cli("attack", victim_file, "--text=good", "--threat=shout", exits=2).stderr
    assert "of first 2.0, second 2.0 cannot be used" in one_line(said)


def test_a_threat_named_like_the_runs_attack_is_refused(declare, cli, victim_file):
    declare("threats", "standard", THREAT.format("standard"))
    said = cli("attack", victim_file, "--text=good", "--threat=standard", exits=2).stderr
    assert "Two methods of this run are called 'standard'" in one_line(said)


def test_a_parameter_without_an_annotation_has_the_type_of_its_default(declare, cli, victim_file):
    declare("threats", "shout", THREAT.format("shout"))
    command = ["attack", victim_file, "--text=good", "--threat=shout", "--out=run"]
    assert "valid integer" in one_line(cli(*command, "--set=shout.times=x", exits=2).stderr)
    cli(*command, "--set=shout.times=3")
    assert robustkit.load("run").run.settings.set == {"shout.times": 3}


def test_no_baseline_spans_two_versions_of_a_plugin(declare, cli, victim_file, workspace):
    command = ["attack", victim_file, "reviews.csv", "--labels=negative,positive", "--threat=shout"]
    declare("threats", "shout", THREAT.format("shout"))
    cli(*command, "--out=before")
    assert "Gate passed" in cli(*command, "--baseline=before", "--out=same").stdout
    declare("threats", "shout", THREAT.format("shout"), version="2.1")
    assert "is on another threat" in cli(*command, "--baseline=before", exits=2).stderr
