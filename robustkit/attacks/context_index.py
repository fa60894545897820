"""Building the contextual space's index, once for each corpus and encoder."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from robustkit.core.cache import Arrays, cached
from robustkit.core.hashing import fingerprint
from robustkit.core.progress import tracked_batches
from robustkit.lexicon import chinese, wordnet
from robustkit.lexicon.context_vectors import ContextIndex, Passage, choose_passages
from robustkit.text.languages import CHINESE, ENGLISH

if TYPE_CHECKING:
    from robustkit.models.auxiliary.encoders import ContextEncoder

_VERSION = 1  # raise it when a bundled corpus or the choice of passages changes
_WHOLE = 10**9
_BUNDLED: dict[str, tuple[str, Callable[[], list[Passage]]]] = {
    ENGLISH: ("WordNet's examples", lambda: choose_passages(wordnet.examples(), _WHOLE, least=3)),
    # This wordnet has no example sentences, so its words are encoded without context.
    CHINESE: ("the wordnet's words", lambda: choose_passages(chinese.common_words(8000), _WHOLE)),
}


def build_index(
    encoder: ContextEncoder, language: str, corpus: Iterable[str], name: str, most_words: int
) -> tuple[ContextIndex, str]:
    """Index the bundled corpus and the user's corpus. Return the index and a description of it."""
    bundled, passages = _BUNDLED[language]
    weights = encoder.fingerprint
    parts = {
        bundled: cached(
            f"index-{fingerprint(weights, language, _VERSION)}",
            lambda: _encode(encoder, passages(), bundled),
        )
    }
    if own := choose_passages(corpus, most_words):
        parts[name] = cached(
            f"index-{fingerprint(weights, own)}", lambda: _encode(encoder, own, name)
        )
    words = [word for part in parts.values() for word in part["words"].tolist()]
    index = ContextIndex(words, np.concatenate([part["matrix"] for part in parts.values()]))
    return index, f"{encoder.name} on {' and '.join(parts)}"


def _encode(encoder: ContextEncoder, passages: list[Passage], name: str) -> Arrays:
    passages = sorted(passages, key=lambda passage: len(passage.text))
    vectors = (
        rows.astype(np.float16)
        for batch in tracked_batches(passages, 128, f"Indexing {name}, once")
        for rows in encoder.encode(batch)
    )
    words = np.array([word for passage in passages for word in passage.words()])
    return {"words": words, "matrix": np.concatenate(list(vectors))}
