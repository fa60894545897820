"""The adapter for functions, and loading by `file.py:name`."""

from pathlib import Path

import numpy as np
import pandas
import pytest
import torch

from robustkit import InputError
from robustkit.models import Ability, load_model
from tests import toys

TEXTS = [("a",), ("bb",), ("ccc",)]
P = np.array([0.25, 0.5625, 0.875])
TYPOS = {"attack": "standard", "threat": "typo"}
ODDS = np.log(P / (1 - P))


def returning(value, broken=False, **options):
    """A function that gives `value` for all of TEXTS, and a row of it for one."""

    def function(texts):
        return value if len(texts) > 1 or broken else value[len(texts[0]) - 1 : len(texts[0])]

    model = load_model(function, **options)
    model.prepare(TEXTS)
    return model


@pytest.mark.parametrize(
    "value",
    [
        np.stack([1 - P, P], axis=1),
        np.stack([1 - P, P], axis=1).tolist(),
        np.stack([1 - P, P], axis=1).astype(np.float16),
        torch.tensor(np.stack([1 - P, P], axis=1), dtype=torch.bfloat16, requires_grad=True),
        np.stack([0 * P + 3, ODDS + 3], axis=1),
        P,
        P[:, None],
        ODDS,
    ],
)
def test_every_form_of_scores_gives_the_same_probabilities(value):
    np.testing.assert_allclose(returning(value).probabilities(TEXTS)[:, 1], P)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[0.5, 0.5]], r"shape \(1, 2\) for 3 texts. Expected scores of shape \(3, classes\)"),
        ([[np.nan, 1.0]] * 3, "NaN"),
        (np.zeros((3, 2, 2)), r"shape \(3, 2, 2\)"),
        ([[0.5, 0.5], [1.0], [0.5, 0.5]], "Expected scores"),
        ([{"label": "a"}] * 3, "returned .*label"),
        (None, "returned None"),
    ],
)
def test_a_broken_contract_is_explained(value, message):
    with pytest.raises(InputError, match=message):
        returning(value, broken=True)


@pytest.mark.parametrize(
    ("value", "options", "readings"),
    [
        ([[1.0, 1.0], [0.0, 0.0], [0.0, 1.0]], {}, "multilabel or --outputs logits"),
        ([[1, 0], [0, 1], [0, 1]], {"positive": ["1"]}, "multilabel or --outputs probabilities"),
        ([2.0, 0.0, 1.0], {}, "labels or --outputs logits"),
    ],
)
def test_an_ambiguous_trial_asks_what_the_outputs_are(value, options, readings):
    with pytest.raises(InputError, match=f"two ways. Say which with --outputs {readings}"):
        returning(value, **options)


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        ([[1, 1], [0, 0], [0, 1]], {"outputs": "multilabel", "positive": ["1"]}, "1 none 1"),
        ([[0.2, 0.3], [0.4, 0.1], [0.0, 1.0]], {"outputs": "logits"}, "1 0 1"),
        ([2.0, 0.0, 1.0], {"outputs": "labels"}, "2 0 1"),
        ([2.0, -1.0, 1.0], {"outputs": "logits"}, "1 0 1"),
        ([0.2, 0.9, 0.1], {"outputs": "logits"}, "1 1 1"),
        ([0.2, 0.9, 0.1], {"outputs": "probabilities"}, "0 1 0"),
    ],
)
def test_outputs_settles_it(value, options, expected):
    assert returning(value, **options).predict(TEXTS) == expected.split()


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (100 * P, {}),
        (1 + 4 * P, {}),
        (100 * np.stack([1 - P, P], axis=1), {}),
        (7 * np.stack([P, P], axis=1), {"positive": ["1"]}),
    ],
)
def test_scores_on_another_scale_are_not_taken_for_logits(value, options):
    with pytest.raises(InputError, match=r"0 to 100, return them from 0 to 1.*--outputs logits"):
        returning(value, **options)


def by_score(p):
    return dict(sorted({"spam": p, "ham": 1 - p}.items(), key=lambda each: -each[1]))


@pytest.mark.parametrize("labels", [(), ("ham", "spam"), ("Spam", "Ham")])
@pytest.mark.parametrize("form", [list, lambda rows: pandas.DataFrame(rows)[["spam", "ham"]]])
def test_scores_that_come_with_names_are_matched_by_name(form, labels):
    model = returning(form(list(map(by_score, P))), labels=labels)
    spam = [name.lower() for name in model.classes].index("spam")
    np.testing.assert_allclose(model.probabilities(TEXTS)[:, spam], P)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([{"label": "a", "score": 0.9}] * 3, "Give the pipeline itself"),
        ([[{"label": "a", "score": 0.9}]] * 3, "Give the pipeline itself"),
        ([{"a": 0.5, "b": 0.5}] * 2 + [{"a": 0.5, "c": 0.5}], "a score for every class"),
    ],
)
def test_named_scores_that_lack_a_class_are_refused(value, message):
    with pytest.raises(InputError, match=message):
        returning(value, broken=True)


