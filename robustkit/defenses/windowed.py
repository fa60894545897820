"""Training a detector on the windows in which its shield will show it a text."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random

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
        sides = kit.sides()
        self._words = " ".join(each.fields[0] for each in sides[1]).split()
        taken = (rng.sample(side, min(len(side), _MOST_ROWS)) for side in sides)
        self._sides = [list(_strongest(kit, rows, rng)) for rows in taken]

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


def _strongest(kit: Kit, rows: Sequence[Example], rng: Random) -> Iterator[Example]:
    """Each row's strongest window of each size, if that is worth learning, or else the row."""
    every = [[_windows(row.fields[0], window) for window in _LAYOUT] for row in rows]
    texts = sorted(
        {text for own in every for group in own for text in group}, key=lambda t: (len(t), t)
    )
    margins: dict[str, float] = {}
    if texts and kit.had_head:
        logits, fires = (
            logits_of(kit.task.model, [(t,) for t in texts]),
            ~kit.task.wanted(rows[0].label),
        )
        found = logits[:, fires].max(axis=1) - logits[:, ~fires].max(axis=1)
        margins = dict(zip(texts, found.round(2).tolist(), strict=True))
    for row, own in zip(rows, every, strict=True):
        best = [max(g, key=margins.__getitem__) if margins else rng.choice(g) for g in own if g]
        kept = [t for t in best if kit.task.is_clean(row.label) or margins.get(t, 0) > 0]
        yield from [row._replace(fields=(text,)) for text in kept] or [row]


def _windows(text: str, window: Window) -> list[str]:
    return [each.text for each in pieces({RAW: View(text[:_LONGEST])}, [window], {}) if each.window]
