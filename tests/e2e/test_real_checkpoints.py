import numpy as np
import pytest
import torch
import transformers

import robustkit
from robustkit.models import load_model
from robustkit.runs.stats import f1
from tests.toys import DISTILBERT, NLI, SENTENCES

pytestmark = pytest.mark.checkpoint


@pytest.fixture(scope="module")
def distilbert():
    return load_model(DISTILBERT)


def assert_replays(result, name):
    classify = transformers.pipeline("text-classification", model=name)
    for row in result.successes():
        for fields, expected in [
            (row.original, row.label),
            (row.adversarial, row.prediction_after),
        ]:
            text = dict(zip(("text", "text_pair"), fields, strict=False))
            assert classify([text])[0]["label"] == expected
        assert row.prediction_after != row.label


def test_the_demo_replays_under_plain_transformers(cli):
    assert "Robust accuracy" in cli("demo").stdout
    demo = robustkit.load("runs/demo")
    assert "Word scores" in demo.report.read_text()
    assert_replays(demo, DISTILBERT)
    result = demo.parts["synonym"]
    assert result.summary.clean_accuracy.value > 0.8
    assert result.summary.success_rate.count > 0
    assert result.summary.proved_accuracy.value > 0.5
    assert result.summary.coverage.value > 0.8
    assert result.run.arithmetic.note is None


def test_the_fast_path_is_exact_and_batch_blind_on_real_weights(distilbert):
    texts = [(text,) for text in SENTENCES]
    exact = distilbert.scorer("full", texts[:4])
    assert "packed" in exact.name
    np.testing.assert_allclose(exact.logits(texts), distilbert.logits(texts), atol=1e-3)
    if distilbert.device == "cpu":
        fast = distilbert.scorer("auto", texts[:4]).logits
        np.testing.assert_allclose(fast(texts)[:5], [fast([t])[0] for t in texts[:5]], atol=1e-4)


def test_quick_gradients_point_as_the_ordinary_ones_and_are_batch_blind(distilbert):
    texts = [(text,) for text in SENTENCES]
    if (quick := distilbert.scorer("auto", texts[:4]).gradients) is None:
        pytest.skip("this machine takes gradients on the ordinary pass")

    def margin(logits):
        return logits[:, 0] - logits[:, 1]

    together = quick(texts, margin)
    for text, found in list(zip(texts, together, strict=True))[:6]:
        (ordinary,), (alone,) = distilbert.gradients([text], margin), quick([text], margin)
        assert found.spans == ordinary.spans
        assert torch.cosine_similarity(found.values.ravel(), ordinary.values.ravel(), 0) > 0.98
        torch.testing.assert_close(found.values, alone.values, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_pairs_on_an_nli_model(attack):
    data = [
        {"premise": "A man plays a guitar.", "hypothesis": hypothesis, "label": label}
        for hypothesis, label in [
            ("A person makes music.", "Entailment"),
            ("The man is sleeping in bed.", "Contradiction"),
        ]
    ]
    result = attack(NLI, data, attack="pwws,deepwordbug", edit_column="hypothesis")
    assert result.summary.clean_accuracy.value == 1
    assert {row.adversarial[0] for row in result.successes()} == {"A man plays a guitar."}
    assert_replays(result, NLI)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pwws", "standard"])
def test_a_run_on_sst_resumes_to_the_same_rows(attack, distilbert, public_data, name):
    def run(**options):
        options |= {"attack": name, "threat": "wordnet", "budget": 150}
        result = attack(distilbert, public_data("sst/dev.tsv"), limit=24, out="run", **options)
        return [(row.outcome, row.adversarial, row.queries) for row in result.rows()]

    whole = run()
    saved = robustkit.load("run").folder / "results.jsonl"
    saved.write_bytes(saved.read_bytes()[:5000])
    assert run(batch_size=7) == whole


def test_explain_finds_the_word_that_decides(distilbert, probe):
    methods = ["integrated-gradients", "leave-one-out", "decomposition", "attention"]
    (row,) = probe("explain", distilbert, ["The film is wonderful ."], {"methods": methods}).rows()
    assert row.converged
    for method in methods[:-1]:
        assert row.words[np.argmax(row.scores[method])].text == "wonderful"
    assert sum(row.scores["attention"]) == pytest.approx(1)


@pytest.mark.parametrize(
    "name",
    [
        DISTILBERT,
        pytest.param(NLI, marks=pytest.mark.slow),  # a RoBERTa
        pytest.param("cross-encoder/ms-marco-MiniLM-L6-v2", marks=pytest.mark.slow),  # a BERT
        pytest.param("answerdotai/ModernBERT-base", marks=pytest.mark.slow),  # under a new head
    ],
)
def test_a_real_models_own_attention_imposed_changes_no_output(name):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    model = load_model((network, transformers.AutoTokenizer.from_pretrained(name)))
    texts = [(text,) for text in SENTENCES[:8]]
    focus = model.focus(texts)
    again = focus.logits(focus.weights[:, None])[:, 0].detach().cpu()
    np.testing.assert_allclose(again, model.logits(texts), atol=1e-5, rtol=0)


@pytest.mark.slow
def test_the_bilstm_reaches_the_papers_range_on_sst(public_data, probe):
    train, dev, test = (public_data(f"sst/{part}.tsv") for part in ("train", "dev", "test"))
    model = robustkit.train("bilstm", train, dev=dev, epochs=2, progress=False)
    rows = list(probe("permutation", model, test, {"shuffles": 1}).rows())
    assert f1([int(r.label) for r in rows], [int(r.prediction) for r in rows], 2) >= 0.78


def real_modernbert():
    name = "answerdotai/ModernBERT-base"
    network = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    return load_model((network.eval(), transformers.AutoTokenizer.from_pretrained(name)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: load_model("cross-encoder/nli-deberta-v3-xsmall"), "packed float32"),
        (real_modernbert, "packed float32"),
        (
            lambda: load_model(
                "HuggingFaceTB/SmolLM2-135M-Instruct",
                prompt="Review: {text} It is",
                labels=["bad", "good"],
            ),
            "on shared prefixes",
        ),
    ],
)
def test_other_architectures_have_an_exact_fast_path_on_real_weights(build, name):
    model, texts = build(), [(text,) for text in [*SENTENCES[:4], " ".join(SENTENCES * 2)]]
    scorer = model.scorer("full", texts[:2])
    assert scorer.name.endswith(name), scorer.note
    np.testing.assert_allclose(scorer.logits(texts), model.logits(texts), atol=1e-3)
