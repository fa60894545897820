import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import transformers
import typer

import robustkit
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.threats import THREATS
from robustkit.cli import app
from tests.toys import LIGHT, SENTENCES, Keywords, recipe, save, tiny


@pytest.fixture(autouse=True)
def _reviews():
    Path("data.csv").write_text("review,sentiment\nA good film,Positive\nA dull film,negative\n")


@pytest.mark.checkpoint
def test_a_checkpoint_folder_and_a_csv_need_no_glue(cli, checkpoint):
    printed = cli("attack", checkpoint, "data.csv").stdout
    (folder,) = Path("runs").iterdir()
    assert "Robust accuracy" in printed
    assert f"Saved in {folder}" in printed
    assert [row.label for row in robustkit.load(folder).rows()] == ["positive", "negative"]


def test_one_sentence_or_one_pair(cli, victim_file, checkpoint):
    assert "A [good → " in cli("attack", victim_file, "--text", "A good film", *LIGHT).stdout
    cli(
        "attack",
        checkpoint,
        "--text",
        "A warm film",
        "--text",
        "It is cheap",
        "--out",
        "pair",
        *LIGHT,
    )
    assert next(robustkit.load("pair").rows()).original == ["A warm film", "It is cheap"]


def test_json_is_alone_on_stdout(cli, victim_file):
    labels = "--labels=negative,positive"
    result = cli("attack", victim_file, "data.csv", labels, "--json", "--out", "run", *LIGHT)
    assert json.loads(result.stdout) == json.loads(Path("run/summary.json").read_text())
    assert "noise from the model" in result.stderr


