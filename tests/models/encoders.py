"""A tiny network of each kind that the packed pass supports."""

from functools import partial

from tests.toys import tiny

# The buckets and the local attention are so small that short texts go past them.
_DEBERTA = {
    "relative_attention": True,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
}
_V3 = {"share_att_key": True, "position_buckets": 8, "position_biased_input": False}
_MODERN = {"local_attention": 8, "num_hidden_layers": 3, "global_attn_every_n_layers": 2}
_MODERN |= dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2)


def _deberta(hidden_size=32, **options):
    sizes = {"hidden_size": hidden_size, "pooler_hidden_size": hidden_size}
    return tiny("deberta-v2", **_DEBERTA | sizes | options)


PACKED = {
    name: partial(tiny, name)
    for name in ("bert", "distilbert", "roberta", "xlm-roberta", "camembert")
} | {
    "deberta-v2": partial(_deberta, conv_kernel_size=3, conv_act="gelu", max_relative_positions=6),
    "deberta-v3": partial(_deberta, **_V3),
    "modernbert": partial(tiny, "modernbert", **_MODERN, classifier_pooling="cls"),
    "modernbert-mean": partial(tiny, "modernbert", **_MODERN, classifier_pooling="mean"),
}
