"""An additive model's tokenizer of whole words, and the vectors that its embeddings start from."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from robustkit.core.errors import InputError
from robustkit.lexicon.vectors import look_up
from robustkit.models.hf.additive import END, START
from robustkit.models.hf.checkpoints import load_pretrained
from robustkit.models.hf.download import pinned
from robustkit.models.hf.transformer import TransformerModel
from robustkit.text.words import Fields

SUBSTITUTE = "sentence-transformers/all-MiniLM-L6-v2"
RANDOM = "random"

_SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "bos_token": "[BOS]", "eos_token": "[EOS]"}
# The papers' \w+, with Chinese characters and emoji each on their own.
_TOKEN = r"\p{Han}|[^\W\p{Han}]+|\p{So}"
_RANDOM_WIDTH = 300
# The scale of the initial vectors: of 0.06, 0.25, 0.5 and 1, the smallest with the best AUC on SST
# dev.
_SPREAD = 0.5


def build_tokenizer(texts: Iterable[Fields], min_texts: int) -> Any:
    """Build a tokenizer for the lower-case words that occur in at least `min_texts` texts."""
    raw = Tokenizer(models.WordLevel({}, unk_token="[UNK]"))
    raw.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    raw.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN), "removed", invert=True)
    counts: dict[str, int] = {}
    for text in texts:
        found = raw.pre_tokenizer.pre_tokenize_str(raw.normalizer.normalize_str(" ".join(text)))
        for word in {word for word, _ in found}:
            counts[word] = counts.get(word, 0) + 1
    words = sorted(word for word, count in counts.items() if count >= min_texts)
    if not words:
        raise InputError(f"No word occurs in {min_texts} or more of the training texts.")
    ids = {word: index for index, word in enumerate([*_SPECIAL.values(), *words])}
    raw.model = models.WordLevel(ids, unk_token="[UNK]")
    raw.post_processor = processors.TemplateProcessing(
        single="[BOS] $A [EOS]",
        pair="[BOS] $A [EOS] $B [EOS]",
        special_tokens=[("[BOS]", START), ("[EOS]", END)],
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=raw, model_input_names=["input_ids", "attention_mask"], **_SPECIAL
    )


def start_vectors(tokenizer: Any, source: str | None) -> tuple[Tensor, str]:
    """Return initial embeddings [token, width], and a sentence that says where they come from.

    Special tokens start at zero.
    """
    words = tokenizer.convert_ids_to_tokens(list(range(len(_SPECIAL), len(tokenizer))))
    source = source or SUBSTITUTE
    path = Path(source).expanduser()
    if source == RANDOM:
        matrix, origin = _SPREAD * torch.randn(len(words), _RANDOM_WIDTH), "at random"
    elif path.is_file() or (path.suffix.lower() in {".txt", ".vec", ".gz"} and not path.is_dir()):
        matrix, origin = _from_file(path, words)
    else:
        matrix, origin = _from_checkpoint(source, words), f"from the word pieces of {source}"
    padded = torch.cat([matrix.new_zeros(len(_SPECIAL), matrix.shape[1]), matrix])
    return padded, f"Embeddings started {origin}."


def _from_file(path: Path, words: Sequence[str]) -> tuple[Tensor, str]:
    found = look_up(path, set(words))
    if not found:
        raise InputError(f"{path} has a vector for none of the words of the training texts.")
    zero = np.zeros_like(next(iter(found.values())))
    matrix = torch.from_numpy(np.stack([found.get(word, zero) for word in words]))
    return matrix, f"from {path.name}, which has {len(found):,} of the {len(words):,} words"


def _from_checkpoint(name: str, words: Sequence[str]) -> Tensor:
    network, tokenizer, _ = load_pretrained(pinned(name), transformers.AutoModel)
    encoder = TransformerModel(network, tokenizer, name, headless="It is an encoder.")
    matrix = torch.from_numpy(encoder.word_embeddings(words))
    matrix = matrix - matrix.mean(dim=0)
    return matrix * _SPREAD / matrix.square().mean().sqrt().clamp_min(1e-12)
