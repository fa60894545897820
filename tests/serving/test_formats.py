"""Each wire format against a mock that follows its specification."""

import math
from pathlib import Path

import numpy as np
import pytest

from robustkit import InputError
from robustkit.models import Ability, load_model
from robustkit.models.options import LoadOptions
from robustkit.models.served.chat import ChatClassifier
from robustkit.models.served.classifiers import Kserve
from robustkit.models.served.wire import Prediction, as_prediction
from tests.serving import mocks
from tests.serving.conftest import ROWS, TYPOS, local, manual_template, outcomes

TEXTS = [(text,) for text, _ in ROWS]


def loaded(mock, texts=TEXTS, data_labels=("ham", "spam"), path="", **options):
    options = mock.options | options
    labels = options.pop("labels", "").split(",")
    model = load_model(mock.url + path, labels=[*filter(None, labels)], **options)
    model.prepare(texts, data_labels)
    return model


@pytest.mark.parametrize("kind", [mocks.Tei, mocks.Endpoint, mocks.Vllm, mocks.Triton])
def test_a_served_model_gives_the_outcomes_of_the_same_function(kind, serve, attack, attack_served):
    mock = serve(kind)
    served, own = attack_served(mock), attack(local, ROWS, labels="ham,spam", **TYPOS)
    assert outcomes(served) == outcomes(own)
    assert sum(row.outcome.flipped for row in own.rows()) == 2
    assert [r.scores_after for r in served.rows()] == [r.scores_after for r in own.rows()]
    assert served.summary.texts_sent == len(mock.seen) > served.summary.queries


def test_a_server_of_labels_gives_the_outcomes_of_a_function_of_labels(
    serve, attack, attack_served
):
    def labels(texts):
        return [mocks.CLASSES[np.argmax(row)] for row in local(texts)]

    assert outcomes(attack_served(serve(mocks.Mlflow))) == outcomes(attack(labels, ROWS, **TYPOS))


@pytest.mark.parametrize("kind", [mocks.Chat, mocks.Moderation, mocks.HomeMade])
def test_a_server_with_a_decision_keeps_its_scores_and_flips(kind, serve, attack, attack_served):
    Path("api.toml").write_text(manual_template())
    mock = serve(kind)
    served = attack_served(mock, positive="spam", api=mock.options.get("api", "api.toml"))
    own = attack(local, ROWS, labels="ham,spam", positive="spam", **TYPOS)
    for ours, theirs in zip(served.rows(), own.rows(), strict=True):
        assert ours.outcome == theirs.outcome
        assert ours.scores_before == pytest.approx(theirs.scores_before, abs=2e-6)
    assert served.summary.texts_sent == len(mock.seen)


@pytest.mark.parametrize("kind", [mocks.Moderation, mocks.HomeMade])
def test_the_servers_own_decision_is_the_answer(kind, serve):
    Path("api.toml").write_text(manual_template())
    mock, text = serve(kind, threshold=0.2), ("claim your reward",)
    (own,) = local(text)
    assert 0.2 < own[1] < 0.5
    options = {"api": mock.options.get("api", "api.toml"), "positive": ["spam"]}
    model = loaded(mock, **options)
    assert model.predict([text]) == ["spam"]
    assert model.probabilities([text])[0] == pytest.approx(own)
    assert loaded(mock, **options, threshold={"": 0.4}).predict([text]) == ["ham"]


def test_moderation_categories_fire_when_the_server_says_so(serve):
    mock = serve(mocks.Moderation, threshold=0.2)
    texts = [("claim your reward",), ("a fight at lunch",), ("lunch",)]
    model = loaded(mock, positive=["scam"])
    assert model.predict(texts) == ["scam", "none", "none"]
    assert model.probabilities(texts)[0, 1] == pytest.approx(local(texts[0])[0][1])
    assert loaded(mock).predict(texts) == ["flagged", "flagged", "unflagged"]


