"""The model interface that attacks, probes and defenses share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import IncompatibleError, InputError, listing
from robustkit.core.hashing import fingerprint
from robustkit.models.logits import Array, softmax
from robustkit.text import Fields
from robustkit.text.tokens import Span

if TYPE_CHECKING:
    from torch import Tensor, nn

Precision = Literal["auto", "full"]
Pooling = Literal["first", "last", "mean"]
Batching = Literal["right", "left", "equal lengths", "alone"]
"""The side to pad on, or which texts may share a batch without padding."""

ROUNDING = 1e-4
"""How far float32 may move a gap between logits with a batch's shape, for logits of size 1."""
_LARGE_LOGIT = 1000


class Ability(StrEnum):
    """What a method may need of a model."""

    LABELS = "labels"
    SCORES = "scores"
    GRADIENTS = "gradients"
    HIDDEN_STATES = "hidden states"
    ATTENTION = "attention"
    TRAINING = "training"


class TokenValues(NamedTuple):
    """Values for one text's word pieces, without padding. `text.align` maps spans to words."""

    spans: list[Span | None]
    values: Tensor


class Focus(NamedTuple):
    """The last layer's attention from the positions that the head reads, for a padded batch."""

    spans: list[list[Span | None]]
    weights: Tensor
    """[text, head, reader, piece]. Zero for padding, on either side."""
    logits: Callable[[Tensor], Tensor]
    """Other weights [text, draw, head, reader, piece] to [text, draw, class], with gradients."""


class Embedded(NamedTuple):
    """A padded batch at the word embeddings."""

    spans: list[list[Span | None]]
    vectors: Tensor
    """[text, piece, width]."""
    baseline: Tensor
    """The same, with `Traits.baseline_token` in place of every piece but the special tokens."""
    logits: Callable[[Tensor], Tensor]
    """Other vectors [draw, text, piece, width] to [draw, text, class], with gradients."""


Gradients = Callable[[Sequence[Fields], Callable[["Tensor"], "Tensor"]], list[TokenValues]]


@dataclass(frozen=True)
class Scorer:
    """The arithmetic that a search runs on. `note` says why, where it is not the fast path."""

    name: str
    logits: Callable[[Sequence[Fields]], Array]
    note: str | None = None
    slack: float = 0.0
    """How far a gap between two logits may typically be from the ordinary forward pass's."""
    exact: bool = True
    """Whether it is in full precision, so that a proof may rest on it."""
    gradients: Gradients | None = None
    """A quicker `Model.gradients`, which needs no padding."""
    from_embeddings: Callable[[Mapping[str, Tensor], Tensor], Tensor] | None = None
    """A quicker `Embedded.logits` in full precision, given the padded batch."""


@dataclass(frozen=True)
class Traits:
    """What an adapter knows about running its model. The defaults suit any model."""

    precision: str = "the model's own"
    """The number format of the ordinary forward pass, for the run's record."""
    tolerance: float = ROUNDING
    """How far a batch may move a gap between logits, as a share of their size."""
    batch_size: int | None = None
    """For a model so fast that the usual batch would not pay for its call."""
    batching: Batching = "right"
    is_small: bool = False
    """Whether large batches with gradients are cheap even on a CPU."""
    needs_samples: bool = False
    """Whether the classes and abilities are unknown until `prepare` has tried some texts."""
    unknown_token: str = "[UNK]"
    """What a search puts in a word's place to measure that word's importance."""
    baseline_token: str = "zeros"
    """What stands for an absent token at the embeddings, as in integrated gradients."""
    untruncated_limit: int | None = None
    """The network's length limit in tokens, where the user's own object does not truncate."""
    has_residual_paths: bool = True
    """Whether tokens also reach the output around the last layer's attention."""
    attends_to_words_only: bool = False
    """Whether special tokens and punctuation get no attention."""
    hold_attention: Callable[[], AbstractContextManager[None]] | None = None
    """Opens a block in which no gradient passes through attention, if the model allows that."""

    @property
    def pads_right(self) -> bool:
        """Whether texts of several lengths may share a batch in `embedded` and `focus`."""
        return self.batching == "right"

    def for_adapter(self) -> Traits:
        """The traits that carry over to an adapter which builds its own inputs for this model."""
        return Traits(self.precision, self.tolerance, unknown_token=self.unknown_token)


