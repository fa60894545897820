"""Where each word attends most, and how often that is the anchor.

The rules are those that give the authors' figures, which their paper states only in part: pieces
are summed where attended to and averaged where attending, and a word's attention to itself and to
the special tokens is left out.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustkit.data.corpora.frames import Sentence
from robustkit.models.batching import grouped
from robustkit.models.logits import Array
from robustkit.runs.heads import Counts, HeadExample
from robustkit.text import Fields
from robustkit.text.tokens import Span

if TYPE_CHECKING:
    from robustkit.models.hf.transformer import TransformerModel

OFFSETS = (-3, -2, -1, 1, 2, 3)

_TOKENS = 1024  # in a batch, whose attention is held whole
_PADDING = 40  # tokens, which cost as much as another pass


class Spelled(NamedTuple):
    """Words as one text, each after a space, so that each is split as it would be alone."""

    fields: Fields
    ends: list[int]

    def owners(self, pieces: Sequence[Span | None]) -> list[int]:
        """Each piece's word, and -1 for a special token."""
        return [bisect_right(self.ends, span[1]) if span else -1 for span in pieces]


def spell(model: "TransformerModel", words: Sequence[str]) -> Spelled:
    """A word that yields no piece becomes the unknown token."""
    pieces = model.tokenizer.pieces(words)
    spaced = [
        f" {word.strip() if own and word.strip() else model.traits.unknown_token}"
        for word, own in zip(words, pieces, strict=True)
    ]
    return Spelled(("".join(spaced),), list(accumulate(map(len, spaced))))


def fits(model: "TransformerModel", spelled: Spelled) -> bool:
    return model.visible(spelled.fields)[0] == spelled.ends[-1]


def word_attention(
    model: "TransformerModel", sentences: Sequence[Sentence]
) -> Iterator[tuple[int, Array | None]]:
    """Each sentence's index with [layer, head, word, word], or None if it is too long."""
    spelled = [spell(model, sentence.words) for sentence in sentences]
    short = [row for row, each in enumerate(spelled) if fits(model, each)]
    yield from ((row, None) for row in set(range(len(sentences))).difference(short))
    most = _TOKENS if model.tokenizer.raw.pad_token else 0
    lengths = model.tokenizer.lengths([spelled[row].fields for row in short])
    for group in grouped(lengths, _PADDING, most):
        rows = [short[i] for i in group]
        maps = model.attention([spelled[row].fields for row in rows])
        for row, (pieces, weights) in zip(rows, maps, strict=True):
            words = np.arange(len(sentences[row].words))
            inside = weights.new_tensor(np.equal.outer(spelled[row].owners(pieces), words))
            merged = (inside / inside.sum(dim=0).clamp_min(1)).T @ weights @ inside
            merged[..., words, words] = 0
            yield row, merged.float().numpy()


def count(sentence: Sentence, targets: NDArray[np.int64]) -> Counts:
    """From the word that each word points at, [layer, head, word]."""
    hits = [np.isin(targets, frame.anchor) for frame in sentence.frames]
    return _counts(sentence, hits)


def baselines(sentence: Sentence) -> Counts:
    """One row: every word is related; then, for each offset, the word so far from an anchor."""
    targets = np.add.outer(OFFSETS, np.arange(len(sentence.words)))
    every = np.ones((1, len(sentence.words)), dtype=bool)
    hits = [np.vstack([every, np.isin(targets, frame.anchor)])[None] for frame in sentence.frames]
    return _counts(sentence, hits)


def example(sentence: Sentence, attention: Array) -> HeadExample:
    frame = sentence.frames[0]
    return HeadExample(
        words=list(sentence.words),
        anchor=list(frame.anchor),
        related=list(frame.related),
        attention=attention[..., frame.anchor].sum(axis=-1, dtype=float).round(3).tolist(),
        pointing=attention.argmax(axis=-1).tolist(),
    )


def _counts(sentence: Sentence, hits: list[NDArray[np.bool_]]) -> Counts:
    right = [hit[..., list(f.related)] for hit, f in zip(hits, sentence.frames, strict=True)]
    predicted, correct = (np.concatenate(x, axis=-1).sum(axis=-1).tolist() for x in (hits, right))
    return Counts(predicted=predicted, correct=correct)
