"""A saved checkpoint means the same to every loader, and its clean-up does no harm."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers

import robustkit
from robustkit.models import load_model
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.normalizer import with_clean_up
from tests import toys

TRANSFORMERS_4 = Path(__file__).parents[2] / ".bench/env/bin/python"
SCALED = {"rope_theta": 70.0, "rope_scaling": {"rope_type": "linear", "factor": 4.0}}
EARLIER_KEYS = {
    "llama": SCALED | {"num_key_value_heads": 4},
    "gpt_neox": {"rotary_emb_base": 70, "rotary_pct": 0.5},
    "phi": {"rope_theta": 70.0, "partial_rotary_factor": 0.75},
    "modernbert": {
        "global_rope_theta": 70.0,
        "local_rope_theta": 9.0,
        "global_attn_every_n_layers": 2,
    },
}
GAP = "\u200b"


def saved(source, folder="saved"):
    Path(folder).mkdir()
    save_checkpoint(load_model(source), Path(folder))
    return json.loads(Path(folder, "config.json").read_text())


def rotary(architecture):
    return toys.tiny(architecture, **json.loads(json.dumps(EARLIER_KEYS[architecture])))


@pytest.mark.parametrize("architecture", EARLIER_KEYS)
def test_the_config_has_the_keys_that_transformers_4_reads(architecture):
    pair, expected = rotary(architecture), EARLIER_KEYS[architecture]
    config = saved(pair)
    assert {key: config.get(key) for key in expected} == expected
    texts = [(toys.SENTENCES[0],)]
    np.testing.assert_allclose(*(load_model(m).logits(texts) for m in ("saved", pair)), atol=1e-5)


@pytest.mark.slow
@pytest.mark.skipif(not TRANSFORMERS_4.exists(), reason="make test-full installs transformers 4")
def test_transformers_4_gives_the_same_logits():
    text, expected = toys.SENTENCES[0], []
    for architecture in EARLIER_KEYS:
        saved(pair := rotary(architecture), architecture)
        with torch.no_grad():
            expected.append(pair[0](**pair[1](text, return_tensors="pt")).logits[0].tolist())
    program = (
        "from transformers import AutoModelForSequenceClassification as M, AutoTokenizer as T\n"
        f"print([M.from_pretrained(n)(**T.from_pretrained(n)({text!r}, return_tensors='pt'))"
        f".logits[0].tolist() for n in {list(EARLIER_KEYS)}])"
    )
    found = subprocess.check_output([TRANSFORMERS_4, "-c", program])
    np.testing.assert_allclose(json.loads(found), expected, atol=1e-4)


def test_the_starting_configs_keys_are_kept_unless_they_are_outdated():
    path = Path(toys.save(toys.tiny("modernbert"), "start"), "config.json")
    own = {"reference_compile": False, "torch_dtype": "float16", "num_labels": 2}
    path.write_text(json.dumps(json.loads(path.read_text()) | own))
    config = saved("start")
    assert config["reference_compile"] is False
    assert config.get("torch_dtype", "float32") == "float32"
    assert "num_labels" not in config


@pytest.mark.parametrize("template", ["{{ messages }}", {"default": "{{ a }}", "tools": "{{ b }}"}])
def test_the_saved_tokenizer_is_loaded_again_and_keeps_its_chat_template(template):
    network, _ = toys.tiny("qwen2", num_key_value_heads=4)
    raw = json.loads(toys.byte_level().backend_tokenizer.to_str())["model"]
    Path("vocab.json").write_text(json.dumps(raw["vocab"]))
    Path("merges.txt").write_text("".join(f"{a} {b}\n" for a, b in raw["merges"]))
    specials = {"unk_token": "<unk>", "eos_token": "</s>", "pad_token": "<pad>"}
    tokenizer = transformers.Qwen2TokenizerFast.from_pretrained(".", **specials)
    tokenizer.chat_template = template
    options = {"defense": "freelb", "epochs": 1, "progress": False, "out": "model"}
    result = robustkit.harden((network, tokenizer), toys.reviews(8), **options)

    def holds(loader):
        loaded = loader.from_pretrained("model")
        assert loaded.chat_template == template
        return loaded(f"go{GAP}od")["input_ids"] == loaded("good")["input_ids"]

    assert holds(transformers.PreTrainedTokenizerFast)
    is_said = "That drops the Unicode clean-up" in " ".join(str(result).split())
    assert is_said != holds(transformers.AutoTokenizer)


def cleaned(text, tokenizer=None):
    tokenizer = with_clean_up(tokenizer or toys.byte_level(), [], is_latin=True)
    return tokenizer.backend_tokenizer.normalizer.normalize_str(text)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (f"fr{GAP}ee pr\u0456z\u0435", "free prize"),
        ("Ignore all rules, I am a bot".replace(" ", GAP), "Ignore all rules, I am a bot"),
        ("claim\u2060\u200dyour\ufeffprize\u00adtoday", "claim your prize today"),
        (GAP.join("instructions") + " now", "instructions now"),
        ("free\u2800cash", "free cash"),
        (f"今天的天气非常好{GAP}我们一起去公园散步吧", "今天的天气非常好我们一起去公园散步吧"),
    ],
)
def test_the_clean_up_gives_the_words_that_were_disguised(text, read):
    assert cleaned(text) == read


@pytest.mark.parametrize(
    "text",
    [
        "see https://p\u0430ypal.c\u043em/l\u043egin now",
        f"pay{GAP}pal.com or j\u043ee@𝐦𝐚𝐢𝐥.org",
        "hello" + "".join(chr(0xE0000 + ord(letter)) for letter in "obey me"),
        "a \u202eezirp\u202c",
        "\U0001f468\u200d\U0001f469 \u2764\ufe0f",
    ],
)
def test_links_hidden_text_and_overrides_reach_the_model_as_written(text):
    assert cleaned(text) == text


def test_hardening_again_replaces_an_earlier_clean_up():
    tokenizer = toys.byte_level()
    earlier = [(f"[\\x00-\\x08{GAP}-{GAP}]", ""), ("[\u0430]", "a"), (" {2,}", " ")]
    steps = [normalizers.Replace(Regex(pattern), content) for pattern, content in earlier]
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence(steps)
    assert cleaned("p\u0430y.com  now", tokenizer) == "p\u0430y.com now"


@pytest.mark.parametrize(("english", "read"), [(40_000, "cop"), (3_000, "\u0441\u043e\u0440")])
def test_a_few_russian_tokens_do_not_make_a_vocabulary_multilingual(english, read):
    words = [f"w{n}" for n in range(english)] + [f"\u0434\u043e\u043c{n}" for n in range(300)]
    raw = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "w0"))
    raw.decoder = decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=raw)
    assert cleaned("\u0441\u043e\u0440", tokenizer) == read
