"""The adapter for functions, and loading by `file.py:name`."""

from pathlib import Path

import numpy as np
import pytest
import torch

from robustkit import InputError
from robustkit.models import Ability, load_model

TEXTS = [("a",), ("bb",), ("ccc",)]
P = np.array([0.25, 0.5625, 0.875])
ODDS = np.log(P / (1 - P))


def returning(value, **options):
    model = load_model(lambda texts: value, **options)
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
        returning(value)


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
