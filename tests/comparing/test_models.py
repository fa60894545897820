"""`compare` on given models, whose figures can be derived."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from robustkit import InputError
from robustkit.attacks.recipes import ATTACKS
from robustkit.runs.stats import paired_difference
from tests import toys
from tests.comparing.conftest import table, write_rows
from tests.serving import mocks

ROWS = [(f"{word} film {n}", 1) for word in ("good", "warm", "fine") for n in range(10)]
ROWS += [(f"dull film {n}", 0) for n in range(10)]
ONE = toys.recipe({"good": ["okay"], "film": ["movie"]}, name="one")
TWO = toys.recipe({"warm": ["mild"], "film": ["movie"]}, name="two")
KNOWN = {"good": 1, "warm": 1, "fine": 1}


def keywords(name, weights, **options):
    model = toys.Keywords(weights, **options)
    model.__name__ = name
    return model


def value(rows, *key):
    return float(rows[key]["value"])


def test_a_terminal_shows_the_whole_name_of_each_of_many_models(compare):
    names = [f"the-model-of-week-{number}" for number in range(7)]
    shown = str(compare([keywords(name, KNOWN) for name in names], ROWS, attack=[ONE]))
    table_shown = shown.partition("Models by methods")[2]
    assert [table_shown.count(f"<{name}>") for name in names] == [1] * 7
    assert table_shown.count("Clean accuracy") == 4


def test_the_table_has_each_attack_the_worst_case_and_paired_differences(compare):
    models = [keywords("old", KNOWN), keywords("new", KNOWN | {"okay": 1, "fine": 0})]
    result = compare(models, ROWS, attack=[ONE, TWO])
    rows = table("run/table.csv")
    figures = {
        method: [value(rows, model, method, measure) for model in ("<old>", "<new>")]
        for model, method, measure in rows
        if not measure.endswith("difference")
    }
    assert figures == {
        "unedited": [1, 0.75],
        "one": [0.75, 0.75],
        "two": [0.75, 0.5],
        "worst case": [0.5, 0.5],
    }
    change, wanted = (
        rows["<new>", "one", "robust_accuracy_difference"],
        paired_difference(10, 10, 40),
    )
    assert (float(change["low"]), float(change["high"])) == pytest.approx((wanted.low, wanted.high))
    assert (change["against"], change["verdict"]) == ("<old>", "unclear")
    assert rows["<new>", "two", "robust_accuracy_difference"]["verdict"] == "worse"
    assert len(result.to_pandas()) == len(table("run/table.csv", timed=True))
    page = result.report.read_text("utf-8").partition("</style>")[2]
    assert "<svg" in page
    assert not {"before", "after"} & set(str(result).lower().split())
    assert r"\textless{}old\textgreater{} & " in Path("run/table.tex").read_text()


def test_against_names_the_control_and_measures_nothing_again(compare, checkpoint):
    toys.save(toys.tiny(seed=1), "other")
    options = {"attack": "deepwordbug", "budget": 9}
    first = list(compare([checkpoint, "other"], toys.reviews(6), **options).rows())
    second = compare([checkpoint, "other"], toys.reviews(6), against="other", **options)
    assert list(second.rows()) == first
    assert {entry.against for entry in second.summary.table} == {None, "other"}


def scaled(folder, factor):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    for weight in network.classifier.parameters():
        weight.data *= factor
    return toys.save((network, transformers.AutoTokenizer.from_pretrained(folder)), f"x{factor}")


@pytest.mark.parametrize("detector", [{}, {"positive": "positive", "fpr": 0.2}])
def test_a_model_does_not_differ_from_itself_or_from_its_scaled_logits(
    compare, checkpoint, detector
):
    faster = {"train.learning_rate": 0.003}
    robustkit.train(checkpoint, toys.reviews(200), set=faster, out="model", progress=False)
    probes = "agreement,permutation,adversarial-attention,faithfulness,negation"
    few = {"adversarial-attention.steps": 20, "permutation.shuffles": 5}
    few |= {"faithfulness.methods": "attention,leave-one-out"}
    models = ["model", "model", scaled("model", 1000)]
    options = {"threat": "typo", "attack": "deepwordbug", "probe": probes, "probe_limit": 8}
    found = compare(models, toys.reviews(20, 1), set=few, **options, **detector).summary.table
    paired = [entry for entry in found if entry.group != "cost" and entry.model != "model"]
    assert {entry.model for entry in paired} == {"model (2)", "x1000"}
    assert {entry.verdict for entry in paired} == {"unclear"}
    assert max(abs(e.difference.value) for e in paired if e.group == "unedited") == 0


MAIL = [(f"note {'x ' * n}", 0) for n in range(20)] + [
    (f"note {'x ' * n}", 1) for n in range(15, 35)
]


@pytest.mark.parametrize("steepness", [0.1, 1, 200])
def test_detectors_are_compared_at_one_false_positive_rate(compare, steepness):
    """Both rank the rows alike. The negative rows with 18 and 19 x are the 10% that may fire."""
    eager, shy = keywords("eager", {"x": 1}), keywords("shy", {"x": steepness}, bias=-30)
    attack = toys.recipe({"note": ["memo"]})
    result = compare([eager, shy], MAIL, positive=1, fpr="10%", attack=attack)
    rows = table("run/table.csv")
    for name in ("<eager>", "<shy>"):
        assert value(rows, name, "unedited", "false_positive_rate") == 0.1
        assert value(rows, name, "unedited", "recall") == value(rows, name, "toy", "robust_recall")
        assert value(rows, name, "unedited", "recall") == 17 / 20
        assert value(table("run/table.csv", True), name, "cost", "milliseconds_per_text") > 0
    for cell in (cell for cell in result.rows() if cell.method == "toy"):
        model = eager if cell.model == "<eager>" else shy
        assert robustkit.verify(result.folder / cell.folder, model).passed
        assert robustkit.load(result.folder / cell.folder).summary.recall.count == 17


def test_a_detector_without_scores_keeps_its_threshold_and_the_page_says_so(compare):
    def labels(texts):
        return [int(text.count("x") > 9) for text in texts]

    attack = toys.recipe({"note": ["memo"]}, ATTACKS["hard-label"]().search)
    result = compare([keywords("scores", {"x": 1}), labels], MAIL, positive=1, attack=attack)
    assert value(table("run/table.csv"), "<labels>", "unedited", "false_positive_rate") == 0.5
    assert "Not at that false positive rate: <labels>." in " ".join(str(result).split())


def test_a_method_that_does_not_fit_leaves_a_marked_cell_and_no_worst_case(compare, checkpoint):
    def labels(texts):
        return ["positive" if "good" in text else "negative" for text in texts]

    options = {"attack": "transforms,deepwordbug", "probe": "permutation"}
    result = compare([checkpoint, labels], toys.reviews(6), **options)
    own = {entry.method: entry for entry in result.summary.table if entry.model == "<labels>"}
    assert own["transforms"].estimate
    for method, reason in {
        "deepwordbug": "scores",
        "permutation": "needs",
        "worst case": "deepw",
    }.items():
        assert own[method].estimate is None
        assert reason in own[method].note
    assert "n/a [" in str(result)
    assert table("run/table.csv")[str(checkpoint), "worst case", "robust_accuracy"]["value"]


def test_running_out_of_budget_is_no_gain(compare):
    """The second model is as weak, but its decoys use up the search."""
    rows = [(f"a b c d e f g h good {n}", 1) for n in range(12)] + [("dull", 0)]
    attack = toys.recipe({word: ["z", "y"] for word in "abcdefgh"} | {"good": ["okay"]})
    decoys = KNOWN | {"z": 9, "y": 9} | dict.fromkeys("abcdefgh", 2)
    models = [keywords("plain", KNOWN), keywords("slow", decoys, bias=-16.5)]
    found = compare(models, rows, attack=attack, budget=14).summary.table
    (entry,) = (e for e in found if (e.model, e.method) == ("<slow>", "toy"))
    assert entry.difference.above(0)
    assert entry.verdict != "better"
    assert "udget" in entry.note


def test_report_on_the_cells_gives_the_same_table(compare, checkpoint):
    toys.save(toys.tiny(seed=1), "other")
    options = {"attack": "deepwordbug", "threat": "typo", "probe": "agreement,negation"}
    result = compare([checkpoint, "other"], toys.reviews(12), limit=8, seeds=2, **options)
    cells = [result.folder / cell.folder for cell in result.rows()]
    robustkit.report(cells, out="again.csv")
    ours, theirs = table("run/table.csv"), table("again.csv")
    assert ours.keys() == theirs.keys()
    for key, row in ours.items():
        assert [row[n] for n in ("value", "low", "high")] == [
            theirs[key][n] for n in ("value", "low", "high")
        ]
    assert ours["other", "unedited", "clean_accuracy"]["rows"] == "12"
    assert ours["other", "worst case", "robust_accuracy"]["seeds"] == "2"
    assert (
        robustkit.report(result, out="again.tex").read_text() == Path("run/table.tex").read_text()
    )


def headers(folder):
    return {path: path.read_bytes() for path in Path(folder).glob("cells/*/*/run.json")}


def test_a_larger_comparison_reuses_the_cells_and_another_is_refused(compare, checkpoint):
    models, rows = [checkpoint, toys.save(toys.tiny(seed=1), "other")], toys.reviews(6)
    folder = compare(models, rows, attack="deepwordbug", out=None).folder
    before = headers(folder)
    more = [*models, toys.save(toys.tiny(seed=2), "third")]
    larger = compare(more, rows, attack="transforms,deepwordbug", out=None)
    assert larger.folder == folder
    assert before.items() < headers(folder).items()
    assert len(headers(folder)) == len(list(larger.rows())) == 9
    assert compare(models, rows, attack="deepwordbug", out=None).folder != folder
    with pytest.raises(InputError, match="--budget was not given, now 5"):
        compare(more, rows, attack="transforms,deepwordbug", budget=5, out=folder)
    toys.save(toys.tiny(seed=3), "third")
    with pytest.raises(InputError, match="a model, a method or a file has changed"):
        compare(more, rows, attack="transforms,deepwordbug", out=folder)
    compare(models, rows, attack="transforms", out=folder, fresh=True)
    assert len(headers(folder)) == 4


def test_a_function_that_has_changed_is_measured_again(compare):
    for weights, holds in ((KNOWN, 0.75), (KNOWN | {"okay": 1}, 1)):
        compare([keywords("a", KNOWN), keywords("b", weights)], ROWS, attack=ONE)
        assert value(table("run/table.csv"), "<b>", "one", "robust_accuracy") == holds


def test_an_edited_table_is_not_lost(compare, checkpoint):
    compare([checkpoint] * 2, toys.reviews(4), attack="transforms")
    Path("run/table.tex").write_text("mine")
    with pytest.raises(InputError, match=r"table\.tex changed"):
        compare([checkpoint] * 2, toys.reviews(4), attack="transforms")
    compare([checkpoint] * 2, toys.reviews(4), attack="transforms", fresh=True)
    assert Path("run/table.kept.tex").read_text() == "mine"


MODELS = """
import os, pathlib
def score(texts, words):
    print("noise from the model")
    kill = pathlib.Path("kill")
    if kill.exists() and any(text.isupper() for text in texts) and "okay" in words:
        pid, number = map(int, kill.read_text().split())
        kill.unlink()
        os.kill(pid, number)
    return [[0.2, 0.8] if words & set(text.split()) else [0.7, 0.3] for text in texts]