def test_flags_override_the_config(cli, victim_file):
    Path("run.toml").write_text(
        'attack = ["deepwordbug"]\nmax-edits = 2\nbudget = 9\nout = "here"\n'
        "[set.deepwordbug]\nmax_distance = 4\n"
    )
    cli("attack", victim_file, "--text", "good", "--config", "run.toml", "--budget", "7")
    settings = robustkit.load("here").run.settings
    assert (settings.attack, settings.max_edits, settings.budget) == (("deepwordbug",), 2, 7)
    assert settings.set == {"deepwordbug.max_distance": 4}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "no file absent.csv"),
        ("", "either DATA or --text"),
        ("data.csv --text hello", "either DATA or --text"),
        ("data.csv --text-column body", "'review', 'sentiment'"),
        ("data.csv --edit-column premise", "Choose from: review"),
        ("data.csv --labels a,b", "'Positive' (line 2)"),
        ("data.csv --labels a,A", "one name twice"),
        ("data.csv --target postive", "Did you mean 'positive'"),
        ("data.csv --attack pws", "Did you mean 'pwws'"),
        ("data.csv --budget 0", "--budget cannot be '0'"),
        ("data.csv --max-edit-rate 20", "--max-edit-rate cannot be '20'"),
        ("data.csv --precision half", "Choose from: auto, full"),
        ("data.csv --attack pwws --set pwws.shortlst=1", "Did you mean 'pwws.shortlist'"),
        ("data.csv --attack pwws --set pwws.shortlist=many", "cannot be 'many'"),
        ("data.csv --set pwws.shortlist", "NAME.KEY=VALUE"),
        ("data.csv --threat typos", "Did you mean 'typo'"),
        ("data.csv --threat typo --attack transforms", "makes its own edits"),
        ("data.csv --threat typo --synonyms s.json", "Leave out --threat typo"),
        ("data.csv --synonyms absent.json", "no file absent.json"),
        ("data.csv --set judge.threshold=2", "cannot be '2'"),
        ("data.csv --fail-under 80", "--fail-under cannot be '80'"),
        ("data.csv --threat typo --fail-under 0.5 --target positive", "--target does not have"),
        ("data.csv --threat typo --baseline absent", "absent is not a run folder"),
        ("data.csv --config data.csv", "as TOML"),
        ("data.csv --threat typo --out data.csv", "Choose another --out"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_writes_nothing(cli, checkpoint, arguments, message):
    result = cli("attack", checkpoint, *arguments.split(), exits=2)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_a_random_head_is_refused(cli):
    encoder = save(tiny(kind=transformers.AutoModel), "encoder")
    assert "head would be random" in cli("attack", encoder, "data.csv", exits=2).stderr


@pytest.mark.parametrize(("error", "code"), [("ValueError('odd')", 3), ("KeyboardInterrupt", 130)])
def test_exit_codes_tell_errors_from_interruptions(cli, error, code):
    Path("m.py").write_text(
        "def f(texts):\n"
        f"    if 'A [UNK] film' in texts: raise {error}\n"
        "    return [[0.2, 0.8]] * len(texts)\n"
    )
    printed = cli("attack", "m.py:f", "--text", "A good film", *LIGHT, exits=code).stdout
    assert ("ValueError: odd" if code == 3 else "Unfinished") in printed


def test_the_summary_fits_a_screen_with_three_examples(cli, checkpoint, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    Path("rows.txt").write_text("\n".join(SENTENCES))
    printed = cli("attack", checkpoint, "rows.txt", "--out", "run", *LIGHT).stdout
    assert printed.count("  Row ") == 3
    assert len(printed.partition("\nNext: ")[0].splitlines()) <= 24


def test_users_text_stays_text(attack):
    hostile = "[bold]good[/bold] \x1b[2J\u202e <b>x</b> :smile:"
    result = attack(Keywords({"good": 1}), [hostile], attack=recipe({"good": ["ok"]}))
    assert r"[bold][good → ok][/bold] \x1b[2J\u202e <b>x</b> :smile:" in str(result)
    assert "<b>" not in result._repr_html_()
    assert "&lt;b&gt;" in result._repr_html_()


def test_a_long_text_is_shown_around_its_edits(attack):
    result = attack(
        Keywords({"good": 1}), ["la " * 500 + "good" + " la" * 500], attack=recipe({"good": ["ok"]})
    )
    assert "[good → ok]" in str(result)
    assert len(str(result)) < 1500


def test_a_result_becomes_a_data_frame(attack):
    frame = attack(
        Keywords({"good": 1}), ["good", "x"], attack=recipe({"good": ["ok"]})
    ).to_pandas()
    assert frame["outcome"].tolist() == ["fooled", "no_candidates"]
    assert frame.loc[0, ["original", "adversarial"]].tolist() == ["good", "ok"]


def test_python_names_a_misspelt_option(attack):
    with pytest.raises(robustkit.InputError, match="Did you mean 'budget'"):
        attack(Keywords({}), ["a"], budgt=3)


def test_list_shows_every_attack(cli):
    listed = json.loads(cli("list", "--json").stdout)
    assert [entry["name"] for entry in listed["attacks"]] == [*ATTACKS, "textattack:RECIPE"]
    assert [entry["name"] for entry in listed["threats"]] == list(THREATS)
    assert "max_distance=30" in cli("list").stdout


@pytest.mark.parametrize("command", [[], *([each.name] for each in app.registered_commands)])
def test_help_shows_a_switch_without_a_value(cli, command):
    shown = cli(*command, "--help").stdout
    assert "--help" in shown
    assert "bool" not in shown.lower()


def test_usage_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "robustkit", "attack", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "--max-edit-rate" in ran.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "torch", "transformers", "nltk", "scipy"}


def test_every_public_name_resolves():
    assert all(getattr(robustkit, name) for name in robustkit.__all__)


@pytest.mark.parametrize("name", ["attack", "audit", "harden", "train", "probe", "explain"])
def test_help_opens_with_an_example_and_at_most_a_dozen_flags(name, cli):
    command = typer.main.get_command(app).commands[name]
    flags = [each for each in command.params if each.opts[0].startswith("--") and not each.hidden]
    first = {each.opts[0] for each in flags if not each.rich_help_panel}
    assert 0 < len(first) <= 12 < len(flags)
    example = re.search(f"Example: robustkit {name} (.*)", command.help)[1]
    assert {word for word in example.split() if word.startswith("--")} <= first
    shown = cli(name, "--help").stdout
    assert all(each.opts[0] in shown for each in flags)


def test_a_function_is_audited_without_torch_and_reported_without_a_tagger(victim_file):
    def imports(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "robustkit", *arguments]
        ran = subprocess.run(command, capture_output=True, text=True, check=True)
        return {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}

    Path("rows.txt").write_text("a good film")
    audit = imports("audit", victim_file, "rows.txt", "--parts=typo,repair", "--out=run")
    assert audit & {"nltk", "torch", "transformers"} == {"nltk"}
    assert not imports("report", "run", "--out=r.md") & {"nltk", "torch", "sklearn"}
