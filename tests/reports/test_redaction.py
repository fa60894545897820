"""`--redact`: a word that stands in every row must reach no output."""

import re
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
import sys, warnings
def score(text):
    return 0.9 if "zanzibar" in text else 0.1 + len(text) / 1e3
def talks(texts):
    print(texts); print(texts, file=sys.stderr); warnings.warn(texts[0])
    return list(map(score, texts))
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