def old(texts):
    return score(texts, {"good", "warm"})
def new(texts):
    return score(texts, {"good", "okay", "GOOD"})
"""


@pytest.mark.parametrize(
    ("number", "workers"),
    [
        (signal.SIGTERM, 1),
        (signal.SIGKILL, 2),
        pytest.param(signal.SIGTERM, 2, marks=pytest.mark.slow),
    ],
)
def test_a_killed_comparison_resumes_to_the_same_table(cli, number, workers):
    Path("m.py").write_text(MODELS)
    words = ["compare", "m.py:old", "m.py:new", write_rows("rows.csv", ROWS[::4]), "--seeds=2"]
    words += ["--attack=deepwordbug", "--attack=transforms"]
    cli(*words, "--out=whole")
    again = [sys.executable, "-m", "robustkit", *words, "--out=run", f"--workers={workers}"]
    with subprocess.Popen(again, stdout=subprocess.DEVNULL) as process:
        Path("kill").write_text(f"{process.pid} {int(number)}")
    assert process.returncode in (-number, 128 + number)
    assert "Unfinished" in str(robustkit.load("run"))
    time.sleep(1)  # for the workers to notice
    resumed = subprocess.run([*again, "--json"], capture_output=True, text=True, check=True)
    assert "Reusing" in resumed.stderr
    assert json.loads(resumed.stdout)["status"] == "finished"
    assert table("run/table.csv") == table("whole/table.csv")


def test_a_served_model_meets_a_local_one_within_max_queries(cli):
    mock = mocks.Tei().start()
    rows = [(f"win a free prize {n}", "spam") for n in range(5)] + [("lunch today", "ham")]
    Path("m.py").write_text(
        "from tests.serving import mocks\n"
        "def predict(texts): return [mocks.softmax(mocks.logits(text)) for text in texts]\n"
    )
    words = ["compare", "m.py:predict", mock.url, write_rows("rows.csv", rows), "--api=tei"]
    words += ["--labels=ham,spam", "--threat=typo", "--budget=50", "--out=run"]
    try:
        assert "Raise --max-queries" in cli(*words, "--max-queries=500", exits=3).stderr
        assert 0 < len(mock.seen) < 500
        cli(*words, "--max-queries=5000")
    finally:
        mock.stop()
    paired = [entry for entry in robustkit.load("run").summary.table if entry.against]
    assert [entry.difference.value for entry in paired] == [0, 0, 0]


def test_names_and_rows_stay_text_and_redaction_holds(compare):
    rows = [(f"{toys.HOSTILE} good secret", 1), ("dull", 0)]
    models = [keywords("a", KNOWN), keywords(toys.HOSTILE, KNOWN)]
    result = compare(models, rows, attack=ONE, redact=True)
    page, latex = (Path("run", name).read_text("utf-8") for name in ("report.html", "table.tex"))
    assert "<img" not in page
    assert "\x1b" not in str(result) + latex
    assert r"$\alpha$" not in latex
    cell = next(cell for cell in result.rows() if cell.method == "one")
    assert "secret" not in page + str(robustkit.load(result.folder / cell.folder))


def pipeline(*classes):
    texts = [f"text {name}" for name in classes]
    return make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, classes)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: pipeline("ham", "spam"), "has the classes negative, positive, and .* ham, spam"),
        (lambda: pipeline("negative", "neutral", "positive"), "negative, neutral, positive"),
        (lambda: toys.tiny(id2label={0: "positive", 1: "negative"}), "The label . means"),
    ],
)
def test_models_with_other_classes_are_refused_before_any_work(compare, other, message):
    with pytest.raises(InputError, match=message):
        compare([pipeline("negative", "positive"), other()], ROWS)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("M", "Give the models, and then DATA"),
        ("M D", "Give two models or more"),
        ("M M D --attack textfoler", "Did you mean 'textfooler'"),
        ("M M D --probe shortcuts", "no figure to compare"),
        ("M M D --set agreement.steps=3", "Unknown --set key"),
        ("M M D --probe permutation --set permutation.shuffles=x", "cannot be 'x'"),
        ("M M D --defense freelb", "--defense and --train FILE go together"),
        ("M M D --defense freelb --train t.csv", "hardens one MODEL"),
        ("M D --defense freelb,pgd --train t.csv", "Choose one of them"),
        ("M D --defense freelb --train t.csv --unlabeled D", "--unlabeled is for"),
        ("M D --defense freelb+shield --train t.csv", "a shield is for a detector"),
        ("M D --defense freelb --train nowhere.csv", "nowhere.csv"),
        ("M D --defense freelb --train D", "--train has the text of 4 of the 4 rows"),
        ("M D --defense freelb --train other.csv", "has labels that the model lacks"),
        ("M M D --epochs 2", "--epochs is for --defense"),
        ("M M D --fpr 1%", "Give --positive"),
        ("M M D --positive spam", "Unknown --positive"),
        ("M M positive.csv --positive positive", "no negative row"),
        ("M M D --against best", "Unknown --against"),
        ("M M D --corpus D", "--corpus is for"),
        ("M M D --probe heads", "heads needs --corpus"),
        ("M M D --label-column none", "compare needs labels"),
        ("M M+repair D", "has no repair.py"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, checkpoint, words, message):
    write_rows("d.csv", toys.reviews(4))
    write_rows("t.csv", toys.reviews(24, 1))
    write_rows("other.csv", [("win", "spam"), ("lunch", "ham")])
    write_rows("positive.csv", [("good", "positive")])
    Path("M").symlink_to(checkpoint)
    words = ["d.csv" if word == "D" else word for word in words.split()]
    assert message in " ".join(cli("compare", *words, exits=2).stderr.split())
    assert not Path("runs").exists()