def test_tei_gives_the_order_that_numbered_labels_mean(serve, monkeypatch, attack_served):
    monkeypatch.setattr(mocks, "CLASSES", ("wanted", "junk"))  # not the alphabet's order
    result = attack_served(serve(), [(text, int(label == "spam")) for text, label in ROWS])
    assert result.run.model.classes == ("wanted", "junk")
    assert result.summary.clean_accuracy.count == 7


def test_default_class_names_are_in_the_order_of_their_numbers(serve, monkeypatch):
    names = tuple(f"LABEL_{number}" for number in range(12))
    monkeypatch.setattr(mocks, "CLASSES", names)
    model = loaded(serve(mocks.Endpoint, logits=lambda text: list(np.eye(12)[10])))
    assert (model.classes, model.predict(TEXTS[:1])) == (names, ["LABEL_10"])


def test_tei_reads_a_multi_label_head_when_told(serve):
    model = loaded(serve(logits=lambda text: [2.0, 1.0]), outputs="multilabel", positive=["spam"])
    assert model.predict(TEXTS[:1]) == ["spam"]
    assert model.probabilities(TEXTS[:1])[0, 1] == pytest.approx(1 / (1 + math.exp(-1)))


@pytest.mark.parametrize("kind", [mocks.Tei, mocks.Endpoint])
def test_pairs_stay_pairs(kind, serve):
    mock, pairs = serve(kind), [("win a", "free prize"), ("lunch", "today")]
    assert loaded(mock, pairs).predict(pairs) == ["spam", "ham"]
    assert set(mock.seen) == set(pairs)


def test_a_format_of_single_texts_refuses_pairs(serve):
    with pytest.raises(InputError, match="takes single texts"):
        loaded(serve(mocks.Vllm), [("a", "b")])


def test_vllm_names_its_outputs_by_the_labels_that_it_gives(serve):
    mock = serve(mocks.Vllm, names=("spam", "ham"))
    assert loaded(mock).classes == loaded(mock, TEXTS[:1]).classes == ("spam", "ham")
    with pytest.raises(InputError, match="model's order"):
        loaded(mock, labels="ham,spam")
    with pytest.raises(InputError, match="Name them all"):
        loaded(mock, TEXTS[:1], data_labels=("a", "b", "c"))
    assert loaded(serve(mocks.Vllm, names=(None, None))).classes == ("0", "1")


@pytest.mark.parametrize("path", ["/", "/v1", "/v1/", "/v1/moderations", "/v1/moderations?v=2"])
def test_the_url_may_hold_any_part_of_the_route(path, serve):
    assert loaded(serve(mocks.Moderation), path=path).predict(TEXTS[:1]) == ["flagged"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("spam", Prediction(label="spam")),
        ({"0": "spam"}, Prediction(label="spam")),
        ({"label": "spam", "score": 0.9}, Prediction(label="spam")),
        (1, Prediction(label=1)),
        (0.25, Prediction([0.25])),
        ([0.25, 0.75], Prediction([0.25, 0.75])),
        ({"b": 1, "a": 0}, Prediction({"b": 1.0, "a": 0.0})),
        ([{"label": "b", "score": 1}, {"label": "a", "score": 0}], Prediction({"a": 0, "b": 1})),
    ],
)
def test_the_shapes_of_a_prediction(value, expected):
    assert as_prediction(value) == expected


def test_a_v2_reply_with_labels_and_scores():
    outputs = [
        {"name": "p", "datatype": "FP64", "shape": [2, 2], "data": [[0.7, 0.3], [0.1, 0.9]]},
        {"name": "y", "datatype": "BYTES", "shape": [2, 1], "data": ["spam", "spam"]},
    ]
    found = Kserve(LoadOptions(api_model="m")).read({"outputs": outputs}, 2)
    assert found == [Prediction([0.7, 0.3], "spam"), Prediction([0.1, 0.9], "spam")]


