"""Writes a Llama-style checkpoint in llama.cpp's format, whose own converter is not packaged."""

import json

import gguf
from safetensors.torch import load_file


def write_gguf(folder, path):
    config, vocabulary, settings = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    file = gguf.GGUFWriter(path, "llama")
    file.add_block_count(config["num_hidden_layers"])
    file.add_context_length(config["max_position_embeddings"])
    file.add_embedding_length(config["hidden_size"])
    file.add_feed_forward_length(config["intermediate_size"])
    file.add_head_count(heads["q_proj"])
    file.add_head_count_kv(heads["k_proj"])
    file.add_rope_freq_base(config["rope_theta"])
    file.add_layer_norm_rms_eps(config["rms_norm_eps"])

    ids, special = vocabulary["model"]["vocab"], {t["id"] for t in vocabulary["added_tokens"]}
    merges = vocabulary["model"]["merges"]
    kinds = gguf.TokenType
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(sorted(ids, key=ids.get))
    file.add_token_types([kinds.CONTROL if i in special else kinds.NORMAL for i in range(len(ids))])
    file.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    file.add_bos_token_id(config["bos_token_id"])
    file.add_eos_token_id(config["eos_token_id"])
    file.add_add_bos_token(False)
    file.add_chat_template(settings["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring dimensions, and transformers each head's two halves.
            weights = weights.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        file.add_tensor(names.get_name(name, (".weight",)), weights.float().numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
