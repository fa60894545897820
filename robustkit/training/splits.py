"""Labelled rows as a model learns from them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from robustkit.core.errors import InputError
from robustkit.core.hashing import seeded
from robustkit.text import Fields

_HELD_OUT = 0.1


class Example(NamedTuple):
    fields: Fields
    label: int


class Splits(NamedTuple):
    classes: tuple[str, ...]
    train: list[Example]
    dev: list[Example]


def hold_out(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """A tenth of each class's distinct texts for dev, so that no text is on both sides."""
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
            "There are too few texts to hold some of two classes out. Give more, or --dev FILE."
        )
    return train, dev
