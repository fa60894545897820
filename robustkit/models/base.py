"""The model interface that attacks, probes and defenses share, and what its methods return."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import IncompatibleError, InputError, RobustkitError, listing
from robustkit.core.hashing import fingerprint
from robustkit.core.redaction import quoted
from robustkit.models.logits import Array, softmax
from robustkit.text.tokens import Span
from robustkit.text.words import Fields

if TYPE_CHECKING:
    from torch import Tensor, nn


Batching = Literal["right", "left", "equal lengths", "alone"]
"""How texts are batched: padded on one side, grouped by equal length, or one at a time."""
ROUNDING = 1e-4
"""How much float32 rounding may change the gap between two logits when the batch shape changes.

The value is for logits of size 1.
"""


@dataclass(frozen=True)
class Traits:
    """What an adapter knows about running its model. The defaults suit any model."""

    precision: str = "the model's own"
    """The number format of the ordinary forward pass, for the run's record."""
    tolerance: float = ROUNDING
    """How much batching may change a gap between logits, relative to the size of the logits."""
    batch_size: int | None = None
    """A larger batch size, for a model so fast that call overhead dominates the usual batch."""
    batching: Batching = "right"
    is_additive: bool = False
    """Whether it is one of Jain & Wallace's networks. Those are so small that large batches are
    cheap even on a CPU. They attend to words alone, and no residual path goes round that."""
    needs_samples: bool = False
    """Whether the classes and abilities are unknown until `prepare` has tried some texts."""
    unknown_token: str = "[UNK]"
    """What a search puts in a word's place to measure that word's importance."""
    baseline_token: str = "zeros"
    """The token whose embedding represents an absent token, as in integrated gradients."""
    untruncated_limit: int | None = None
    """The network's length limit in tokens, where the user's own object does not truncate."""
    window_reach: Callable[[str], int] | None = None
    """If a long text is scored in windows, gives the end of a string's first window."""
    fires_in_any_text: Callable[[Fields], bool] | None = None
    """Behind a shield, proves that no text before or after this one can silence the detector."""
    texts_per_query: int = 1
    """How many texts reach the user's model for one that is classified, as a rough bound."""
    is_prompted: bool = False
    """Whether a language model reads the text inside a prompt, and so may obey what it says."""
    hold_attention: Callable[[], AbstractContextManager[None]] | None = None
    """Opens a block in which no gradient passes through attention, if the model allows that."""
    one_per_request: Callable[[], AbstractContextManager[None]] | None = None
    """For a served model, opens a block in which each text is sent in a request of its own."""

    @property
    def is_served(self) -> bool:
        """Whether the model is behind HTTP. It then splits a batch into requests by itself."""
        return self.one_per_request is not None

    @property
    def pads_right(self) -> bool:
        """Whether texts of several lengths may share a batch in `embedded` and `focus`."""
        return self.batching == "right"

    def for_adapter(self) -> Traits:
        """The traits that carry over to an adapter which builds its own inputs for this model."""
        return Traits(self.precision, self.tolerance, unknown_token=self.unknown_token)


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


Logits = Callable[[Sequence[Fields]], Array]
Objective = Callable[["Tensor"], "Tensor"]
"""Maps logits [text, class] to one differentiable number for each text."""
Gradients = Callable[[Sequence[Fields], Objective], list[TokenValues]]
Patched = Callable[[Sequence[Fields], Sequence[Sequence[Fields]], Objective], list[Array]]
"""Takes texts, and for each some others that differ from it in a few words. Estimates by how much
each of those raises the objective."""


@dataclass(frozen=True)
class Scorer:
    """The forward pass that a search uses, which may be faster and less precise than the model's.

    If it is not the fast path, `note` says why.
    """

    name: str
    logits: Logits
    note: str | None = None
    slack: float = 0.0
    """How far a gap between two logits may typically differ from that of the ordinary pass."""
    exact: bool = True
    """Whether it runs in full precision, so that a proof may rely on it."""
    gradients: Gradients | None = None
    """A faster version of `Model.gradients`, which needs no padding."""
    patched: Callable[[], Patched | None] = lambda: None
    """Builds the patched pass, if the model has one."""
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