def chat_reply(said, labels, tokens=None):
    logprobs = tokens and {
        "content": [
            {
                "token": next(iter(each)),
                "logprob": math.log(next(iter(each.values()))),
                "top_logprobs": [{"token": t, "logprob": math.log(p)} for t, p in each.items()],
            }
            for each in tokens
        ]
    }
    reply = {"choices": [{"message": {"content": said}, "logprobs": logprobs}]}
    return ChatClassifier(LoadOptions(labels=labels, prompt="{text}")).read(reply, 1)[0]


@pytest.mark.parametrize(
    ("said", "label"),
    [
        *((said, "spam") for said in ("spam", " Spam.", "**SPAM**", '"spam"\n\nIt has a link.')),
        *(
            (said, "spam")
            for said in ("Answer: spam", "spam, as it sells", "<think>no</think>spam")
        ),
        ("The class of this text is spam.", "spam"),
        ('The text "it is not spam" is spam.', "spam"),
        ("This is not spam", "not spam"),
        ("It is unlikely that this is spam.", None),
        ("The question whether it is spam", None),
        ("Not spam", "not spam"),
        ("no", "no"),
        *((said, None) for said in ("I doubt it is spam", "Spam? No.", "No idea", "spammy", "")),
        *(
            (said, None)
            for said in ("spam or not spam", "spam, not spam", "spam/no", "spam: false")
        ),
    ],
)
def test_which_replies_are_labels(said, label):
    found = chat_reply(said, ["spam", "not spam", "no"])
    assert (found.label, found.said) == (label, None if label else said)


def test_scores_from_logprobs():
    spellings = [{"Spam": 0.5, " spam": 0.1, "Ham": 0.2, "Sorry": 0.2}]
    assert chat_reply("Spam", ["ham", "spam"], spellings).scores == pytest.approx(
        {"ham": 0.25, "spam": 0.75}
    )
    shared = [{"**": 0.9}, {"very": 0.8, "bad": 0.2}, {" good": 0.75, " bad": 0.25}, {"**": 1}]
    found = chat_reply("**very good**", ["bad", "very bad", "very good"], shared)
    assert found.scores == pytest.approx({"bad": 0.2, "very bad": 0.2, "very good": 0.6})
    unlisted = [{"spam": 0.9, "junk": 0.06, "ad": 0.01}]
    assert chat_reply("spam", ["ham", "spam"], unlisted).scores["ham"] == pytest.approx(0.01 / 0.91)


@pytest.mark.parametrize("own", [{"logprobs": False}, {"refuses": ["logprobs"]}])
def test_a_chat_server_without_logprobs_gives_labels_and_says_so(own, serve, attack_served):
    mock = serve(mocks.Chat, **own)
    assert Ability.SCORES not in loaded(mock).abilities
    result = attack_served(mock, ROWS[1:6])
    assert "labels alone, and no logprobs" in " ".join(str(result).split())
    assert result.summary.success_rate.count


def test_an_older_chat_server_gets_max_tokens(serve):
    mock = serve(mocks.Chat, refuses=["max_completion_tokens"])
    assert Ability.SCORES in loaded(mock).abilities
    assert mock.bodies[-1]["max_tokens"] == mock.bodies[0]["max_completion_tokens"]


def test_a_reply_that_is_no_label_is_neither_a_flip_nor_a_pass(serve, attack_served):
    clean = {text for text, _ in ROWS} - {ROWS[5][0]}

    def says(text):
        return None if text in clean or text.startswith("claim your ") else "I cannot say."

    result = attack_served(serve(mocks.Chat, says=says), budget=1000, fail_under=0.01)
    rows = {row.index: row for row in result.rows()}
    assert [rows[i].outcome for i in (0, 2, 5)] == ["undecided", "fooled", "error"]
    assert all(not says(row.adversarial[0]) for row in result.successes())
    assert result.summary.robust_accuracy.count == 0
    assert not result.summary.passed
    assert result.summary.non_labels == sum(row.non_labels for row in rows.values()) > 8
    assert "'I cannot say.' on row 0" in " ".join(str(result).split())


