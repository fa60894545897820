"""Victims that are not transformers classifiers."""

from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
import transformers
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import robustkit
from robustkit import InputError
from robustkit.attacks import Threat
from robustkit.models import load_model
from robustkit.models.options import read_prompt
from tests import toys

ROWS = toys.reviews(40)
TEXTS = [("A warm film",), (toys.SENTENCES[1],), ("{text} (dull)",)]
SWAPS = toys.recipe({"good": ["bad"], "bad": ["good"]})
NLI = {"id2label": {0: "contradiction", 1: "ENTAILMENT", 2: "neutral"}}
NLI["label2id"] = {name: index for index, name in NLI["id2label"].items()}


def fitted(head):
    return make_pipeline(CountVectorizer(), head).fit(*zip(*ROWS, strict=True))


@pytest.mark.parametrize(
    "head", [LogisticRegression(), LinearSVC(C=0.001), VotingClassifier([("a", LinearSVC())])]
)
def test_a_scikit_learn_pipeline_answers_as_it_predicts(head, attack):
    pipeline = fitted(head)
    result = attack(pipeline, ROWS, attack="standard", threat=Threat("swaps", SWAPS.space))
    assert [r.prediction_before for r in result.rows()] == list(
        pipeline.predict([t for t, _ in ROWS])
    )
    assert result.summary.success_rate.count
    assert all(pipeline.predict(row.adversarial)[0] != row.label for row in result.successes())


def test_a_pickle_loads_only_when_asked(cli):
    joblib.dump(fitted(LogisticRegression()), "model.joblib")
    command = ["attack", "model.joblib", "--text=a good film", "--threat=typo"]
    assert "is a pickle" in cli(*command, exits=2).stderr
    assert "Attacker's success rate" in cli(*command, "--trust-remote-code").stdout


def test_a_sentence_encoder_with_a_head(helpers):
    from sentence_transformers import SentenceTransformer

    encoder, (texts, labels) = SentenceTransformer(helpers["encoder"]), zip(*ROWS, strict=True)
    head = LogisticRegression().fit(encoder.encode(list(texts)), labels)
    expected = head.predict_proba(encoder.encode([text for (text,) in TEXTS]))
    model = load_model((encoder, head))
    np.testing.assert_allclose(model.probabilities(TEXTS), expected, atol=1e-6)
    assert model.classes == ("negative", "positive")


@pytest.mark.parametrize("template", [None, "It is about {label}!"])
def test_zero_shot_equals_the_pipeline(template, attack):
    folder, labels = toys.save(toys.tiny(**NLI), "nli"), ["film", "plot", "cast"]
    pipeline = transformers.pipeline("zero-shot-classification", model=folder)
    own = {"hypothesis_template": template.replace("label", "")} if template else {}
    answer = pipeline("A warm film", labels, **own)
    expected = [answer["scores"][answer["labels"].index(label)] for label in labels]
    for source in (folder, pipeline):
        row = toys.only(attack(source, text="A warm film", labels=labels, prompt=template))
        np.testing.assert_allclose(row.scores_before, expected, atol=1e-5)


def language_model(family):
    sizes = {"num_key_value_heads": 2} if family == "llama" else {}
    network, tokenizer = toys.tiny(family, kind=transformers.AutoModelForCausalLM, **sizes)
    tokenizer.backend_tokenizer.post_processor = None
    return network, tokenizer


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize(
    "template", ["Rate {it}: {text}\nIt is", "{text} It is", "Rate a{text}, so"]
)
def test_a_prompted_model_scores_whole_labels_as_a_plain_pass_does(family, template):
    network, tokenizer = language_model(family)
    labels = ["the", "unwatchable", "unwise"]

    def chance(text, label):
        prompt = tokenizer(template.replace("{text}", text))["input_ids"]
        answer = tokenizer(f" {label}")["input_ids"]
        with torch.no_grad():
            scores = network(torch.tensor([prompt + answer])).logits[0].log_softmax(-1)
        return sum(scores[len(prompt) - 1 + at, token].item() for at, token in enumerate(answer))

    found = load_model((network, tokenizer), prompt=template, labels=labels).logits(TEXTS)
    np.testing.assert_allclose(found, [[chance(t, x) for x in labels] for (t,) in TEXTS], atol=1e-3)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_prompt_file_keeps_its_blank_lines_whatever_ends_them(end):
    Path("prompt.txt").write_text("{text}\nassistant\n\n", newline=end)
    assert read_prompt("prompt.txt") == "{text}\nassistant\n"


