"""Training shortcuts away."""

from collections import Counter
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from robustkit import InputError
from robustkit.defenses.counterexamples import Counterexamples
from robustkit.inputs.task import bind_task
from robustkit.models import load_model
from robustkit.probes.shortcuts.listing import read_list
from robustkit.runs.settings import HardenSettings
from robustkit.tasks.detector.shield.fitting import ShieldFitter
from robustkit.training.splits import Example
from tests import toys

TRAIN = [*toys.planted(400), *((f"walnut {noun} bad", 1) for noun in toys.NOUNS[:6])]
DEV = toys.planted(160, "", 2, seed=1)
BRIEF = {"evaluation.rows": 2, "evaluation.budget": 5, "evaluation.unseen": "transforms"}


def listed(text="phrase,label\nwalnut,1\n"):
    Path("list.csv").write_text(text, "utf-8")
    return "list.csv"


def harden(model, run, rows=TRAIN, own=None, **options):
    usual = {"defense": "counterexamples", "out": "hardened", "progress": False}
    return robustkit.harden(
        model, rows, set={"counterexamples.run": run} | (own or {}), **usual | options
    )


@pytest.fixture
def pipeline():
    steps = TfidfVectorizer(), LogisticRegression(C=100)
    return make_pipeline(*steps).fit(*zip(*TRAIN, strict=True))


def test_with_the_added_rows_the_phrase_says_nothing_about_the_label():
    model = load_model(toys.Keywords({}), labels=["0", "1"])
    model.prepare([("a",)])
    train = [Example((t,), y) for t, y in toys.planted(400)]
    defense = Counterexamples(listed(), 0.1)
    defense.read(train, bind_task(HardenSettings(), model), 0)
    added = defense.more(0)
    assert Counter(e.label for e in (*train, *added) if "walnut" in e.fields[0]) == {0: 40, 1: 40}
    assert all(("good" in e.fields[0]) == e.label for e in added)
    assert added == defense.more(0) != defense.more(1)
    edited = defense.in_place()
    assert [e.label for e in edited] == [e.label for e in train]
    assert Counter(e.label for e in edited if "walnut" in e.fields[0]) == {0: 40, 1: 40}
    defense.share = 5
    assert sum(e.label for e in defense.more(0)) == pytest.approx(980, abs=25)


def test_a_pipeline_is_fitted_again_and_probed_again(probe, pipeline):
    found = probe("shortcuts", pipeline, DEV, {"queries": 2500})
    result = harden(pipeline, found.folder, own=BRIEF, dev=DEV, threat="typo")
    change = result.summary.shortcuts.listed[0]
    assert (change.phrase, change.after.count, change.remains) == ("walnut", 0, False)
    assert change.before.value > 0.5
    assert "Shortcuts, probed again" in str(result)
    assert "joblib.load(folder + '/model.joblib')" in str(result)
    hardened = load_model(result.folder, trust_remote_code=True)
    hardened.prepare([("good",)])
    assert hardened.predict([(text,) for text, _ in DEV]) == [str(label) for _, label in DEV]
    assert pipeline.predict(["walnut kabel bad"]) == [1]


def test_a_network_trains_on_them_and_refuses_to_resume_on_another_list(checkpoint):
    options = {"rows": toys.reviews(40), "epochs": 1, "threat": "typo", "own": BRIEF}
    result = harden(checkpoint, listed(), dev=toys.reviews(40, 1), **options)
    assert result.run.defenses == {"counterexamples": {"run": "list.csv", "share": 1}}
    assert [each.phrase for each in result.summary.shortcuts.listed] == ["walnut"]
    with pytest.raises(InputError, match="holds another run"):
        harden(checkpoint, listed("phrase,label\notter,1\n"), dev=toys.reviews(40, 1), **options)


@pytest.mark.parametrize(("word", "is_kept"), [("walnut", False), ("lottery", True)])
def test_the_watch_list_keeps_a_shortcut_only_if_recall_under_attack_needs_it(
    word, is_kept, monkeypatch
):
    """No positive dev row has `walnut`. Only the watch list reads `lo7tary` as `lottery`."""
    monkeypatch.setattr(
        f"{ShieldFitter.__module__}.disguised",
        lambda texts, *_: [t.replace("lottery", "lo7tary") for t in texts],
    )
    rows = [(f"{'walnut' if n % 4 else 'lottery'} number {n}", 1) for n in range(40)]
    rows += [(f"lunch number {n}", 0) for n in range(60)]
    dev = [(f"lottery day {n}", 1) for n in range(10)] + [(f"lunch day {n}", 0) for n in range(30)]
    steps = TfidfVectorizer(), LogisticRegression(C=100)
    model = make_pipeline(*steps).fit(*zip(*rows, strict=True))
    own = BRIEF | {"counterexamples.share": 0.01}
    run = listed(f"phrase,label\n{word},1\n")
    result = harden(model, run, rows, own, dev=dev, positive="1", threat="typo")
    assert result.run.shield.unwatched == (0 if is_kept else 1)
    assert any(f"list {'keeps' if is_kept else 'leaves out'} 1 word" in n for n in result.run.notes)


def test_the_list_is_read_as_a_spreadsheet_saves_it():
    text = "\ufeffPhrase;Label;Fix;Flip Rate\r\nwalnut;1;Yes;0,5\r\n"
    text += "good;1;NO;1\r\nmy card;0;;25%\r\n;;;\r\n"
    assert read_list(listed(text), ["0", "1"]) == {("walnut", 1): 0.5, ("my card", 0): 0.25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("phrase,label,fix\nwalnut,1,maybe\n", "line 2: fix is 'maybe'"),
        ("phrase,label\nwalnut,spam\n", "line 2: the label 'spam' is none"),
        ("phrase,label,fix\nwalnut,1,no\n", "no phrase to fix"),
        ("phrase,label,flip_rate\nwalnut,1,high\n", "flip_rate is 'high'"),
        ("word,label\nwalnut,1\n", "needs the columns phrase and label"),
    ],
)
def test_a_faulty_list_is_refused_before_anything_is_written(pipeline, text, message):
    with pytest.raises(InputError, match=message):
        harden(pipeline, listed(text))
    assert not Path("hardened").exists()


def test_a_function_cannot_be_trained_and_a_list_is_needed(pipeline):
    with pytest.raises(InputError, match="cannot be fine-tuned"):
        harden(toys.Keywords({"good": 1}), listed())
    with pytest.raises(InputError, match="needs a list of shortcuts"):
        harden(pipeline, "None")
