"""The adapter for transformers networks."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from robustkit import InputError
from robustkit.attacks.parts import ENCODER
from robustkit.models import Ability, load_model
from robustkit.text import Text
from robustkit.text.tokens import align
from tests.toys import SENTENCES, save, tiny

TEXTS = [("A warm film",), (SENTENCES[1],)]
ARCHITECTURES = ["bert", "roberta", "distilbert", "gpt2"]


def margin(logits):
    return logits[:, 1] - logits[:, 0]


@pytest.fixture(params=ARCHITECTURES)
def pair(request):
    return tiny(request.param)


def test_a_batch_scores_as_plain_transformers_does_alone(pair):
    network, tokenizer = pair
    with torch.no_grad():
        alone = [network(**tokenizer(text, return_tensors="pt")).logits[0] for (text,) in TEXTS]
    np.testing.assert_allclose(load_model(pair).logits(TEXTS), torch.stack(alone), atol=1e-5)


def test_a_pair_reaches_the_network_as_a_pair():
    network, tokenizer = tiny()
    expected = network(**tokenizer("a [SEP] film", "I loved it", return_tensors="pt")).logits
    found = load_model((network, tokenizer)).logits([("a [SEP] film", "I loved it")])
    np.testing.assert_allclose(found, expected.detach(), atol=1e-6)


def test_gradients_match_finite_differences(pair):
    network, tokenizer = pair[0].double(), pair[1]
    spans, gradient = load_model((network, tokenizer)).gradients(TEXTS, margin)[0]
    ids = tokenizer(TEXTS[0][0])["input_ids"]
    assert len(spans) == len(ids) == len(gradient)

    def nudged(step):
        table = network.get_input_embeddings().weight.data
        table[ids[2], 5] += step
        value = margin(network(**tokenizer(TEXTS[0][0], return_tensors="pt")).logits).item()
        table[ids[2], 5] -= step
        return value

    assert gradient[2, 5].item() == pytest.approx((nudged(1e-5) - nudged(-1e-5)) / 2e-5, rel=1e-3)


def test_tokens_map_to_whole_words(pair):
    text = Text(("An unwatchable film",))
    spans, _ = load_model(pair).hidden_states([text.fields])[0]
    for word, tokens in zip(text.words, align(text, spans), strict=True):
        assert (spans[tokens[0]][1], spans[tokens[-1]][2]) == (word.start, word.end)
    assert len(align(text, spans)[1]) > 1


def test_attention_is_real_and_ignores_its_neighbours(pair):
    model = load_model(pair)
    before = pair[0].config._attn_implementation
    spans, weights = model.attention(TEXTS)[0]
    assert weights.shape == (2, 4, len(spans), len(spans))
    torch.testing.assert_close(weights.sum(-1), torch.ones(2, 4, len(spans)))
    torch.testing.assert_close(weights, model.attention(TEXTS[:1])[0].values)
    assert pair[0].config._attn_implementation == before


def test_the_network_is_left_as_it_was_found():
    network, tokenizer = tiny(hidden_dropout_prob=0.5)
    network.train().classifier.eval()
    modes = [module.training for module in network.modules()]
    model = load_model((network, tokenizer))
    fingerprint = model.fingerprint()
    first, second = (model.gradients(TEXTS, margin)[1].values for _ in range(2))
    assert torch.equal(first, second)
    assert np.array_equal(model.logits(TEXTS), model.logits(TEXTS))
    np.testing.assert_allclose(
        model.scorer("full", TEXTS).logits(TEXTS), model.logits(TEXTS), atol=1e-4
    )
    with model.training() as module:
        assert all(part.training for part in module.modules())
    assert [module.training for module in network.modules()] == modes
    assert all(parameter.grad is None for parameter in network.parameters())
    assert model.fingerprint() == fingerprint


def test_the_fingerprint_follows_the_weights_and_not_the_folder():
    a, b, c = (load_model(save(tiny(seed=seed), name)) for seed, name in enumerate("abc"))
    copy = load_model(save((a.network, a.tokenizer.raw), "copy"))
    assert copy.fingerprint() == a.fingerprint() != b.fingerprint() != c.fingerprint()


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_a_long_text_is_cut_where_the_positions_end(architecture):
    model = load_model(tiny(architecture))
    long = ("film " * 500,)
    assert model.logits([long]).shape == (1, 2)
    assert 0 < model.visible(long)[0] < 500
    assert model.visible(TEXTS[0]) == (11,)


def test_max_length_counts_special_tokens():
    assert load_model(tiny(), max_length=4).visible(("a warm film",)) == (6,)
    with pytest.raises(InputError, match="from 3 to 96"):
        load_model(tiny(), max_length=97)


def test_one_logit_is_two_classes():
    network, tokenizer = tiny(id2label={0: "score"})
    logit = network(**tokenizer("A warm film", return_tensors="pt")).logits
    found = load_model((network, tokenizer)).probabilities(TEXTS[:1])
    assert found[0, 1] == pytest.approx(logit.sigmoid().item())


def test_a_pipeline_is_a_model(checkpoint):
    pipeline = transformers.pipeline("text-classification", model=checkpoint)
    assert load_model(pipeline).predict(TEXTS[:1]) == [pipeline("A warm film")[0]["label"]]


def test_an_encoder_without_a_head_offers_what_it_can():
    model = load_model(save(tiny(kind=transformers.AutoModel), "encoder"))
    assert model.abilities == {Ability.HIDDEN_STATES, Ability.ATTENTION, Ability.TRAINING}
    assert len(model.hidden_states(TEXTS)[0].values) == 3
    with pytest.raises(InputError, match=r"head would be random.*classifier\.bias"):
        model.logits(TEXTS)


@pytest.mark.parametrize("problem", ["multi_label_classification", "regression"])
def test_a_head_that_is_not_single_label_is_not_read_as_one(problem):
    with pytest.raises(InputError, match=r"multi-label|regression"):
        load_model(tiny(problem_type=problem)).logits(TEXTS)


def test_a_damaged_checkpoint_says_what_to_do():
    save(tiny(), "cut")
    Path("cut/model.safetensors").write_bytes(Path("cut/model.safetensors").read_bytes()[:999])
    tiny()[0].save_pretrained("bare")
    for source, message in [
        ("cut", "Cannot load the model cut. Save"),
        ("bare", "tokenizer"),
        ("./absent", "no folder"),
        ("cut/config.json", "not a checkpoint"),
    ]:
        with pytest.raises(InputError, match=message):
            load_model(source)


@pytest.mark.parametrize("device", ["cuda:99", "toaster"])
def test_an_absent_device_is_refused(checkpoint, device):
    with pytest.raises(InputError, match="--device cpu"):
        load_model(checkpoint, device=device)


@pytest.mark.checkpoint
def test_a_hub_model_that_is_cached_loads_without_a_progress_bar(capfd):
    load_model(ENCODER)
    capfd.readouterr()
    load_model(ENCODER)
    assert capfd.readouterr().err == ""