def test_the_prefix_is_read_once_and_only_the_text_is_edited_or_cut(attack):
    network, tokenizer = language_model("gpt2")
    Path("prompt.txt").write_bytes(b"Judge this movie review:\r\n{text}\r\nVerdict:\r\n")
    read = []
    network.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: read.extend(map(tokenizer.decode, given[0]))
    )
    options = {"prompt": "prompt.txt", "labels": "a,the", "attack": "deepwordbug", "budget": 30}
    result = attack((network, tokenizer), ["A warm film", "film " * 300], **options)
    prefix = "".join(tokenizer.tokenize("Judge"))
    alone = 2 + result.summary.outcomes["fooled"]  # both rows at load, and each flip
    assert sum(prefix in text.replace(" ", "") for text in read) <= 1 + alone < len(read) / 2
    ending = "".join(tokenizer.decode(tokenizer("\nVerdict:")["input_ids"]).split())
    assert all(ending in "".join(text.split()) for text in read[1:])
    assert [row.truncated for row in result.rows()] == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "{text} {text}", "labels": "a,b"}, "must hold {text} once"),
        ({"prompt": "absent.txt", "labels": "a,b"}, "no file absent.txt"),
        ({"prompt": "{text}"}, "--labels A,B"),
        ({"prompt": "long " * 99 + "{text}", "labels": "a,b"}, "The prompt takes"),
        ({"prompt": "{text} {text_pair}", "labels": "a,b"}, "holds pairs"),
        ({"prompt": "{label}", "labels": "a,b"}, "needs an NLI model"),
    ],
)
def test_a_prompt_that_cannot_work_is_refused(attack, options, message):
    with pytest.raises(InputError, match=message):
        attack(language_model("gpt2"), text="a film", **options)


def test_a_classifier_takes_no_prompt(checkpoint):
    with pytest.raises(InputError, match="generative language model"):
        load_model(checkpoint, prompt="{text}", labels=["a", "b"])


def test_no_query_is_spent_past_the_length_limit(attack):
    network, tokenizer = toys.tiny()
    options = {"attack": "standard", "threat": "typo", "max_length": 8, "max_edits": 1}
    seen = "a warm film about the cast "
    short, long = (
        toys.only(attack((network, tokenizer), [t], **options))
        for t in (seen, seen + "tail " * 300)
    )
    assert (long.queries, long.outcome) == (short.queries, short.outcome)
    assert long.truncated


@pytest.mark.slow
@pytest.mark.checkpoint
@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "distilbert/distilgpt2",
            {"prompt": "Review: {text}\nOverall it was", "labels": "bad,great"},
        ),
        (
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            {"prompt": "Review: {text}\nSentiment:", "labels": "negative,positive"},
        ),
        (
            "google/flan-t5-small",
            {"prompt": "Is this review good or bad? {text}", "labels": "bad,good"},
        ),
        (toys.NLI, {"labels": "negative,positive"}),
    ],
)
def test_real_models_are_right_and_their_flips_replay(name, options, attack):
    result = attack(name, [("A wonderful, moving film", 1)], attack="transforms", **options)
    assert result.summary.clean_accuracy.value == 1
    assert robustkit.verify(result).passed


@pytest.mark.slow
@pytest.mark.checkpoint
@pytest.mark.parametrize(
    "name", ["cross-encoder/nli-deberta-v3-xsmall", "facebook/bart-large-mnli"]
)
def test_real_checkpoints_of_other_families(name, attack, probe):
    rows = [("A man plays guitar.", "A man makes music.", "entailment")]
    result = attack(name, rows, attack="standard", threat="typo", budget=12)
    assert toys.only(result).attempts[0].stages[0] == "gradient"
    methods = "attention,rollout,gradient,integrated-gradients,decomposition,attention-gradient"
    explained = toys.only(probe("explain", name, rows, {"methods": methods, "steps": 4}))
    assert set(explained.scores) == set(methods.split(","))
