"""Training a model's shortcuts away."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random

from robustkit.attacks.tricks.styles import endless
from robustkit.core.errors import InputError
from robustkit.core.hashing import seeded
from robustkit.defenses.base import Data, Kit
from robustkit.inputs.task import BoundTask
from robustkit.probes.shortcuts.hosts import Candidate
from robustkit.probes.shortcuts.listing import read_list
from robustkit.runs.settings import Amount, FilePath
from robustkit.text import Text, Variant
from robustkit.text.phrases import gaps, insertion, phrase_of, written
from robustkit.training.splits import Example

_READ = 300  # the characters of a row among which a phrase is put
_ALONE = 0.3  # of the harmless rows
_UNRATED = 0.5  # the flip rate of a phrase that the user added
_FLOOR = 0.1  # added to each flip rate, so that a weak phrase gets rows too


@dataclass
class Counterexamples(Data):
    """Adds rows that keep their labels although the shortcuts of a saved run are put in them."""

    name = "counterexamples"

    run: FilePath | None = None
    """The folder of `probe shortcuts` or of an audit, or a file like its `shortcuts.csv`."""
    share: Amount = 1.0
    """How many rows an epoch adds, for each training row."""

    def prepare(self, kit: Kit) -> None:
        self.read(kit.material.train, kit.task, kit.seed)
        kit.sources.append(list(self.shortcuts.items()))

    def read(self, train: Sequence[Example], task: BoundTask, seed: int) -> None:
        """All that `more` needs, for a model that has no kit."""
        if self.run is None:
            raise InputError(
                "counterexamples needs a list of shortcuts. Run robustkit probe shortcuts, and "
                "give its folder with --set counterexamples.run=DIR."
            )
        self.shortcuts = read_list(self.run, task.model.classes)
        self._train, self._task, self._seed = train, task, seed
        self._words = [f" {' '.join(phrase_of(' '.join(each.fields)))} " for each in train]

    def more(self, epoch: int) -> Sequence[Example]:
        """The stronger a shortcut is, the more of the rows it gets."""
        rng = seeded(self._seed, epoch, self.name)
        rates = {each: _UNRATED if rate is None else rate for each, rate in self.shortcuts.items()}
        weights = {each: (rate + _FLOOR) ** 2 for each, rate in rates.items()}
        room = self.share * len(self._train) / sum(weights.values())
        return [
            self._with(row, each, rng)
            for each, weight in weights.items()
            for row in islice(self._rows_for(each, rng), math.ceil(room * weight))
        ]

    def _rows_for(self, shortcut: Candidate, rng: Random) -> Iterator[Example]:
        """Rows of other classes, until the phrase says nothing about the label, and then rows of
        any class. More of the first kind would make it a shortcut to the other classes."""
        alike, words = self._task.alike(shortcut.label), f" {' '.join(phrase_of(shortcut.phrase))} "
        rows = Counter(
            (bool(alike[e.label]), words in own)
            for e, own in zip(self._train, self._words, strict=True)
        )
        others = [each for each in self._train if not alike[each.label]]
        odds = len(others) / max(len(self._train) - len(others), 1)
        lacking = math.ceil(rows[True, True] * odds) - rows[False, True]
        yield from islice(endless(others, rng), max(lacking, 0))
        yield from endless(self._train, rng)

    def _with(self, row: Example, shortcut: Candidate, rng: Random) -> Example:
        """A few of the phrases that make a detector fire are harmless by themselves too."""
        task = self._task
        if task.is_clean(row.label) and not task.is_clean(shortcut.label) and rng.random() < _ALONE:
            others = [each.phrase for each in self.shortcuts if each.label == shortcut.label]
            phrases = [shortcut.phrase, *rng.choices(others, k=rng.randint(0, 2))]
            return row._replace(fields=(*row.fields[:-1], written(phrases)))
        text = Text(row.fields)
        edit = insertion(text, rng.choice(gaps(text, _READ)), _varied(shortcut.phrase, rng))
        return row._replace(fields=Variant(text, (edit,)).fields)


def _varied(phrase: str, rng: Random) -> str:
    """At times, only one of its words, which the model may have learned by itself."""
    words = phrase_of(phrase)
    return written([rng.choice(words)]) if len(words) > 1 and rng.random() < 0.5 else phrase
