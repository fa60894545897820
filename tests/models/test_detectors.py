"""`--positive`, `--threshold`, multi-label heads and `--preprocess`."""

from pathlib import Path

import numpy as np
import pytest
import torch

import robustkit
from robustkit import InputError
from robustkit.models import load_model
from tests import toys

SWAPS = toys.recipe({"prize": ["award"], "idiot": ["dolt"], "kill": ["end"]})
MAIL = [("a prize", "spam"), ("prize cash", "spam"), ("hello", "spam"), ("cash", "spam")]
MAIL += [("hello you", "ham"), ("my prize", "ham"), ("lunch", "ham"), ("dinner", "ham")]
TOXIC = {0: "insult", 1: "threat", 2: "spam"}


def filter_():
    return toys.Keywords({"prize": 1, "cash": 2})


def moderator(texts):
    return [[0.9 if word in text else 0.2 for word in ("idiot", "kill", "prize")] for text in texts]


@pytest.fixture
def detect(attack):
    return lambda model, data, **options: attack(model, data, **{"attack": SWAPS} | options)


def test_only_positive_rows_are_attacked_and_the_others_scored_once(detect):
    result = detect(filter_(), MAIL, labels="ham,spam", positive="SPAM")
    found = result.summary
    assert (found.recall.count, found.robust_recall.count, found.robust_recall.total) == (3, 2, 4)
    assert (found.false_positive_rate.count, found.false_positive_rate.total) == (1, 4)
    assert found.robust_accuracy is None
    assert [row.queries for row in result.rows() if row.label == "ham"] == [1] * 4
    assert "Robust recall" in str(result)
    assert "left out of every rate" not in str(result)
    assert "False positive rate" in robustkit.report(result, out="r.md").read_text()


def test_a_threshold_moves_the_verdict_and_not_the_reported_scores(detect):
    result = detect(filter_(), MAIL, labels="ham,spam", positive="spam", threshold=0.7)
    assert (result.summary.recall.count, result.summary.false_positive_rate.count) == (2, 0)
    first = next(result.rows())
    assert first.prediction_before == "ham"
    assert first.scores_before[1] == pytest.approx(1 / (1 + np.exp(-0.5)), abs=1e-6)
    assert robustkit.verify(result, filter_()).passed


def test_a_probability_at_the_threshold_fires_among_three_classes():
    rows = {"a": [0.5, 0.3, 0.2], "b": [0.31, 0.4, 0.29], "c": [0.3, 0.4, 0.3]}
    model = load_model(lambda texts: [rows[t] for t in texts], threshold={"2": 0.3})
    texts = [(key,) for key in rows]
    assert model.predict(texts) == ["0", "1", "2"]
    np.testing.assert_allclose(model.probabilities(texts), list(rows.values()))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (
            "text,Insult,threat,spam\nidiot kill,1,1,0\nidiot prize,1.0,0,1\n"
            "prize,0,0,1\nok,0,0,0\n",
            {},
        ),
        (
            "text;insult;threat\nidiot kill;TRUE;1\nidiot prize;1E+00;0,0\nprize;0;0\nok;no;no\n",
            {"label_column": "insult,threat"},
        ),
        (
            'text,labels\nidiot kill,"insult, threat"\nidiot prize,spam|insult\nprize,spam\nok,\n',
            {},
        ),
        (
            'text,labels\nidiot kill,"[1, 1, 0]"\nidiot prize,"[1,0,1]"\nprize,"[0,0,1]"\nok,[]\n',
            {},
        ),
        ("text,label\nidiot kill,1\nidiot prize,1\nprize,0\nok,0\n", {}),
    ],
)
def test_a_multi_label_detector_is_evaded_when_no_positive_label_fires(detect, content, options):
    Path("rows.csv").write_text(content)
    options = options | {"labels": "insult,threat,spam", "positive": "insult,threat"}
    result = detect(moderator, "rows.csv", **options)
    assert [row.adversarial for row in result.successes()] == [["dolt end"], ["dolt prize"]]
    assert (result.summary.false_positive_rate.count, result.summary.false_positive_rate.total) == (
        0,
        2,
    )
    assert (
        detect(moderator, "rows.csv", threshold="threat=0.1", **options).summary.robust_recall.value
        == 1
    )


def test_a_multi_label_checkpoint_fires_by_its_sigmoids_and_has_their_gradients(probe):
    network, tokenizer = toys.tiny(problem_type="multi_label_classification", id2label=TOXIC)
    texts = [(text,) for text in toys.SENTENCES]
    batch = tokenizer(toys.SENTENCES, padding=True, return_tensors="pt")
    own = network(**batch).logits.sigmoid().detach().numpy()[:, 1]
    mark = float(np.median(own))
    model = load_model((network, tokenizer), positive=["threat"], threshold={"": mark})
    assert model.predict(texts) == ["threat" if p >= mark else "none" for p in own]
    np.testing.assert_allclose(model.probabilities(texts)[:, 1], own, atol=1e-5)
    np.testing.assert_allclose(
        model.scorer("full", texts).logits(texts), model.logits(texts), atol=1e-4
    )
    plain = load_model((network, tokenizer)).as_detector()
    torch.testing.assert_close(
        *(m.gradients(texts[:1], lambda x: x[:, 1])[0].values for m in (model, plain))
    )
    explained = toys.only(probe("explain", (network, tokenizer), ["a film"], positive="threat"))
    assert list(explained.scores) == ["decomposition", "leave-one-out", "attention-gradient"]
    with pytest.raises(InputError, match="It has insult, threat, spam"):
        probe("explain", (network, tokenizer), ["a film"])


