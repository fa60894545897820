"""Every sequence classifier that transformers can build small works, or is refused with a cause."""

import json

import numpy as np
import pytest
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from robustkit import InputError
from robustkit.models import load_model
from tests import toys

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

TEXTS = ["A warm film", toys.SENTENCES[1], "dull", "a cold story", toys.SENTENCES[2]]
CAUSES = ("cannot be read", "Cannot tell which positions")
FLOOR = """
albert bart bert bloom camembert convbert deberta deberta-v2 distilbert electra falcon fnet gemma
gemma2 gemma3_text gpt2 gpt_neox llama longformer mistral mixtral mobilebert modernbert mpnet opt
phi phi3 qwen2 qwen3 roberta t5 xlm-roberta xlnet
""".split()  # noqa: SIM905
"""These must build and run. Any other may be skipped, since a release may add odd ones."""
MOST_WEIGHTS = 20_000_000
SIZES = {
    32: "hidden_size d_model n_embd dim emb_dim embedding_size embed_dim pooler_hidden_size "
    "word_embed_proj_dim input_embedding_size output_embedding_size true_hidden_size "
    "intra_bottleneck_size d_latents",
    64: "intermediate_size hidden_dim d_ff d_inner dff n_inner ffn_dim encoder_ffn_dim "
    "decoder_ffn_dim ffn_hidden_size moe_intermediate_size shared_expert_intermediate_size "
    "feed_forward_size",
    16: "kv_lora_rank q_lora_rank",
    8: "head_dim d_head d_kv v_head_dim qk_rope_head_dim qk_nope_head_dim rotary_dim kv_channels",
    4: "num_attention_heads num_key_value_heads n_head n_heads num_heads encoder_attention_heads "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts",
    2: "num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers "
    "decoder_layers num_experts_per_tok",
    1: "n_group topk_group",
}
SMALL = {name: size for size, names in SIZES.items() for name in names.split()}
TOKENS = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "decoder_start_token_id": 3}
PER_LAYER = ("layer_types", "mlp_layer_types", "no_rope_layers", "layers_block_type")
OWN = {
    **{name: {"head_dim": 8} for name in ("hunyuan_v1_dense", "hunyuan_v1_moe", "ministral")},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "luke": {"entity_vocab_size": 8},
    "mistral4": {"head_dim": 16},
    "nemotron": {"num_key_value_heads": 4},
    "t5": {"decoder_start_token_id": 0},
    "zamba2": {"layers_block_type": ["mamba", "hybrid"]},
    "deberta": {"relative_attention": True},
    "funnel": {"block_sizes": [1, 1], "block_repeats": [1, 1]},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "layoutlmv3": {"coordinate_size": 4, "shape_size": 8, "visual_embed": False},
    "lilt": {"hidden_size": 48},
    "longformer": {"attention_window": 8},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local", "local"]},
    "xlm": {"pad_index": 0},
    "flaubert": {"pad_index": 0},
    "xmod": {"default_language": "en_XX"},
}


def shrunk(settings, vocabulary):
    """The sizes to pass for a config with these settings, and for the configs inside it."""
    small = {name: size for name, size in SMALL.items() if type(settings.get(name)) is int}
    small |= {name: token for name, token in TOKENS.items() if name in settings}
    if "linear_attention" in (settings.get("layer_types") or ()):
        small["layer_types"] = ["linear_attention", "full_attention"]
    small |= {"vocab_size": vocabulary} if "vocab_size" in settings else {}
    for name, inner in settings.items():
        if isinstance(inner, dict) and "model_type" in inner:
            kept = {key: value for key, value in inner.items() if key not in PER_LAYER}
            small[name] = kept | shrunk(inner, vocabulary)
    return small


def build(architecture):
    kind, tokenizer = transformers.AutoModelForSequenceClassification, toys.byte_level()
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    settings = json.loads(transformers.AutoConfig.for_model(architecture).to_json_string(False))
    sizes = shrunk(settings, len(tokenizer)) | {"pad_token_id": 0} | OWN.get(architecture, {})
    config = transformers.AutoConfig.for_model(architecture, **sizes)
    with torch.device("meta"):
        if (weights := kind.from_config(config).num_parameters()) > MOST_WEIGHTS:
            raise ValueError(f"it still has {weights:,} weights")
    torch.manual_seed(0)
    network = kind.from_config(config).float().eval()
    for parameter in network.parameters():  # so that its scores vary with the text
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network, tokenizer


def own_logits(network, tokenizer, text):
    with torch.no_grad():
        return network(**tokenizer(text, return_tensors="pt")).logits[0].numpy()


@pytest.mark.parametrize(
    "architecture", sorted({*MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES, *FLOOR})
)
def test_it_gives_its_own_answers_or_is_refused_before_any_work(architecture, attack, probe):
    try:
        pair = build(architecture)
    except Exception as error:
        if architecture in FLOOR:
            raise
        pytest.skip(f"transformers cannot build it small: {error!r:.200}")
    try:
        expected = np.stack([own_logits(*pair, text) for text in TEXTS])
        assert np.isfinite(expected).all()
    except Exception:  # it does not run in transformers either
        if architecture in FLOOR:
            raise
        with pytest.raises(InputError, match="cannot classify a text"):
            load_model(pair)
        return

    found = load_model(pair).logits([(text,) for text in TEXTS])
    np.testing.assert_allclose(found, expected, atol=2e-4 * max(np.abs(expected).max(), 1))

    result = attack(pair, TEXTS, attack="standard", threat="typo", budget=30)
    for row, logits in zip(result.rows(), expected, strict=True):
        assert row.outcome != "error", row.reason
        assert row.prediction_before == f"LABEL_{logits.argmax()}"
        if row.adversarial:
            assert own_logits(*pair, row.adversarial[0]).argmax() != logits.argmax()

    for method in ("gradient", "attention", "leave-one-out"):
        try:
            explained = probe("explain", pair, TEXTS[:2], {"methods": method})
            reasons = [row.reason for row in explained.rows()]
        except InputError as refusal:
            reasons = str(refusal)
        refused = method != "leave-one-out" and any(cause in reasons for cause in CAUSES)
        assert refused or reasons == [None, None]

    others = [("explain", {"methods": name}) for name in ("decomposition", "attention-gradient")]
    others += [("permutation", {"layer": layer, "shuffles": 2}) for layer in ("last", 2, "all")]
    for name, own in others:
        try:
            rows = list(probe(name, pair, TEXTS[:2], own).rows())
        except InputError as refusal:
            rows = str(refusal)
        named = (*CAUSES, "does not fit", "Cannot impose attention", "layer cannot be 2")
        if isinstance(rows, str):
            assert any(cause in rows for cause in named), rows
        else:
            assert [row.reason for row in rows] == [None, None]


@pytest.mark.parametrize("layer", ["last", "all"])
def test_a_choice_among_experts_is_not_taken_for_attention(layer, probe):
    result = probe("permutation", build("mixtral"), TEXTS[:2], {"layer": layer, "shuffles": 2})
    assert [row.reason for row in result.rows()] == [None, None]
    assert result.summary.figures["removed"]["tvd"].value > 0