class Model:
    """A text model. An adapter lists its `abilities` and overrides the methods behind them.

    Every method takes a batch of texts, each a tuple of one or two strings. It runs in full
    precision with dropout off, and leaves the underlying model as it found it.
    """

    name: str = "the model"
    """What messages and reports call the model."""
    classes: tuple[str, ...] = ()
    """The names of the classes, in the order of the logits."""
    multilabel_classes: tuple[str, ...] = ()
    """All labels of a multi-label head, each of which fires or not by itself."""
    abilities: frozenset[Ability] = frozenset()
    """What the model offers. A method that needs more is refused before any work."""
    missing_ability_hint: str = ""
    """Why abilities are missing and how to get them, for the message of `require`."""
    device: str = "cpu"
    """The torch device, on which helper models run too."""
    traits: Traits = Traits()

    def require(self, needs: Iterable[Ability], by: str) -> None:
        """Refuse, before any work, a method that needs what this model lacks."""
        if missing := set(needs) - self.abilities:
            raise self._refusal(missing, by)

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        """Learn from a few of the data's texts, and its labels, what cannot be read off."""

    def determinism_check(self, samples: Sequence[Fields]) -> tuple[Sequence[Fields], int]:
        """Which texts to classify how often, to learn whether the answers are random."""
        # Noise shows in nearly every score, but seldom in a label.
        return samples, 3 if Ability.SCORES in self.abilities else 8

    def logits(self, texts: Sequence[Fields]) -> Array:
        """[text, class], from the ordinary forward pass. The largest is the prediction.

        A model with labels alone gives 1 for its answer and 0 for the other classes.
        """
        raise self._refusal({Ability.LABELS}, "Classifying")

    def own_answer(self, text: Fields) -> Array:
        """[class]: as `logits`, but from the user's own object, called on this text alone. An
        adapter that looks inside the object overrides this, so that its reading can be checked."""
        return np.asarray(self.logits([text])[0])

    def predict(self, texts: Sequence[Fields]) -> list[str]:
        """The name of each text's class."""
        return [self.classes[index] for index in self.logits(texts).argmax(axis=1)]

    def probabilities(self, texts: Sequence[Fields]) -> Array:
        """[text, class]."""
        self.require({Ability.SCORES}, "Reading probabilities")
        return self.scores(self.logits(texts))

    def scores(self, logits: Array) -> Array:
        """The probabilities that [..., class] stand for."""
        return softmax(logits)

    def for_thresholds(self, replace_rule: bool) -> Model:
        """The model whose logits thresholds apply to. A multi-label head gives one logit for each
        label. With `replace_rule`, any decision rule of the model's own is left out."""
        return self

    def gradients(
        self, texts: Sequence[Fields], objective: Callable[[Tensor], Tensor]
    ) -> list[TokenValues]:
        """[piece, width]: the gradient at the word embeddings of a number for each text.

        `objective` maps logits [text, class] to those numbers [text].
        """
        raise self._refusal({Ability.GRADIENTS}, "Taking gradients")

    def embedded(self, texts: Sequence[Fields], scorer: Scorer | None = None) -> Embedded:
        """Its `logits` run on the `scorer`'s arithmetic, if that can start from embeddings."""
        raise self._refusal({Ability.GRADIENTS}, "Reading embeddings")

    def word_embeddings(self, words: Sequence[str]) -> NDArray[np.float32]:
        """[word, width]: the mean embedding of each word's pieces, as it stands inside a text."""
        raise self._refusal({Ability.GRADIENTS}, "Reading word embeddings")

    def head(self) -> Array:
        """[class, width]: the last linear layer, whose input is the sentence vector."""
        raise self._refusal({Ability.GRADIENTS}, "Reading the head")

    def hidden_states(self, texts: Sequence[Fields]) -> list[TokenValues]:
        """[layer, piece, width], where layer 0 is the output of the embeddings."""
        raise self._refusal({Ability.HIDDEN_STATES}, "Reading hidden states")

    def attention(self, texts: Sequence[Fields]) -> list[TokenValues]:
        """[layer, head, attending piece, attended piece]. Each row sums to 1."""
        raise self._refusal({Ability.ATTENTION}, "Reading attention")

    def pooling(self) -> Pooling:
        """Which positions of the last layer the head reads."""
        raise self._refusal({Ability.ATTENTION}, "Reading attention")

    def focus(self, texts: Sequence[Fields]) -> Focus:
        raise self._refusal({Ability.ATTENTION}, "Imposing attention")

    def training(self) -> AbstractContextManager[nn.Module]:
        """The network, with dropout on until the block ends."""
        raise self._refusal({Ability.TRAINING}, "Training")

    def visible(self, text: Fields) -> tuple[int, ...]:
        """How many code points of each field come before the model's length limit."""
        return tuple(len(field) for field in text)

    def fingerprint(self) -> str | None:
        """Stands for the weights and the tokenizer, or None where they cannot be read."""
        return None

    def setup_fingerprint(self) -> str | None:
        """Stands for all else that can change an answer, such as the config and the length limit.
        None where that includes code of the user's."""
        return ""

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        """The quickest arithmetic that `precision` allows, or `prefer` if it runs here."""
        return Scorer(self.traits.precision, self.logits, "The fast path is for checkpoints alone.")

    def _refusal(self, missing: set[Ability], by: str) -> IncompatibleError:
        def named(abilities: Iterable[Ability]) -> str:
            return listing(ability for ability in Ability if ability in abilities) or "nothing"

        return IncompatibleError(
            f"{by} needs {named(missing)}, but {self.name} offers only {named(self.abilities)}. "
            f"{self.missing_ability_hint}".strip()
        )


def full_fingerprint(model: Model) -> str:
    """One key for what is computed from a checkpoint and kept."""
    return fingerprint(model.fingerprint(), model.setup_fingerprint())


def settle_close_calls(scores: Array, texts: Sequence[Fields], model: Model) -> Array:
    """A batch's shape moves the last bits, so a close call is made on the text alone."""
    if len(texts) > 1:
        ranked = np.sort(scores, axis=1)
        near = model.traits.tolerance * np.abs(scores).max(axis=1).clip(1, _LARGE_LOGIT)
        for row in np.flatnonzero(ranked[:, -1] - ranked[:, -2] < near).tolist():
            scores[row] = model.logits([texts[row]])[0]
    return scores


def name_classes(found: Sequence[str], given: Sequence[str], model: str) -> tuple[str, ...]:
    """The names that the user gave to a model's outputs, else those it came with."""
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