def test_padding_past_the_length_limit_is_found_and_named(attack):
    def cut(texts):
        return toys.Keywords({"prize": 1, "cash": 2})([text[:700] for text in texts])

    options = {"labels": "ham,spam", "positive": "spam", "attack": "transforms"}
    found = attack(cut, MAIL, **options).summary
    assert (found.by_kind["overflow"].value, found.by_kind["padding"].value) == (1, 0)
    assert "past the model's length limit" in found.flags[-1].message
    assert "overflow" not in attack(filter_(), MAIL, **options).summary.by_kind


def test_both_gates_of_a_detector(cli, victim_file):
    Path("rows.csv").write_text("text,label\n" + "good,1\nso good,1\ngood grief,0\nbad,0\n" * 15)
    common = ["attack", victim_file, "rows.csv", "--attack=transforms", "--positive=1"]
    assert "50.0% is at most 50%" in cli(*common, "--max-fpr=0.5").stdout
    assert "50.0% is over 10%" in cli(*common, "--max-fpr=10%", exits=1).stdout
    assert "Robust recall of 0.0% is under" in cli(*common, "--fail-under=0.1", exits=1).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "spma"}, "Did you mean 'spam'"),
        ({"positive": "ham,spam"}, "every class"),
        ({"positive": "spam", "target": "ham"}, "Leave out --target"),
        ({"threshold": "1.5"}, "--threshold cannot be"),
        ({"threshold": "ham=0.5,spam=0.5"}, "covers every class"),
        ({"max_fpr": 0.1}, "needs --positive"),
        ({"preprocess": "lower"}, "normalize or file.py:name"),
        ({"preprocess": lambda text: None}, "returned None"),
    ],
)
def test_what_cannot_be_meant_is_refused(detect, options, message):
    with pytest.raises(InputError, match=message):
        detect(filter_(), MAIL, labels="ham,spam", **options)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("fr\u200bee  ｐrize\u00ad\n", "free  prize\n"),
        ("10² and 1½, but no recieved fr33", "10² and 1½, but no recieved fr33"),
        ("claim\u200byour\u200bprize at p\u0430ypal.com", "claim your prize at p\u0430ypal.com"),
        ("grеаt аре film", "great ape film"),
        ("очень xopoший сор", "очень хороший сор"),
        ("naïve 👩‍👩‍👧 ❤️ می‌خواهم", "naïve 👩‍👩‍👧 ❤️ می‌خواهم"),
    ],
)
def test_normalize_undoes_disguises_and_spares_real_writing(text, clean):
    assert load_model(filter_(), preprocess="normalize").before([(text,)]) == [(clean,)]


def test_a_normaliser_is_judged_as_a_defense(attack):
    options = {"attack": "standard", "threat": "unicode"}
    rows = [("a prize for you", 1)]
    assert toys.only(attack(filter_(), rows, **options)).outcome == "fooled"
    assert toys.only(attack(filter_(), rows, preprocess="normalize", **options)).outcome == "proved"


def test_the_users_step_runs_before_the_model_and_the_record_keeps_the_raw_text(cli, victim_file):
    Path("clean.py").write_text("def tidy(text):\n    return text.replace('<b>', '')\n")
    given = ["--text=<b>good film", "--attack=deepwordbug", "--preprocess=clean.py:tidy"]
    cli("attack", victim_file, *given, "--out=run")
    row = toys.only(robustkit.load("run"))
    assert (row.prediction_before, row.original) == ("1", ["<b>good film"])
    cli("verify", "run")
    Path("clean.py").write_text("def tidy(text):\n    return 'changed'\n")
    assert "code changed" in cli("attack", victim_file, *given, "--out=run", exits=2).stderr


def test_gradients_and_the_length_limit_are_carried_back_through_the_step():
    pair, raw = toys.tiny(), ("A   wa\u200brm   film again",)
    model = load_model(pair, preprocess="normalize", max_length=5)
    ((spans, values),) = model.gradients([raw], lambda logits: logits[:, 1])
    assert [raw[0][a:b].strip() for _, a, b in filter(None, spans)] == ["A", "wa\u200brm", "film"]
    (plain,) = load_model(pair).gradients([("A warm film",)], lambda logits: logits[:, 1])
    torch.testing.assert_close(values, plain.values)
    assert raw[0][: model.visible(raw)[0]].endswith("film")


def test_one_string_of_labels_is_not_read_letter_by_letter():
    model = load_model(toys.Keywords({"prize": 9}), labels="ham,spam", positive="spam")
    model.prepare([("hello",)])
    assert model.predict([("a prize",), ("hello",)]) == ["spam", "ham"]
