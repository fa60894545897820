"""One contract for every family of classifier, on small networks, and PEFT adapters."""

import shutil

import numpy as np
import pytest
import torch
import transformers

import robustkit
from robustkit import InputError
from robustkit.models import load_model
from tests import toys

TEXTS = [("A warm film",), (toys.SENTENCES[1],), ("dull",)]
ENDS = {"bos_token_id": 2, "eos_token_id": 3}
FAMILIES = {
    "bert": {},
    "distilbert": {},
    "roberta": {},
    "xlm-roberta": {},
    "deberta": {"pooler_hidden_size": 32, "relative_attention": True, "pos_att_type": ["c2p"]},
    "deberta-v2": {"pooler_hidden_size": 32, "relative_attention": True, "pos_att_type": ["p2c"]},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3, "local_attention": 8, **ENDS},
    "bart": {"decoder_layers": 2, "decoder_attention_heads": 4, "encoder_ffn_dim": 64}
    | {"decoder_ffn_dim": 64, "decoder_start_token_id": 3, "init_std": 0.25, **ENDS},
    "gpt2": {"pad_token_id": None, **ENDS},
    "llama": {"pad_token_id": None, "num_key_value_heads": 2, **ENDS},
}


def alone(network, tokenizer):
    with torch.no_grad():
        return torch.cat([network(**tokenizer(t, return_tensors="pt")).logits for (t,) in TEXTS])


@pytest.fixture(params=FAMILIES)
def pair(request):
    network, tokenizer = toys.tiny(request.param, **FAMILIES[request.param])
    if network.config.pad_token_id is None:  # as decoders are published
        tokenizer.pad_token, tokenizer.padding_side = None, "left"
    return network, tokenizer


def test_a_batch_equals_single_texts_and_the_callers_objects_stay(pair):
    before = pair[0].config.pad_token_id, pair[1].pad_token
    model, sizes = load_model(pair), []
    with pair[0].base_model.register_forward_hook(lambda _, given, out: sizes.append(len(out[0]))):
        np.testing.assert_allclose(model.logits(TEXTS), alone(*pair), atol=2e-5)
    assert sizes[0] == 3
    assert (pair[0].config.pad_token_id, pair[1].pad_token) == before


def test_gradients_match_finite_differences_in_a_batch(pair):
    network, tokenizer = pair[0].double(), pair[1]
    _, gradient = load_model(pair).gradients(TEXTS, lambda logits: logits[:, 1])[0]
    row = network.get_input_embeddings().weight.data[tokenizer(TEXTS[0][0])["input_ids"][2]]

    def nudged(step):
        row[5] += step
        value = alone(network, tokenizer)[0, 1].item()
        row[5] -= step
        return value

    assert gradient[2, 5].item() == pytest.approx((nudged(1e-3) - nudged(-1e-3)) / 2e-3, rel=0.02)


def test_it_is_attacked_and_explained_from_its_folder(pair, attack, probe):
    folder = toys.save(pair, "model")
    texts = toys.SENTENCES[:4]
    result = attack(folder, texts, attack="standard", threat="typo", budget=40)
    assert not result.summary.outcomes["error"]
    assert "gradient" in {stage for row in result.rows() for stage in row.attempts[0].stages}
    assert robustkit.verify(result).passed
    methods = "attention,gradient,integrated-gradients,leave-one-out,rollout,decomposition"
    own = {"steps": 8, "methods": methods}
    together, single = (next(probe("explain", folder, t, own).rows()) for t in (texts, texts[:1]))
    assert len(together.scores) == 6
    for method, scores in together.scores.items():
        assert np.ptp(scores) > 0
        np.testing.assert_allclose(scores, single.scores[method], rtol=0.01, atol=1e-3)


def test_a_decoder_whose_tokenizer_pads_with_another_token_still_reads_its_last():
    pair = toys.tiny("gpt2", pad_token_id=4)
    np.testing.assert_allclose(load_model(pair).logits(TEXTS), alone(*pair), atol=2e-5)


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_an_adapter_folder_scores_as_peft_does(family, attack):
    peft = pytest.importorskip("peft")
    kind, three = transformers.AutoModelForSequenceClassification, {"num_labels": 3}
    bare = toys.tiny(family, kind=transformers.AutoModel, **FAMILIES[family])
    base = kind.from_pretrained(toys.save(bare, "base"), **three)
    config = peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)
    adapted = peft.get_peft_model(base, config).eval()
    adapted.save_pretrained("adapter")
    for source in ("adapter", (adapted, bare[1])):
        np.testing.assert_allclose(
            load_model(source).logits(TEXTS), alone(adapted, bare[1]), atol=1e-4
        )
        result = attack(source, toys.SENTENCES[:2], attack="standard", threat="typo", budget=20)
        assert not result.summary.outcomes["error"]
    shutil.rmtree("base")
    with pytest.raises(InputError, match="Cannot load the model base"):
        load_model("adapter")
