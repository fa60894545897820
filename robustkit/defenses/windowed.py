"""Training a detector on the windows in which its shield will show it a text."""

import math
from collections.abc import Sequence
from itertools import islice
from random import Random

import numpy as np

from robustkit.attacks.tricks.styles import endless
from robustkit.core.hashing import seeded
from robustkit.defenses.base import Data, Kit
from robustkit.shield.readings import RAW, Window, pieces
from robustkit.shield.signs import View
from robustkit.training.splits import Example
from robustkit.training.task import logits_of

_SHARE = 0.25  # the texts that each side adds, for each training row
_LAYOUT = (Window(8, 4), Window(16, 8))
_MOST_ROWS, _LONGEST = 1000, 600  # on each side, and their characters
_BESIDE, _LONGEST_BESIDE = 12, 200  # harmless words on each side, and their characters


class InWindows(Data):
    """Adds each text's strongest windows under its label, between harmless words or alone.

    Not every window of a positive text is positive, so MODEL picks them. A bare encoder cannot, and
    then a positive text stays whole.
    """

    name = "in-windows"

    def prepare(self, kit: Kit) -> None:
        self._seed, train, rng = kit.seed, kit.material.train, seeded(kit.seed, self.name)
        self._count = math.ceil(_SHARE * len(train))
        sides = [[e for e in train if kit.task.is_clean(e.label) == s] for s in (False, True)]
        self._words = " ".join(each.fields[0] for each in sides[1]).split()
        self._sides = [
            [
                each
                for row in rng.sample(side, min(len(side), _MOST_ROWS))
                for each in _best(kit, row, rng)
            ]
            for side in sides
        ]

    def more(self, epoch: int) -> Sequence[Example]:
        rng = seeded(self._seed, epoch, self.name)
        rows = [each for side in self._sides for each in islice(endless(side, rng), self._count)]
        return [
            each._replace(fields=(f"{self._some(rng)} {each.fields[0]} {self._some(rng)}".strip(),))
            for each in rows
        ]

    def _some(self, rng: Random) -> str:
        start = rng.randrange(len(self._words) or 1)
        words = self._words[start : start + rng.choice([0, rng.randint(1, _BESIDE)])]
        return " ".join(words)[:_LONGEST_BESIDE]


def _best(kit: Kit, row: Example, rng: Random) -> list[Example]:
    """The row's strongest window of each size, if that is worth learning."""
    is_clean, found = kit.task.is_clean(row.label), []
    for window in _LAYOUT:
        _, *own = (p.text for p in pieces({RAW: View(row.fields[0][:_LONGEST])}, [window], {}))
        if own and kit.had_head:
            logits, fires = (
                logits_of(kit.task.model, [(t,) for t in own]),
                ~kit.task.wanted(row.label),
            )
            margins = logits[:, fires].max(axis=1) - logits[:, ~fires].max(axis=1)
            found += (
                [own[int(np.argmax(margins.round(2)))]] if is_clean or margins.max() > 0 else []
            )
        elif own and is_clean:
            found.append(rng.choice(own))
    return [row._replace(fields=(text,)) for text in found] or [row]