Precision = Literal["auto", "full"]
Pooling = Literal["first", "last", "mean"]

_LARGE_LOGIT = 1000


class Ability(StrEnum):
    """Something that a model may offer, and that an attack, probe or defense may need."""

    LABELS = "labels"
    """The model predicts a class. `logits` and `predict` work, but the logits may be one-hot."""
    SCORES = "scores"
    """The logits are real scores, so `probabilities` works too."""
    GRADIENTS = "gradients"
    """The model offers `gradients`, `embedded`, `word_embeddings` and `head`."""
    HIDDEN_STATES = "hidden states"
    """The model offers `hidden_states`."""
    ATTENTION = "attention"
    """The model offers `attention`, `pooling` and `focus`."""
    TRAINING = "training"
    """The network can be fine-tuned, through `training`."""


class NotALabel(RobustkitError):
    """A chat model's reply to a text is none of its classes."""

    def __init__(self, reply: str, classes: Sequence[str]) -> None:
        super().__init__(
            f"The model replied {quoted(reply, 120)}, which is none of {listing(classes)}."
        )
        self.reply = reply


class Model:
    """A text classifier. An adapter lists its `abilities` and overrides the matching methods.

    The methods take a batch of texts, where each text is a tuple of one or two strings. They run in
    full precision with dropout off, and leave the underlying model as they found it.
    """

    name: str = "the model"
    """What messages and reports call the model."""
    classes: tuple[str, ...] = ()
    """The names of the classes, in the order of the logits."""
    multilabel_classes: tuple[str, ...] = ()
    """All labels of a multi-label head, each of which is predicted independently."""
    abilities: frozenset[Ability] = frozenset()
    """What the model offers. An attack or probe that needs more is refused before any work."""
    missing_ability_hint: str = ""
    """Why abilities are missing and how to get them, for the message of `require`."""
    device: str = "cpu"
    """The torch device, on which helper models run too."""
    traits: Traits = Traits()
    """Further facts about how to run the model, such as its precision and batching."""

    def require(self, needs: Iterable[Ability], by: str) -> None:
        """Check that the model has some abilities, so that a mismatch stops before any work.

        Args:
            needs: The abilities that the caller needs.
            by: The name of the caller, which begins the error message.

        Raises:
            IncompatibleError: If the model lacks any of the abilities.
        """
        if missing := set(needs) - self.abilities:
            raise self._refusal(missing, by)

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        """Learn from sample data whatever cannot be read from the model, such as its classes.

        It is called before a run. By default it does nothing.

        Args:
            samples: A few texts from the data.
            labels: The data's distinct labels, as written. Empty if the data has none.
        """

    def determinism_check(self, samples: Sequence[Fields]) -> tuple[Sequence[Fields], int]:
        """Choose the texts to classify, and how many times, to test for non-determinism."""
        # Noise shows in nearly every score, but seldom in a label.
        return samples, 3 if Ability.SCORES in self.abilities else 8

    def logits(self, texts: Sequence[Fields]) -> Array:
        """Classify texts with the ordinary forward pass.

        Args:
            texts: The texts, each a tuple of one or two strings.

        Returns:
            Logits [text, class]. The largest in each row is the prediction. A model that offers
            only labels gives 1 for its prediction and 0 for the other classes.
        """
        raise self._refusal({Ability.LABELS}, "Classifying")

    def own_answer(self, text: Fields) -> Array:
        """Return the logits [class] that the user's own object gives for this text alone.

        An adapter that bypasses the object's own call overrides this, so that its `logits` can be
        checked against the object.
        """
        return np.asarray(self.logits([text])[0])

    def predict(self, texts: Sequence[Fields]) -> list[str]:
        """Predict a class for each text.

        Args:
            texts: The texts, each a tuple of one or two strings.

        Returns:
            The name of each text's predicted class.
        """
        return [self.classes[index] for index in self.logits(texts).argmax(axis=1)]

    def probabilities(self, texts: Sequence[Fields]) -> Array:
        """Compute class probabilities. The model must offer `Ability.SCORES`.

        Args:
            texts: The texts, each a tuple of one or two strings.

        Returns:
            Probabilities [text, class].
        """
        self.require({Ability.SCORES}, "Reading probabilities")
        return self.scores(self.logits(texts))

    def scores(self, logits: Array) -> Array:
        """Convert this model's logits [..., class] to probabilities."""
        return softmax(logits)

    def as_detector(self) -> Model:
        """Return the model as a detector reads it, with a class for each of independent labels."""
        return self

    def gradients(self, texts: Sequence[Fields], objective: Objective) -> list[TokenValues]:
        """Compute the gradient of an objective with respect to the input embeddings.

        Args:
            texts: The texts, each a tuple of one or two strings.
            objective: Maps logits [text, class] to one differentiable number for each text, [text].

        Returns:
            For each text, its token spans and the gradient [token, width].
        """
        raise self._refusal({Ability.GRADIENTS}, "Taking gradients")

    def embedded(self, texts: Sequence[Fields], scorer: Scorer | None = None) -> Embedded:
        """Look up the input embeddings of a batch, so that a caller can perturb them.

        Args:
            texts: The texts, each a tuple of one or two strings. Pass one text at a time unless
                `traits.pads_right` is true.
            scorer: A scorer from `Model.scorer`. If it can start from embeddings, the result's
                `logits` uses it in place of the ordinary forward pass.

        Returns:
            The embeddings [text, token, width], and a function from embeddings to logits.
        """
        raise self._refusal({Ability.GRADIENTS}, "Reading embeddings")

    def word_embeddings(self, words: Sequence[str]) -> NDArray[np.float32]:
        """Look up the input embeddings of single words.

        Args:
            words: The words, each of which is tokenized as it would be inside a text.

        Returns:
            The mean embedding of each word's tokens, [word, width].
        """
        raise self._refusal({Ability.GRADIENTS}, "Reading word embeddings")

    def head(self) -> Array:
        """Read the last linear layer, whose input is the sentence vector.

        Returns:
            The layer's weights, [class, width].
        """
        raise self._refusal({Ability.GRADIENTS}, "Reading the head")

    def hidden_states(self, texts: Sequence[Fields]) -> list[TokenValues]:
        """Compute the hidden states of every layer.

        Args:
            texts: The texts, each a tuple of one or two strings.

        Returns:
            For each text, its token spans and states [layer, token, width]. Layer 0 is the output
            of the embedding layer.
        """
        raise self._refusal({Ability.HIDDEN_STATES}, "Reading hidden states")

    def attention(self, texts: Sequence[Fields]) -> list[TokenValues]:
        """Compute the attention weights of every layer and head.

        Args:
            texts: The texts, each a tuple of one or two strings.

        Returns:
            For each text, its token spans and weights [layer, head, query token, key token]. The
            weights of each query token sum to 1.
        """
        raise self._refusal({Ability.ATTENTION}, "Reading attention")

    def pooling(self) -> Pooling:
        """Say which positions of the last layer the classification head reads.

        Returns:
            `first` or `last` for a single token, or `mean` for all tokens.
        """
        raise self._refusal({Ability.ATTENTION}, "Reading attention")

    def focus(self, texts: Sequence[Fields], layers: Sequence[int] | None = None) -> Focus:
        """Read the last layer's attention, so that a caller can override it.

        Args:
            texts: The texts, each a tuple of one or two strings. Pass one text at a time unless
                `traits.pads_right` is true.
            layers: Other layers to read, counted from 0, at every query position. The head axis
                holds the heads of each in turn. A subclass need not take this argument.

        Returns:
            The weights [text, head, query, token], and a function from weights to logits.
        """
        raise self._refusal({Ability.ATTENTION}, "Imposing attention")

    def weighted_attention(
        self, texts: Sequence[Fields], objective: Objective
    ) -> list[TokenValues]:
        """Like `attention`, with each weight multiplied by the objective's gradient at it."""
        raise self._refusal({Ability.ATTENTION, Ability.GRADIENTS}, "Differentiating attention")

    def training(self) -> AbstractContextManager[nn.Module]:
        """Put the network in training mode for the length of a `with` block.

        Returns:
            A context manager that yields the torch network, with dropout on until the block ends.
        """
        raise self._refusal({Ability.TRAINING}, "Training")

    def visible(self, text: Fields) -> tuple[int, ...]:
        """Say how much of a text the model reads before it truncates.

        Args:
            text: One text, as a tuple of one or two strings.

        Returns:
            For each string, the number of code points that come before the length limit.
        """
        return tuple(len(field) for field in text)

    def fingerprint(self) -> str | None:
        """Hash the weights and the tokenizer, so that a run can tell whether the model changed.

        Returns:
            The hash, or None if the weights cannot be read.
        """
        return None

    def setup_fingerprint(self) -> str | None:
        """Hash everything else that can change a prediction, such as the config and length limit.

        Return None if that includes the user's own code.
        """
        return ""

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        """Choose the fastest forward pass that `precision` allows, or `prefer` if it runs here."""
        note = "The fast path is for checkpoints alone."
        return Scorer(self.traits.precision, self.logits, note, ordinary=True)

    def word_reader(self) -> WordReader | None:
        """Return a way to tell which words the model reads alike, or None if it is not certain."""
        return None

    def _refusal(self, missing: set[Ability], by: str) -> IncompatibleError:
        def named(abilities: Iterable[Ability]) -> str:
            return listing(ability for ability in Ability if ability in abilities) or "nothing"

        if missing <= self.abilities:
            return IncompatibleError(
                f"{by} is not implemented by {self.name}, although it offers {named(missing)}. "
                "Override the method for that."
            )
        return IncompatibleError(
            f"{by} needs {named(missing)}, but {self.name} offers only {named(self.abilities)}. "
            f"{self.missing_ability_hint}".strip()
        )


