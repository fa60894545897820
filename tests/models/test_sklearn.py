"""An estimator's answer is that of its own `predict`, whatever its settings."""

import json
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.model_selection import TunedThresholdClassifierCV as TunedThreshold
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import robustkit
from robustkit import InputError
from robustkit.models import load_model
from tests import toys

CUES = ["lottery", "meeting", "invoice", "holiday"]
FILLER = ["the", "your", "about", "for", "this", "week", "please", "see", "our", "new"]


def corpus(classes, count=60):
    """Each text has its class's cue, and a third of them another's too."""
    random = np.random.default_rng(0)
    labels = [row % classes for row in range(count)]
    texts = [
        " ".join([*random.choice(FILLER, 4), CUES[label], *random.choice(CUES, int(row % 3 == 0))])
        for row, label in enumerate(labels)
    ]
    return texts, [f"c{label}" for label in labels]


def fitted(head, texts, labels):
    return make_pipeline(TfidfVectorizer(), head).fit(texts, labels)


def logistic():
    return LogisticRegression(C=10)


VOTERS = [("a", logistic()), ("b", MultinomialNB())]
SINGLE = {
    "fixed threshold": (2, FixedThresholdClassifier(logistic(), threshold=0.85)),
    "threshold on the first class": (
        2,
        FixedThresholdClassifier(logistic(), threshold=0.85, pos_label="c0"),
    ),
    "threshold on decisions": (2, FixedThresholdClassifier(LinearSVC(), threshold=0.8)),
    "tuned threshold": (2, TunedThreshold(logistic(), scoring="precision_macro", cv=2)),
    "three pairs": (3, SVC(decision_function_shape="ovo")),
    "six pairs": (4, SVC(decision_function_shape="ovo")),
    "pairs in a search": (3, GridSearchCV(SVC(decision_function_shape="ovo"), {"C": [1]}, cv=2)),
    "ties broken": (4, SVC(break_ties=True)),
    "calibrated": (3, CalibratedClassifierCV(LinearSVC(), cv=2)),
    "hard votes": (3, VotingClassifier(VOTERS)),
    "weighted votes": (3, VotingClassifier(VOTERS, voting="soft", weights=[1, 5])),
    "stacked": (3, StackingClassifier([("a", MultinomialNB())], RidgeClassifier(), cv=2)),
    "bagged": (3, BaggingClassifier(LinearSVC(), 4, random_state=0)),
    "one against one": (4, OneVsOneClassifier(LinearSVC())),
    "one against the rest": (4, OneVsRestClassifier(logistic())),
    "output codes": (4, OutputCodeClassifier(logistic(), random_state=0)),
    "neighbours that tie": (2, KNeighborsClassifier(2)),
}
SEVERAL = {
    "multi-output": MultiOutputClassifier(logistic()),
    "multi-output without scores": MultiOutputClassifier(LinearSVC()),
    "multi-output with thresholds": MultiOutputClassifier(
        FixedThresholdClassifier(logistic(), threshold=0.8)
    ),
    "chain": ClassifierChain(logistic(), order=[2, 0, 1]),
    "one against the rest": OneVsRestClassifier(LinearSVC()),
    "tree": DecisionTreeClassifier(random_state=0),
    "neighbours": KNeighborsClassifier(3),
    "ridge": RidgeClassifier(),
}


@pytest.mark.parametrize("name", SINGLE)
def test_every_answer_and_every_flip_is_that_of_predict(attack, name):
    texts, labels = corpus(SINGLE[name][0])
    model = fitted(SINGLE[name][1], texts, labels)
    tried = texts + [" ".join(FILLER[:n] + CUES[n % 3 :]) for n in range(9)]
    assert load_model(model).predict([(text,) for text in tried]) == model.predict(tried).tolist()

    result = attack(model, zip(texts[:12], labels, strict=False), attack="standard", threat="typo")
    assert not result.summary.outcomes["error"]
    assert result.summary.outcomes["fooled"]
    for row in result.rows():
        assert row.prediction_before == model.predict(row.original)[0]
        assert not row.adversarial or model.predict(row.adversarial)[0] != row.label