@pytest.mark.parametrize(
    ("answers", "written", "labels"),
    [
        ((False, True), ("ham", "spam"), "ham,spam"),
        ((False, True), (0, 1), None),
        ((False, True), ("false", "true"), None),
        (("ham", "spam"), (False, True), "ham,spam"),
        ((-1, 1), ("ham", "spam"), "ham,spam"),
        ((-1, 1), (0, 1), "0,1"),
        ((-1, 1), (-1, 1), None),
    ],
)
def test_two_answers_meet_two_labels_after_one_message_at_most(attack, answers, written, labels):
    given = (
        (lambda texts: [answers[len(text) > 1] for text in texts]),
        [*zip(["a", "bb"], written, strict=True)] * 2,
    )
    if labels:
        with pytest.raises(InputError, match=f"--labels ({labels}$|A,B, with the answer)"):
            attack(*given, **TYPOS)
    assert attack(*given, **TYPOS, labels=labels or ()).summary.clean_accuracy.value == 1


def test_answers_that_are_none_of_the_datas_labels_are_refused(attack):
    with pytest.raises(InputError, match="Return the labels as the data writes them"):
        attack(lambda texts: ["POSITIVE"] * len(texts), [("a", "pos"), ("b", "neg")])


def test_declared_probabilities_must_be_probabilities():
    with pytest.raises(InputError, match="which are no probabilities"):
        returning([[0.2, 0.3]] * 3, outputs="probabilities")


def test_logits_that_first_looked_like_probabilities():
    model = load_model(lambda texts: [[0, len(text)] for text in texts])
    model.prepare([("a",)])
    assert model.logits([("ccc",)]).tolist() == [[0, 3]]


@pytest.mark.parametrize(
    ("value", "labels", "expected"),
    [
        (["spam", "ham", "Spam"], (), ["spam", "ham", "spam"]),
        ([1, 0, 1], ("ham", "spam"), ["spam", "ham", "spam"]),
        (np.array([2, 0, 0]), (), ["2", "0", "0"]),
    ],
)
def test_a_function_may_return_labels(value, labels, expected):
    model = returning(value, labels=labels)
    assert model.abilities == {Ability.LABELS}
    assert model.predict(TEXTS) == expected


def test_a_missing_ability_is_named_with_the_model(victim_file):
    model = load_model(victim_file)
    for ask, ability in [
        (lambda: model.gradients(TEXTS, sum), "gradients"),
        (lambda: model.attention(TEXTS), "attention"),
        (lambda: model.hidden_states(TEXTS), "hidden states"),
        (model.training, "training"),
    ]:
        with pytest.raises(InputError, match=f"needs {ability}, but victim.py:predict offers only"):
            ask()


def test_the_number_of_names_must_fit():
    with pytest.raises(InputError, match=r"3 names, but .* has 2 classes"):
        returning(P, labels=["a", "b", "c"])


def test_an_estimator_brings_its_classes():
    class Estimator:
        classes_ = np.array(["ham", "spam"])

        def predict_proba(self, texts):
            return [[0.2, 0.8]] * len(texts)

    assert load_model(Estimator()).predict(TEXTS[:1]) == ["spam"]


def test_a_file_may_import_its_neighbours():
    Path("lib").mkdir()
    Path("lib/neighbour_of_model.py").write_text("SCORES = [0.3, 0.7]\n")
    Path("lib/m.py").write_text(
        "from neighbour_of_model import SCORES\nf = lambda texts: [SCORES] * len(texts)\n"
    )
    assert load_model("lib/m.py:f").predict(TEXTS) == ["1"] * 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("victim.py:predcit", "Did you mean 'predict'"),
        ("victim.py", "victim.py:predict"),
        ("absent.py:f", "no file absent.py"),
        ("broken.py:f", "Importing broken.py failed. ZeroDivisionError"),
        (3, "Cannot use"),
    ],
)
def test_what_cannot_be_loaded(victim_file, source, message):
    Path("broken.py").write_text("1 / 0\n")
    with pytest.raises(InputError, match=message):
        load_model(source)


@pytest.mark.parametrize("first", [0, 1])
def test_classes_from_one_meet_a_function_that_counts_from_either(attack, first):
    rows = [("a" * length, length) for length in (1, 2, 3, 4)]

    def by_length(texts):
        return [min(len(text), 4) - 1 + first for text in texts]

    if first == 0:
        with pytest.raises(InputError, match=r"If not, give --labels 1,2,3,4\."):
            attack(by_length, rows, attack="standard", threat="typo")
    result = attack(by_length, rows, attack="standard", threat="typo", labels="1,2,3,4")
    assert result.summary.clean_accuracy.value == 1


def test_labels_that_only_reorder_a_models_own_names_are_refused():
    with pytest.raises(InputError, match=r"would swap them.*--labels negative,positive"):
        load_model(toys.tiny(), labels=["Positive", "Negative"])
