"""What a model's methods return beside logits: values by token, and passes that can be rerun."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from robustkit.models.logits import Array
from robustkit.text.tokens import Span
from robustkit.text.words import Fields

if TYPE_CHECKING:
    from torch import Tensor


class TokenValues(NamedTuple):
    """Values for the tokens of one text, without padding.

    `robustkit.text.tokens.align` maps the spans to words.
    """

    spans: list[Span | None]
    """Each token's field, start and end in the text, or None for a special token."""
    values: Tensor
    """A tensor with at least one token axis. The method that returns it gives its shape."""


class Focus(NamedTuple):
    """The last layer's attention for a padded batch, with a way to override it.

    It covers only the *query* positions, which are those that the classification head reads.
    """

    spans: list[list[Span | None]]
    """For each text, the span of each token, as in `TokenValues.spans`."""
    weights: Tensor
    """The attention weights, [text, head, query, token]. Padding has zeros on both axes."""
    logits: Callable[[Tensor], Tensor]
    """Computes logits under other attention weights, with gradients.

    It maps weights [text, sample, head, query, token] to logits [text, sample, class].
    """


class Embedded(NamedTuple):
    """The input embeddings of a padded batch, with a way to run the model on other embeddings."""

    spans: list[list[Span | None]]
    """For each text, the span of each token, as in `TokenValues.spans`."""
    vectors: Tensor
    """The embedding of each token, [text, token, width]."""
    baseline: Tensor
    """Like `vectors`, with `Traits.baseline_token` in place of every non-special token."""
    logits: Callable[[Tensor], Tensor]
    """Computes logits from other embeddings, with gradients.

    It maps embeddings [sample, text, token, width] to logits [sample, text, class].
    """


class WordReader(NamedTuple):
    """Says that a model reads a text piece by piece, whatever stands around each piece.

    Pieces lie between spaces and `separators`. Two pieces with the same reading give the model the
    same input, in any text.
    """

    read: Callable[[Sequence[str]], Sequence[Hashable]]
    """Gives the reading of each of some strings, such as its token ids."""
    separators: frozenset[str] = frozenset()
    in_context: Callable[[Sequence[Sequence[str]], Sequence[str]], list[list[Hashable]]] | None = (
        None
    )
    """Takes every spelling that each piece of one text may have, and the spaces between the pieces.
    Gives readings that hold within that text, and so merge more."""
    holds: Callable[[str], bool] | None = None
    """If only some texts are read piece by piece, says whether a field is one of them. Fields with
    equal readings agree on it."""


Gradients = Callable[[Sequence[Fields], Callable[["Tensor"], "Tensor"]], list[TokenValues]]


@dataclass(frozen=True)
class Scorer:
    """The forward pass that a search uses, which may be faster and less precise than the model's.

    If it is not the fast path, `note` says why.
    """

    name: str
    logits: Callable[[Sequence[Fields]], Array]
    note: str | None = None
    slack: float = 0.0
    """How far a gap between two logits may typically differ from that of the ordinary pass."""
    exact: bool = True
    """Whether it runs in full precision, so that a proof may rely on it."""
    gradients: Gradients | None = None
    """A faster version of `Model.gradients`, which needs no padding."""
    from_embeddings: Callable[[Mapping[str, Tensor], Tensor], Tensor] | None = None
    """A faster version of `Embedded.logits` in full precision. It also takes the padded batch."""
    from_tokens: Callable[[Sequence[Any]], Array] | None = None
    """Like `logits`, for texts that are tokenized already."""
    ordinary: bool = False
    """Whether `logits` gives the answers of `Model.logits`, so that they may decide a verdict."""
    shares_prefixes: bool = False
    """Whether a batch costs less if its texts begin alike."""
    confirms_in_batches: bool = False
    """Whether `Model.logits` differs from `Model.own_answer` in nothing but its batching."""
    prefetch: Callable[[Sequence[Fields]], None] | None = None
    """Starts work in the background on texts that `logits` will soon be asked about."""
