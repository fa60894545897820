"""The words that a model has a weight or an embedding for."""

from collections.abc import Iterator
from typing import Any

from robustkit.models.base import Model

_WORD_STARTS = ("Ġ", "▁")  # how byte-level and SentencePiece tokenizers write a space


def vocabulary_of(model: Model) -> list[str]:
    """A tokenizer's whole words, the commonest first as far as it tells, or the words and phrases
    of a scikit-learn vectorizer. A function or a server has none."""
    inner: Any = model
    while hasattr(inner, "base"):
        inner = inner.base
    if tokenizer := getattr(getattr(inner, "tokenizer", None), "raw", None):
        ids = tokenizer.get_vocab()
        tokens = sorted(ids.keys() - set(tokenizer.all_special_tokens), key=ids.__getitem__)
        starts = (token for token in tokens if token.startswith(_WORD_STARTS))
        words = [tokenizer.convert_tokens_to_string([token]).strip() for token in starts] or tokens
        return [word for word in words if word.isalpha()]
    return list(_features(getattr(inner, "pipeline", None)))


def _features(estimator: Any) -> Iterator[str]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    parts = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    for part in (part for part in parts if getattr(part, "analyzer", None) == "word"):
        words = sorted(getattr(part, "vocabulary_", ()))
        rarity = getattr(part, "idf_", None)
        yield from (
            words if rarity is None else sorted(words, key=lambda w: rarity[part.vocabulary_[w]])
        )
