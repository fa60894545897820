"""`--redact`: a word that stands in every row must reach no output."""

import ctypes
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import robustkit
from robustkit import RobustkitError
from tests import toys
from tests.reports.pages import page_of, written
from tests.serving import mocks

SECRET = re.compile("zanz|nzib|ibar", re.I)  # one typo leaves a part whole
ROWS = [(f"{text} zanzibar", label) for text, label in toys.reviews(12)]
MODEL = """
import atexit, ctypes, logging, os, subprocess, sys, threading, time, warnings
def score(text):
    return 0.9 if "zanzibar" in text else 0.1 + len(text) / 1e3
def talks(texts):
    print(texts); print(texts, file=sys.stderr); warnings.warn(texts[0])
    return list(map(score, texts))
def talks_past_python(texts):
    line = texts[0].encode() + b"\\n"
    sys.stdout.buffer.write(line); sys.__stdout__.write(texts[0]); os.write(2, line)
    ctypes.CDLL(None).puts(line)
    subprocess.run(["echo", texts[0]])
    logging.getLogger("mine").error(texts[0])
    return list(map(score, texts))
def keep_talking(text):
    while True:
        print(text, flush=True); time.sleep(0.002)
def talks_afterwards(texts):
    if threading.active_count() < 4:
        threading.Thread(target=keep_talking, args=texts[:1], daemon=True).start()
    atexit.register(os.write, 1, texts[0].encode())
    return talks_past_python(texts)
def raises(texts):
    raise ValueError(texts[0])
def raises_later(texts):
    return [0.9 if "zanzibar" in t else int("zanzibar") for t in texts]
def exits(texts):
    sys.exit(texts[0])
def echoes(texts):
    return texts
def echoes_in_dicts(texts):
    return [{"label": text, "score": 0.5} for text in texts]
def clean(text):
    return [text]
"""


@pytest.fixture(autouse=True)
def _files():
    Path("m.py").write_text(MODEL)
    Path("rows.csv").write_text("text,label\n" + "".join(f"{t},{y}\n" for t, y in ROWS))
    Path("ones.csv").write_text("text,label\n" + "".join(f"{t},1\n" for t, _ in ROWS))


def reports(*runs, **options):
    names = (f"report.{suffix}" for suffix in ("html", "md", "xml", "csv"))
    return "".join(robustkit.report(*runs, out=n, **options).read_text("utf-8") for n in names)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("words", "exits"),
    [
        ("attack m.py:talks ones.csv --threat=typo", 0),
        ("attack m.py:talks --text=zanzibar --threat=typo", 0),
        ("attack m.py:raises_later ones.csv --threat=typo", 3),
        ("audit m.py:talks ones.csv --parts=typo,repair,explain", 0),
        ("explain CHECKPOINT rows.csv --limit=2", 0),
        ("harden m.py:talks rows.csv --dev=rows.csv --threat=typo --labels=negative,positive", 0),
        ("harden CHECKPOINT rows.csv --dev=rows.csv --threat=typo --epochs=1 --limit=6", 0),
    ],
)
def test_no_output_of_a_run_has_its_text(cli, checkpoint, monkeypatch, words, exits):
    monkeypatch.setenv("ROBUSTKIT_DEBUG", "1" * (exits == 3))
    words = [*words.replace("CHECKPOINT", checkpoint).split(), "--out=run"]
    said = cli(*words, "--redact", exits=exits).output
    assert not SECRET.search(said + reports("run") + robustkit.load("run")._repr_html_())
    assert not SECRET.search(cli(*words, "--redact", "--json", exits=exits).output)
    assert not any(SECRET.search(page.read_text()) for page in Path("run").rglob("*.html"))
    cli(*words, exits=exits)
    assert SECRET.search(reports("run", redact=False))
    assert not SECRET.search(reports("run", redact=True))


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        ("raises", None, []),
        ("exits", None, []),
        ("echoes", None, ["--labels=negative,positive"]),
        ("echoes_in_dicts", None, []),
        ("talks", None, ["--preprocess=m.py:clean"]),
        ("talks", "1,zanzibar is far\n0,so is zanzibar\n", []),
        ("talks", "label,text\nzanzibar,1\nfine,0\n", []),
        ("talks", "text,a,b\nfine,zanzibar,0\n", ["--label-column=a,b", "--positive=1"]),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_no_error_quotes_a_row(cli, model, data, options):
    if data:
        Path("rows.csv").write_text(data)
    words = ["attack", f"m.py:{model}", "rows.csv", "--threat=typo", *options]
    assert SECRET.search(cli(*words, exits=(2, 3)).output)
    said = cli(*words, "--redact", exits=(2, 3)).output
    assert "Error" in said
    assert not SECRET.search(said)


def test_a_servers_reply_is_left_out(cli):
    class Echo(mocks.Tei):
        def answer(self, texts, body):
            raise mocks.Refuse(400, {"error": f"cannot read {texts}"})

    server = Echo().start()
    words = ["attack", server.url, "rows.csv", "--api=tei", "--threat=typo"]
    said = [cli(*words, *more, exits=2).output for more in ([], ["--redact"])]
    server.stop()
    assert [bool(SECRET.search(each)) for each in said] == [True, False]
    assert "400 Bad Request" in said[1]


