"""Counter-fitting (Mrkšić et al., 2016), which adapts any word vectors for synonym attacks."""

from collections.abc import Callable, Iterable, Iterator

import lemminflect
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from robustkit.lexicon import wordnet
from robustkit.lexicon.grammar import UNIVERSAL
from robustkit.lexicon.vectors import Matrix, unit

Pairs = NDArray[np.int64]

_STEPS, _RATE, _NEAR = 20, 0.1, 0.8
_COMMON_SENSES = 2  # two words are synonyms if a shared sense is among the first two of each


def counter_fit(vectors: Matrix, synonyms: Pairs, antonyms: Pairs) -> Matrix:
    """Pull synonyms together, make antonyms orthogonal, and keep close words close."""
    vectors = unit(vectors)
    near = _near_pairs(vectors)
    pairs = np.concatenate([synonyms, antonyms, near])
    sign = np.repeat([1, -1, 1], [len(synonyms), len(antonyms), len(near)])
    limit = np.concatenate(
        [np.ones(len(synonyms)), np.zeros(len(antonyms)), _cosines(vectors, near)]
    )
    for _ in range(_STEPS):
        cosines = _cosines(vectors, pairs)
        active = sign * (limit - cosines) > 1e-6
        # On the unit sphere, the gradient of cos(u, v) at u is v - cos(u, v) u.
        u, v = np.concatenate([pairs[active], pairs[active, ::-1]]).T
        signs, size = np.tile(sign[active], 2).astype(np.float32), len(vectors)
        towards = sparse.csr_array((signs, (u, v)), shape=(size, size)) @ vectors
        along = np.bincount(u, signs * np.tile(cosines[active], 2), size).astype(np.float32)
        terms = np.maximum(np.bincount(u, minlength=size), 1).astype(np.float32)
        vectors = unit(vectors + _RATE * (towards - along[:, None] * vectors) / terms[:, None])
    return vectors


def from_wordnet(encode: Callable[[list[str]], Matrix]) -> tuple[list[str], Matrix]:
    """Encode every inflected form of WordNet's words, and counter-fit the vectors to WordNet."""
    forms = {key: _forms(*key) for key in wordnet.lemmas() if key[0].isalpha()}
    forms = {key: spelled for key, spelled in forms.items() if spelled}
    words = sorted({word for spelled in forms.values() for word in spelled.values()})
    rows = {word: row for row, word in enumerate(words)}

    def inflected(related: Callable[[str, str], Iterable[str]]) -> set[tuple[int, int]]:
        return {
            (min(rows[word], rows[alike]), max(rows[word], rows[alike]))
            for (lemma, pos), spelled in forms.items()
            for other in related(lemma, pos)
            for form, word in spelled.items()
            if (alike := forms.get((other, pos), {}).get(form)) and alike != word
        }

    opposed = inflected(wordnet.antonyms)
    synonyms, antonyms = (np.array(sorted(p)) for p in (inflected(_synonyms) - opposed, opposed))
    return words, counter_fit(encode(words), synonyms, antonyms)


def _forms(lemma: str, pos: str) -> dict[str, str]:
    """Return a lemma's inflected forms by tag.

    Rare words and names are not in the inflection tables, so they have no forms.
    """
    spellings = lemminflect.getAllInflections(lemma, UNIVERSAL[pos])
    return {form: words[0] for form, words in spellings.items() if words[0].isalpha()}


def _synonyms(lemma: str, pos: str) -> Iterator[str]:
    for sense in wordnet.senses(lemma, pos)[:_COMMON_SENSES]:
        yield from (
            other for other in sense if sense in wordnet.senses(other, pos)[:_COMMON_SENSES]
        )


def _cosines(vectors: Matrix, pairs: Pairs) -> Matrix:
    parts = np.array_split(pairs, len(pairs) // 8192 + 1)
    return np.concatenate(
        [np.einsum("ij,ij->i", vectors[p[:, 0]], vectors[p[:, 1]]) for p in parts]
    )


def _near_pairs(vectors: Matrix) -> Pairs:
    found = []
    for start in range(0, len(vectors), 1024):
        pairs = np.argwhere(vectors[start : start + 1024] @ vectors[start:].T >= _NEAR) + start
        found.append(pairs[pairs[:, 0] < pairs[:, 1]])
    return np.concatenate(found)
