"""robustkit's answer for a text is what the user's own object answers for that text alone."""

from functools import partial

import numpy as np
import pytest
import torch
import transformers

from robustkit import InputError
from robustkit.models import Ability, Model, load_model
from tests import toys

TEXTS = ["dull", toys.SENTENCES[0], "A warm film", toys.SENTENCES[1] * 2]
FIELDS = [(text,) for text in TEXTS]
TYPOS = {"attack": "standard", "threat": "typo", "budget": 60}


def alone(network, tokenizer, texts=TEXTS):
    with torch.no_grad():
        rows = [network(**tokenizer(text, return_tensors="pt")).logits[0] for text in texts]
    return torch.stack(rows).double().numpy()


def xlnet():
    tokenizer = toys.byte_level()
    tokenizer.padding_side = "left"
    sizes = {"d_model": 32, "n_layer": 1, "n_head": 2, "d_inner": 64, "initializer_range": 0.3}
    torch.manual_seed(0)
    config = transformers.XLNetConfig(vocab_size=len(tokenizer), pad_token_id=0, **sizes)
    return transformers.XLNetForSequenceClassification(config).eval(), tokenizer


def pipeline(pair=None, kind=transformers.TextClassificationPipeline, **options):
    network, tokenizer = pair or toys.tiny()
    return kind(model=network, tokenizer=tokenizer, device="cpu", **options)


def chances(classifier, text):
    found = classifier(text, top_k=None, function_to_apply="softmax")
    return [each["score"] for each in sorted(found, key=lambda each: each["label"])]


@pytest.mark.parametrize(
    ("build", "batching"),
    [
        (toys.tiny, "right"),
        (xlnet, "left"),
        (lambda: toys.tiny("convbert", embedding_size=32), "equal lengths"),
    ],
)
def test_texts_are_batched_in_a_way_that_agrees_with_lone_texts(attack, build, batching):
    pair = build()
    model = load_model(pair)
    assert model.traits.batching == batching
    assert Ability.GRADIENTS in model.abilities
    np.testing.assert_allclose(model.logits(FIELDS), alone(*pair), atol=1e-4)
    result = attack(pair, toys.SENTENCES[:6], **TYPOS)
    assert not result.summary.outcomes["error"]
    flips = [row for row in result.rows() if row.adversarial]
    assert flips
    for row in flips:
        before, after = alone(*pair, [*row.original, *row.adversarial]).argmax(axis=1)
        assert before != after


def test_a_function_whose_scores_depend_on_the_batch_is_called_on_single_texts(attack):
    def padded(texts):
        longest = max(map(len, texts))
        return [[0.0, ("good" in text) * 2 - 1 - (longest - len(text))] for text in texts]

    result = attack(padded, ["good", "a good and long film"], threat="typo")
    assert [row.prediction_before for row in result.rows()] == ["1", "1"]
    assert "one text at a time" in " ".join(str(result).split())


class Misread(Model):
    """An adapter that loses `good` to any typo, around a model that forgives those of `keeps`."""

    name, classes = "misread", ("bad", "good")
    abilities = frozenset({Ability.LABELS, Ability.SCORES})

    def __init__(self, keeps):
        self.keeps = keeps

    def logits(self, texts):
        return np.array([[0.0, 2.0 if "good" in text else -2.0] for (text,) in texts])

    def own_answer(self, text):
        return np.array([0.0, 2.0]) if self.keeps in text[0] else self.logits([text])[0]


def test_a_misread_model_is_refused_at_load(attack):
    with pytest.raises(InputError, match=r"misreads misread: it finds bad .* itself answers good"):
        attack(Misread("poor"), ["a good film", "a poor film"], threat="typo")


def test_a_misreading_that_shows_only_on_a_flip_is_never_saved_as_one(attack):
    result = attack(Misread("film"), ["a good film", "a good play"], threat="typo")
    first, second = result.rows()
    assert (first.outcome, first.adversarial, second.outcome) == ("error", None, "fooled")
    assert "misreads" in first.reason


@pytest.mark.parametrize(
    "options",
    [
        {"truncation": True, "max_length": 6},
        {"add_special_tokens": False},
        {"padding": "max_length", "truncation": True, "max_length": 40},
        {"return_token_type_ids": False},
        {"top_k": 2, "batch_size": 3},
        {"function_to_apply": "sigmoid"},
        {"function_to_apply": "none"},
    ],
    ids=str,
)
def test_a_pipelines_options_are_honoured(attack, options):
    classifier = pipeline(**options)
    result = attack(classifier, TEXTS[:3], **TYPOS)
    assert not result.summary.outcomes["error"]
    for row in result.rows():
        np.testing.assert_allclose(row.scores_before, chances(classifier, *row.original), atol=1e-4)
        if row.adversarial:
            own = chances(classifier, *row.adversarial)
            np.testing.assert_allclose(row.scores_after, own, atol=1e-4)
    assert any(row.truncated for row in result.rows()) == (options.get("max_length") == 6)


def test_a_row_that_a_pipeline_would_fail_on_is_not_cut_for_it(attack, probe):
    classifier, rows = pipeline(), [*TEXTS[:2], "a warm film " * 200]
    limit = classifier.model.config.max_position_embeddings
    with pytest.raises(RuntimeError):
        classifier(rows[2])
    for verb in (lambda *given: attack(*given, **TYPOS), partial(probe, "agreement")):
        with pytest.raises(InputError, match=f"row 2 is longer.*=True.*--max-length {limit}"):
            verb(classifier, rows)
    for source, options in ((classifier, {"max_length": limit}), (pipeline(truncation=True), {})):
        result = attack(source, rows, **TYPOS, **options, fresh=True)
        assert [row.truncated for row in result.rows()] == [False, False, True]


