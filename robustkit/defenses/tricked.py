"""Training a detector on every class of trick."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random

import numpy as np

from robustkit.attacks.constraints import Constraint, KeepPayload, protected_by, unprotected
from robustkit.attacks.tricks.base import Message, Trick
from robustkit.attacks.tricks.draw import CLASSES, Classes, draw_tricks
from robustkit.attacks.tricks.styles import Style, endless
from robustkit.attacks.tricks.surroundings import Harmless
from robustkit.core.hashing import seeded
from robustkit.defenses.base import Data, Kit
from robustkit.runs.settings import Amount
from robustkit.text import Edit, Text, Variant
from robustkit.text.words import Fields
from robustkit.training.splits import Example

_SHORT = 64  # tokens
_TRIES, _DISGUISES = 8, 4  # tricks for each text


@dataclass
class Tricked(Data):
    """Adds positive texts under tricks that are drawn anew in each epoch, and negative ones edited
    alike, so that the model does not learn that a trick as such makes a text positive."""

    name = "tricks"

    share: Amount = 0.25
    """How many texts each side adds, for each training row. With 0, it adds none."""
    classes: Classes = CLASSES

    def prepare(self, kit: Kit) -> None:
        self._kit, train = kit, kit.material.train
        self._sides = kit.sides()
        self._harmless = Harmless((e.fields[0] for e in self._sides[1]), kit.resources.language)
        self._count = math.ceil(self.share * len(train))
        # One long text slows its whole batch, and the model must see the message that it holds.
        tokenizer = kit.model.tokenizer
        usual = np.percentile(tokenizer.lengths([each.fields for each in train]), 99)
        self._longest = min(max(usual, _SHORT), (tokenizer.max_length or 2**31) - 1)
        kit.sources.append(repr(self))

    def more(self, epoch: int) -> Sequence[Example]:
        kit, examples = self._kit, []
        for side in filter(None, self._sides):
            # No attack draws from this stream, so the forms that it measures with are others.
            rng = seeded("training", kit.seed, epoch, side[0].label)
            tricks = draw_tricks(rng, kit.resources.language, self._harmless, self.classes, ())
            for each in islice(endless(side, rng), self._count):
                edited = (self._edited(each.fields, trick, rng) for trick in islice(tricks, _TRIES))
                examples.append(each._replace(fields=next(filter(None, edited), each.fields)))
        return examples

    def _edited(self, fields: Fields, trick: Trick, rng: Random) -> Fields | None:
        """None if the text would be too long. A disguise then takes fewer words."""
        kit, text = self._kit, Text(fields)
        edits = edits_for_training(text, trick, kit.threat.constraints, rng)
        is_disguise = isinstance(trick, Style)
        repair = kit.repair if rng.random() < 0.5 else None  # it is used with and without that
        while edits:
            edited = Variant(text, tuple(sorted(edits))).fields
            edited = tuple(map(repair, edited)) if repair else edited
            before, after = kit.model.tokenizer.lengths([fields, edited])
            if after <= self._longest or (is_disguise and after <= before):
                return edited
            edits = edits[: len(edits) // 2] if is_disguise else []
        return None


def edits_for_training(
    text: Text, trick: Trick, constraints: Sequence[Constraint], rng: Random
) -> list[Edit]:
    """Half of the disguises take only some of the words."""
    spans = protected_by([KeepPayload(), *constraints], text)
    editable = unprotected(text, range(len(text.words)), (), spans)
    edits = trick.edits(Message(text, editable, spans))
    if isinstance(trick, Style) and edits:
        return rng.sample(edits, rng.choice([len(edits), rng.randint(1, len(edits))]))
    return edits


def disguised(texts: Sequence[str], language: str, rng: Random) -> list[str]:
    """A few copies of each text, each with its words under another disguise."""
    drawn = draw_tricks(rng, language, Harmless((), language), CLASSES, ())
    styles, copies = (trick for trick in drawn if isinstance(trick, Style)), []
    for text in (Text((each,)) for each in texts):
        for style in islice(styles, _DISGUISES):
            edits = sorted(edits_for_training(text, style, (), rng))
            copies.append(Variant(text, tuple(edits)).fields[0])
    return copies
