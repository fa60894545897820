"""Labelled examples, and their split into train and dev sets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from robustkit.core.errors import InputError
from robustkit.core.hashing import seeded
from robustkit.text.words import Fields

_HELD_OUT = 0.1


class Example(NamedTuple):
    """One labelled training text."""

    fields: Fields
    """The text as a tuple of one string, or of two for a pair."""
    label: int
    """The index of its class in `Splits.classes`."""


class LabelSet(int):
    """A row's class for a multi-label detector, which also holds the target of each output.

    It is an `int`, so that a defense which copies an example's label need not know of it.
    """

    targets: tuple[float | None, ...]
    """None where the data does not say."""

    @classmethod
    def of(cls, index: int, targets: Iterable[float | None]) -> "LabelSet":
        label = cls(index)
        label.targets = tuple(targets)
        return label


class Splits(NamedTuple):
    """The labelled data of a training run."""

    classes: tuple[str, ...]
    """The class names, in the order of the model's outputs."""
    train: list[Example]
    """The examples to train on."""
    dev: list[Example]
    """The examples on which each epoch is evaluated."""


def hold_out(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Split examples into train and dev, with a tenth of each class's distinct texts in dev.

    Duplicates stay together, so that no text is in both sets.
    """
    by_class: defaultdict[int, dict[Fields, None]] = defaultdict(dict)
    for example in examples:
        by_class[example.label][example.fields] = None
    held: set[Fields] = set()
    for label, texts in by_class.items():
        count = max(round(_HELD_OUT * len(texts)), 1) if len(texts) > 1 else 0
        held.update(seeded(seed, label).sample(sorted(texts), count))
    dev = [example for example in examples if example.fields in held]
    train = [example for example in examples if example.fields not in held]
    if any(len({example.label for example in part}) < 2 for part in (train, dev)):
        raise InputError(
            "There are too few texts to hold out a dev set with two classes. Give more rows, or "
            "give --dev FILE."
        )
    return train, dev