def test_a_pipeline_with_code_of_its_own_is_called_as_it_is(attack):
    class Cautious(transformers.TextClassificationPipeline):
        def postprocess(self, outputs, **options):
            sure = outputs["logits"].softmax(-1)[0, 1] > 0.9999
            return {"label": "positive" if sure else "negative", "score": 1.0}

    classifier = pipeline(kind=Cautious)
    assert alone(classifier.model, classifier.tokenizer, toys.SENTENCES[:8]).argmax(axis=1).any()
    result = attack(classifier, toys.SENTENCES[:8], **TYPOS)
    assert {row.prediction_before for row in result.rows()} == {"negative"}
    assert "called as it is" in " ".join(str(result).split())


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_zero_shot_pipelines_own_topics_and_hypothesis_are_used(multi_label):
    names = dict(enumerate(["contradiction", "neutral", "entailment"]))
    pair = toys.tiny(id2label=names, label2id={name: index for index, name in names.items()})
    own = {"candidate_labels": ["film", "plot"], "hypothesis_template": "a warm {}"}
    kind = transformers.ZeroShotClassificationPipeline
    classifier = pipeline(pair, kind, multi_label=multi_label, **own)
    model = load_model(classifier, positive=["plot"] * multi_label, single_texts=True)
    for text in TEXTS[:3]:
        found = classifier(text)
        expected = found["scores"][found["labels"].index("plot")]
        assert model.scores(model.logits([(text,)])[0])[1] == pytest.approx(expected, abs=1e-4)


def test_a_tokenizer_without_offsets_goes_on_by_scores_and_sees_truncation(attack, probe):
    tokenizer = transformers.ByT5Tokenizer(model_max_length=24)
    pair = toys.tiny("roberta", vocab_size=len(tokenizer))[0], tokenizer
    assert load_model(pair).abilities == {Ability.LABELS, Ability.SCORES, Ability.TRAINING}
    result = attack(pair, ["A warm film", "a very long film that is cut short"], **TYPOS)
    assert not result.summary.outcomes["error"]
    assert [row.truncated for row in result.rows()] == [False, True]
    with pytest.raises(InputError, match="does not say where in a text each token lies"):
        probe("explain", pair, TEXTS[:1], {"methods": "gradient"})


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_half_precision_model_is_attacked_with_a_tolerance_that_covers_it(attack, dtype):
    network, tokenizer = toys.tiny()
    classifier = pipeline((network.to(dtype), tokenizer))
    model, texts = load_model(classifier), toys.SENTENCES[:16]
    moved = model.logits([(text,) for text in texts]) - alone(network, tokenizer, texts)
    assert np.abs(moved).max() <= model.traits.tolerance == 8 * torch.finfo(dtype).eps
    result = attack(classifier, texts[:4], **TYPOS)
    assert not result.summary.outcomes["error"]
    for row in result.rows():
        assert (
            not row.adversarial or classifier(*row.adversarial)[0]["label"] != row.prediction_before
        )


@pytest.mark.parametrize(
    "name", ["explain", "agreement", "faithfulness", "permutation", "adversarial-attention"]
)
def test_the_probes_run_in_half_precision(probe, name):
    network, tokenizer = toys.tiny()
    result = probe(name, (network.bfloat16(), tokenizer), toys.SENTENCES[:2])
    assert [row.reason for row in result.rows()] == [None, None]


def llama():
    network, tokenizer = toys.tiny(
        "llama", kind=transformers.AutoModelForCausalLM, num_key_value_heads=2, bos_token_id=2
    )
    tokenizer.bos_token = "<s>"
    tokenizer.chat_template = (
        "{{ bos_token }}{% for m in messages %}User: {{ m.content }}{% endfor %}"
        "{% if add_generation_prompt %} Answer:{% endif %}"
    )
    return network, tokenizer


def test_a_chat_template_has_one_bos_whether_it_is_written_out_or_asked_for():
    network, tokenizer = pair = llama()
    read = []
    network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.append(ids[0][0]))
    options = {"labels": ["a", "the"]}
    written = load_model(pair, prompt="<s>User: Rate {text} Answer:", **options)
    asked = load_model(pair, prompt="Rate {text}", chat_template=True, **options)
    np.testing.assert_allclose(written.logits(FIELDS[:3]), asked.logits(FIELDS[:3]), atol=1e-5)

    chat = [{"role": "user", "content": "Rate dull"}]
    rendered = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    expected = tokenizer(rendered, add_special_tokens=False)["input_ids"]
    for model in written, asked:
        read.clear()
        model.own_answer(("dull",))
        assert torch.cat(read).tolist()[: len(expected)] == expected


def test_a_chat_template_that_the_model_lacks_is_named():
    pair = llama()
    pair[1].chat_template = None
    with pytest.raises(InputError, match="chat template"):
        load_model(pair, prompt="Rate {text}", chat_template=True, labels=["a", "the"])


def test_a_pipelines_sigmoid_makes_only_a_detector_multi_label():
    classifier = pipeline(function_to_apply="sigmoid")
    assert not load_model(classifier).multilabel_classes
    label = classifier.model.config.id2label[1]
    own = {each["label"]: each["score"] for each in classifier(TEXTS[0], top_k=None)}
    detector = load_model(classifier, positive=[label])
    assert detector.classes == ("none", label)
    assert detector.probabilities(FIELDS[:1])[0, 1] == pytest.approx(own[label], abs=1e-5)
