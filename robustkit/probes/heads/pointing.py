"""Which word each word attends to most, and how often that word is the anchor.

These steps reproduce the authors' figures, though their paper states only some of them. Attention
is summed over the tokens of the word attended to, and averaged over the tokens of the attending
word. A word's attention to itself and to special tokens is left out.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustkit.data.corpora import Sentence
from robustkit.models.batching import grouped
from robustkit.models.logits import Array
from robustkit.runs.heads import Counts, HeadExample
from robustkit.text.tokens import Span
from robustkit.text.words import Fields

if TYPE_CHECKING:
    from robustkit.models.hf.transformer import TransformerModel

OFFSETS = (-3, -2, -1, 1, 2, 3)

_TOKENS = 1024  # the most in one batch, because all of its attention is held in memory
_PADDING = 40  # This many padding tokens cost as much as one more forward pass.


class JoinedWords(NamedTuple):
    """A sentence's words joined into one text.

    Each word follows a space, so that it is tokenized as it would be alone. `ends` holds the
    character offset at which each word ends.
    """

    fields: Fields
    ends: list[int]

    def owners(self, spans: Sequence[Span | None]) -> list[int]:
        """Return the index of each token's word, or -1 for a special token."""
        return [bisect_right(self.ends, span[1]) if span else -1 for span in spans]


def join_words(model: "TransformerModel", words: Sequence[str]) -> JoinedWords:
    """Join words into one text. A word that yields no token is replaced by the unknown token."""
    tokens = model.tokenizer.token_ids(words)
    spaced = [
        f" {word.strip() if own and word.strip() else model.traits.unknown_token}"
        for word, own in zip(words, tokens, strict=True)
    ]
    return JoinedWords(("".join(spaced),), list(accumulate(map(len, spaced))))


def fits(model: "TransformerModel", joined: JoinedWords) -> bool:
    """Return whether the text is within the model's length limit."""
    return model.visible(joined.fields)[0] == joined.ends[-1]


def word_attention(
    model: "TransformerModel", sentences: Sequence[Sentence]
) -> Iterator[tuple[int, Array | None]]:
    """Yield each sentence's index with its attention [layer, head, word, word].

    A sentence that is too long for the model gets None.
    """
    joined = [join_words(model, sentence.words) for sentence in sentences]
    short = [row for row, each in enumerate(joined) if fits(model, each)]
    yield from ((row, None) for row in set(range(len(sentences))).difference(short))
    most = _TOKENS if model.tokenizer.raw.pad_token else 0
    lengths = model.tokenizer.lengths([joined[row].fields for row in short])
    for group in grouped(lengths, _PADDING, most):
        rows = [short[i] for i in group]
        maps = model.attention([joined[row].fields for row in rows])
        for row, (spans, weights) in zip(rows, maps, strict=True):
            words = np.arange(len(sentences[row].words))
            inside = weights.new_tensor(np.equal.outer(joined[row].owners(spans), words))
            merged = (inside / inside.sum(dim=0).clamp_min(1)).T @ weights @ inside
            merged[..., words, words] = 0
            yield row, merged.float().numpy()


def count(sentence: Sentence, targets: NDArray[np.int64]) -> Counts:
    """Count each head's predictions, given the most attended words [layer, head, word]."""
    return _counts(sentence, [np.isin(targets, frame.anchor) for frame in sentence.frames])


def baselines(sentence: Sentence) -> Counts:
    """Count the baselines' predictions, laid out as one layer of heads.

    The first baseline calls every word related. Each of the others calls a word related if an
    anchor is at one of the `OFFSETS` from it.
    """
    targets = np.add.outer(OFFSETS, np.arange(len(sentence.words)))
    every = np.ones((1, len(sentence.words)), dtype=bool)
    hits = [np.vstack([every, np.isin(targets, frame.anchor)])[None] for frame in sentence.frames]
    return _counts(sentence, hits)


def example(sentence: Sentence, attention: Array) -> HeadExample:
    """Record the attention on the anchor of the sentence's first frame, for the plot."""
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