def from_base(method: str) -> Any:
    """For a model that holds another as `base`, a method that is simply that one's."""
    return property(attrgetter(f"base.{method}"))


def full_fingerprint(model: Model) -> str:
    """Combine both fingerprints into one key, for caching what is computed from a checkpoint."""
    return fingerprint(model.fingerprint(), model.setup_fingerprint())


def settle_close_calls(scores: Array, texts: Sequence[Fields], model: Model) -> Array:
    """Rescore near ties one text at a time, because the batch shape changes the last bits."""
    if len(texts) > 1 and scores.shape[1] > 1:
        ranked = np.sort(scores, axis=1)
        near = model.traits.tolerance * np.abs(scores).max(axis=1).clip(1, _LARGE_LOGIT)
        for row in np.flatnonzero(ranked[:, -1] - ranked[:, -2] < near).tolist():
            scores[row] = model.logits([texts[row]])[0]
    return scores


def name_classes(found: Sequence[str], given: Sequence[str], model: str) -> tuple[str, ...]:
    """Return the names that the user gave to a model's outputs, or else the model's own."""
    if given and len(given) != len(found):
        raise InputError(
            f"--labels gives {len(given)} names, but {model} has {len(found)} classes. "
            "Give one name for each, in the order of the model's outputs."
        )
    own, new = ([name.casefold() for name in names] for names in (found, given))
    if own != new and sorted(own) == sorted(new) and not all(map(str.isdecimal, own)):
        raise InputError(
            f"--labels gives the classes of {model} in another order than its own, which would "
            f"swap them. Leave it out, or give --labels {','.join(found)}."
        )
    return tuple(given or found)