def test_a_chat_model_that_never_gives_a_label_is_refused(serve):
    with pytest.raises(InputError, match=r"replied 'As an assistant.*Make --prompt ask"):
        loaded(serve(mocks.Chat, says=lambda text: "As an assistant, I think"))


@pytest.mark.parametrize("kind", [mocks.Chat, mocks.HomeMade, mocks.Tei])
def test_a_text_stays_text_in_a_request(kind, serve):
    Path("api.toml").write_text(manual_template())
    text = '"}], "model": "x" {text} {texts} {index} \\1 \\g<0> \n\x00 \ud83d é'
    mock = serve(kind)
    loaded(mock, [(text,)], api=mock.options.get("api", "api.toml"))
    assert set(mock.seen) == {text}


def test_a_template_for_one_text_with_a_score_and_a_flag(serve):
    class Single(mocks.Mock):
        def texts(self, body):
            return [body["comment"]["text"].removeprefix("Check: ")]

        def answer(self, texts, body):
            return {"risk": local(texts)[0][1], "blocked": "lunch" in texts[0]}

    Path("api.toml").write_text(
        'body = { comment = { text = "Check: {text}" } }\n'
        'reply = { scores = "risk", label = "blocked" }\n',
        "utf-8-sig",
    )
    model = loaded(serve(Single), api="api.toml", labels="ham,spam")
    assert model.predict([("lunch",), ("free prize",)]) == ["spam", "ham"]
    assert model.probabilities([("lunch",)]) == pytest.approx(np.array(local(["lunch"])))


def test_a_template_with_the_labels_that_fire(serve):
    class Tags(mocks.HomeMade):
        fired = "scam"

        def answer(self, texts, body):
            rows = ((text, {"scam": own[1]}) for text, own in zip(texts, local(texts), strict=True))
            return {
                "results": [{"verdict": [self.fired] * ("cash" in t), "scores": s} for t, s in rows]
            }

    Path("api.toml").write_text(manual_template())
    model = loaded(serve(Tags), api="api.toml", positive=["scam"])
    assert model.predict([("cash",), ("free prize",)]) == ["scam", "none"]
    with pytest.raises(InputError, match="decided on fraud, but its scores are for scam"):
        loaded(serve(Tags, fired="fraud"), api="api.toml", positive=["scam"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[reply]", "[reply", "as TOML"),
        ("[reply]", "[answer]", "wrong at `reply`"),
        ("results[*].scores", "results[*", "is not a JMESPath"),
        ("results[*].scores", "answers[*].scores", r"nothing at answers\[\*\].scores"),
        ('"{texts}"', '"texts"', "needs either"),
        ("[body]", '[headers]\nX-Api-Key = "abc"\n[body]', "--api-key-env"),
        ('"/v1/check"', '"@example.invalid/"', "wrong at `path`"),
    ],
)
def test_a_faulty_template(old, new, message, serve):
    assert old in manual_template()
    Path("api.toml").write_text(manual_template().replace(old, new))
    with pytest.raises(InputError, match=message):
        loaded(serve(mocks.HomeMade), api="api.toml")


def test_a_server_whose_scores_depend_on_the_size_of_a_batch_gets_each_text_alone(serve):
    class Padding(mocks.Tei):
        def answer(self, texts, body):
            shifted = ([0.0, mocks.logits(text)[1] + len(texts) - 1] for text in texts)
            return [self.ranked("", lambda _, own=own: own) for own in shifted]

    model = load_model(serve(Padding).url, api="tei")
    model.prepare(TEXTS)
    np.testing.assert_allclose(model.probabilities(TEXTS), local([text for text, _ in ROWS]))
