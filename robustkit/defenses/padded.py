"""Training texts that are padded as a window of a long text is, for `--windows`."""

import math
from collections.abc import Sequence

import numpy as np

from robustkit.core.hashing import seeded
from robustkit.defenses.base import Data, Kit
from robustkit.training.splits import Example

_COVERED = 95  # percent of the positive texts
_STEP = 16  # tokens
_MOST_FILLERS = 50  # texts


def window_tokens(kit: Kit) -> int:
    """A window that holds nearly every positive text whole, wherever it starts. A longer one would
    only let padding dilute it more."""
    tokenizer = kit.model.tokenizer
    texts = [each.fields for each in kit.material.train if not kit.task.skip(each.label)]
    wanted = 2 * np.percentile(tokenizer.lengths(texts), _COVERED)
    return min(_STEP * math.ceil(wanted / _STEP), tokenizer.max_length or 2**31)


class Padded(Data):
    """Adds positive texts among negative ones, and as many runs of negative texts alone."""

    name = "windows"

    def prepare(self, kit: Kit) -> None:
        self._kit, train = kit, kit.material.train
        self._lengths = kit.model.tokenizer.lengths([each.fields for each in train])
        self._positives = [row for row, each in enumerate(train) if not kit.task.skip(each.label)]
        self._negatives = [row for row, each in enumerate(train) if kit.task.skip(each.label)]

    def more(self, epoch: int) -> Sequence[Example]:
        rng, train = seeded(self._kit.seed, epoch, self.name), self._kit.material.train
        count = math.ceil(min(len(self._positives), len(self._negatives)) / 2)
        examples = []
        for row in (*rng.sample(self._positives, count), *rng.sample(self._negatives, count)):
            rows, room = [row], (self._kit.model.tokenizer.max_length or 0) - self._lengths[row]
            for filler in rng.choices(self._negatives, k=_MOST_FILLERS):
                if self._lengths[filler] <= room:
                    room -= self._lengths[filler]
                    rows.insert(rng.randint(0, len(rows)), filler)
            examples.append(
                Example((" ".join(train[r].fields[0] for r in rows),), train[row].label)
            )
        return examples