def test_a_threshold_decides_and_the_saved_scores_are_the_estimators_own(attack):
    texts, labels = corpus(2)
    model = fitted(FixedThresholdClassifier(logistic(), threshold=0.999), texts, labels)
    result = attack(model, zip(texts, labels, strict=True), positive="c1", threat="typo")
    assert (model.predict_proba(texts)[:, 1] > 0.5).any()
    assert result.summary.outcomes["wrong"] == 30
    saved = [row.scores_before for row in result.rows()]
    np.testing.assert_allclose(saved, model.predict_proba(texts), atol=1e-5)


def test_a_threshold_given_here_is_on_the_estimators_probabilities():
    texts, labels = corpus(2)
    model = fitted(FixedThresholdClassifier(logistic(), threshold=0.999), texts, labels)
    expected = np.where(model.predict_proba(texts)[:, 1] >= 0.8, "c1", "c0").tolist()
    assert load_model(model, threshold={"c1": 0.8}).predict([(t,) for t in texts]) == expected


@pytest.mark.parametrize("name", SEVERAL)
def test_a_label_fires_when_predict_says_so(attack, name):
    texts, _ = corpus(3)
    marks = np.array([[cue in text for cue in CUES[:3]] for text in texts], dtype=int)
    model = fitted(SEVERAL[name], texts, marks)
    rows = [(text, "b" if mark[1] else "a") for text, mark in zip(texts[:15], marks, strict=False)]
    with pytest.raises(InputError, match=r"multi-label\. Name the labels that must fire"):
        attack(model, rows, labels="a,b,c")

    result = attack(model, rows, labels="a,b,c", positive="b", attack="standard", threat="typo")
    assert not result.summary.outcomes["error"]
    assert result.summary.outcomes["fooled"]
    for row in result.rows():
        assert (row.prediction_before == "b") == model.predict(row.original)[0][1]
        assert not row.adversarial or not model.predict(row.adversarial)[0][1]


def test_several_outputs_of_many_classes_are_refused(attack):
    texts, labels = corpus(3)
    model = fitted(MultiOutputClassifier(logistic()), texts, np.array([labels, labels]).T)
    with pytest.raises(InputError, match="several outputs that are not each 0 or 1"):
        attack(model, texts)


def test_two_pipelines_get_two_folders_and_each_finds_its_own_again():
    texts, labels = corpus(2)
    models = [
        fitted(LogisticRegression(), texts, labels),
        fitted(LogisticRegression(C=50), texts, labels),
        fitted(LogisticRegression(), texts[:20], labels[:20]),
    ]
    options = {"threat": "typo", "limit": 4, "progress": False}
    folders = [robustkit.attack(model, texts, **options).folder for model in models * 2]
    assert len(set(folders)) == 3
    assert folders[3:] == folders[:3]


@pytest.mark.parametrize("normalized", [False, True])
def test_a_setfit_folder_runs_as_its_encoder_and_head(helpers, attack, normalized):
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(helpers["encoder"], device="cpu")
    features = encoder.encode(toys.SENTENCES, normalize_embeddings=normalized)
    head = logistic().fit(features, np.arange(len(features)) % 2)
    encoder.save("setfit", create_model_card=False)
    joblib.dump(head, "setfit/model_head.pkl")
    config = {"labels": ["ham", "spam"], "normalize_embeddings": normalized}
    Path("setfit/config_setfit.json").write_text(json.dumps(config))

    with pytest.raises(InputError, match=r"SetFit model.*--trust-remote-code"):
        load_model("setfit")
    result = attack("setfit", toys.SENTENCES[:4], threat="typo", trust_remote_code=True)
    assert result.run.model.classes == ("ham", "spam")
    saved = [row.scores_before for row in result.rows()]
    np.testing.assert_allclose(saved, head.predict_proba(features[:4]), atol=1e-4)