def test_a_chat_models_reply_is_left_out_of_the_flag(attack):
    class Chatty(mocks.Chat):
        def says(self, text):
            return "spam" if "zanzibar" in text else "I cannot read zanzibar"

    server = Chatty().start()
    options = {"api": "openai-chat", "prompt": "{text}", "labels": "ham,spam", "api_model": "m"}
    result = attack(server.url, [("zanzibar", "spam")], attack="standard", threat="typo", **options)
    server.stop()
    assert SECRET.search(reports(result))
    assert not SECRET.search(shown := reports(result, redact=True))
    assert "such as [redacted] on row 0" in shown


@pytest.mark.slow
def test_the_plots_of_heads_and_the_adversarys_example_are_left_out(probe, checkpoint, bilstm):
    frames = [{"words": ["not", "in", "zanzibar"], "anchor": [0], "related": [1, 2]}]
    own = {"strengths": [0.001], "epochs": 1, "reruns": 1}
    for result in (
        probe("heads", checkpoint, frames),
        probe("trained-adversary", bilstm, ROWS, own, epochs=1),
    ):
        assert SECRET.search(reports(result))
        assert not SECRET.search(reports(result, redact=True))


def test_the_figures_stay_and_one_redacted_run_redacts_a_comparison(attack):
    swaps, rows = toys.recipe({"zanzibar": ["elsewhere"]}), [(t, 1) for t, _ in ROWS]
    before = attack(toys.Keywords({"zanzibar": 1}), rows, attack=swaps)
    after = attack(toys.Keywords({}, bias=1), rows, attack=swaps, redact=True)
    page = page_of(before, after)
    assert "Of 12 shared rows, 12 newly hold" in page
    assert "predicted 1 → 0 · toy · custom [redacted] 1 edit" in page
    assert not SECRET.search(page)
    assert "zanzibar" in next(after.rows()).original[0]
    assert "zanzibar" in written(before)


def test_a_config_file_redacts_and_python_gets_its_streams_back():
    Path("c.toml").write_text("redact = true")
    streams = sys.stdout, sys.stderr
    with pytest.raises(RobustkitError, match=r"ValueError: \[redacted\]") as raised:
        robustkit.attack("m.py:raises", "rows.csv", threat="typo", config="c.toml")
    assert raised.value.__cause__ is None
    assert (sys.stdout, sys.stderr) == streams
    with pytest.raises(RobustkitError, match="zanzibar"):
        robustkit.attack("m.py:raises", "rows.csv", threat="typo")


@pytest.mark.filterwarnings("ignore")
def test_verify_remembers_that_a_run_was_redacted(cli):
    cli("attack", "m.py:talks", "ones.csv", "--threat=typo", "--redact", "--out=run")
    assert not SECRET.search(cli("verify", "run").output)
    assert not SECRET.search(cli("verify", "run", "--model=m.py:raises", exits=2).output)


def test_nothing_gets_past_pythons_streams_or_out_of_a_buffer(capfd, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mine"), "handlers", [logging.StreamHandler()])
    options = {"threat": "typo", "limit": 1, "budget": 3}
    robustkit.attack("m.py:talks_past_python", "ones.csv", redact=True, **options)
    ctypes.CDLL(None).fflush(None)
    sys.__stdout__.flush()
    os.write(1, b"descriptor ")
    logging.getLogger("mine").error("logger")
    assert "".join(capfd.readouterr()).split() == ["descriptor", "logger"]


def test_the_command_line_stays_muted_until_it_exits():
    words = "-m robustkit attack m.py:talks_afterwards ones.csv --threat=typo --limit=1 --budget=3"
    done = subprocess.run(
        [sys.executable, *words.split(), "--redact"], capture_output=True, text=True
    )
    assert "Saved in" in done.stdout
    assert not SECRET.search(done.stdout + done.stderr)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("first", [["--redact"], []])
def test_the_parts_of_harden_remember(cli, checkpoint, first):
    Path("dev.csv").write_text("text,label\nzanzibar is good,positive\nbad zanzibar,negative\n")
    words = f"harden {checkpoint} rows.csv --dev=dev.csv --threat=typo --defense=none --epochs=1"
    cli(*words.split(), "--out=run", *first)
    cli(*words.split(), "--out=run", "--redact")
    assert robustkit.load("run/before").run.settings.redact == bool(first)
    assert SECRET.search(reports("run/before", redact=False))
    assert not SECRET.search(reports("run/before") + str(robustkit.load("run/after-unseen")))


@pytest.mark.filterwarnings("ignore")
def test_explaining_a_redacted_attack_redacts(cli):
    cli("attack", "m.py:talks", "ones.csv", "--threat=typo", "--limit=2", "--redact", "--out=run")
    said = cli("explain", "m.py:talks", "run", "--set=explain.methods=leave-one-out", "--out=why")
    assert not SECRET.search(said.output + reports("why"))


def test_a_row_in_error_keeps_the_type_of_its_exception(attack):
    def model(texts):
        return [0.9 if "zanzibar" in text else int("zanzibar") for text in texts]

    options = {"attack": toys.recipe({"zanzibar": ["pemba"]}), "labels": "negative,positive"}
    shown = " ".join(str(attack(model, ROWS, redact=True, **options)).split())
    assert "ValueError: [redacted]" in shown
    later = robustkit.report(attack(model, ROWS, **options), out="r.md", redact=True)
    assert not SECRET.search(shown + later.read_text("utf-8"))


def test_the_command_after_a_redacted_hardening_redacts_too():
    model = toys.Keywords({"good": 1})
    options = {"labels": "negative,positive", "threat": "typo", "progress": False}
    result = robustkit.harden(model, ROWS, redact=True, **options)
    assert "--redact" in str(result).rpartition("Next:")[2]
