"""Training a model's shortcuts away."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil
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
    """How many counter-examples an epoch has, for each training row."""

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
        rng = seeded(self._seed, epoch, self.name)
        return [
            self._alone(self._train[at], each, rng) or _with(self._train[at], each, rng)
            for at, each in self._pairs(rng)
        ]

    def in_place(self) -> list[Example]:
        """The training rows with the phrases in them, for a model that is fitted once. Copies of
        the rows would weaken its regularization, and cost accuracy."""
        rng, rows = seeded(self._seed, self.name), list(self._train)
        for at, each in self._pairs(rng):
            if alone := self._alone(rows[at], each, rng):
                rows.append(alone)
            else:
                rows[at] = _with(rows[at], each, rng)
        return rows

    def _pairs(self, rng: Random) -> Iterator[tuple[int, Candidate]]:
        """The places of rows, each with a shortcut. The stronger one is, the more rows it gets."""
        rates = {each: _UNRATED if rate is None else rate for each, rate in self.shortcuts.items()}
        weights = {each: (rate + _FLOOR) ** 2 for each, rate in rates.items()}
        room = self.share * len(self._train) / sum(weights.values())
        for each, weight in weights.items():
            yield from ((at, each) for at in islice(self._rows_for(each, rng), ceil(room * weight)))

    def _rows_for(self, shortcut: Candidate, rng: Random) -> Iterator[int]:
        """Rows of other classes, until the phrase says nothing about the label, and then rows of
        any class. More of the first kind would make it a shortcut to the other classes."""
        alike, words = self._task.alike(shortcut.label), f" {' '.join(phrase_of(shortcut.phrase))} "
        rows = Counter(
            (bool(alike[e.label]), words in own)
            for e, own in zip(self._train, self._words, strict=True)
        )
        others = [at for at, each in enumerate(self._train) if not alike[each.label]]
        odds = len(others) / max(len(self._train) - len(others), 1)
        lacking = ceil(rows[True, True] * odds) - rows[False, True]
        yield from islice(endless(others, rng), max(lacking, 0))
        yield from endless(range(len(self._train)), rng)

    def _alone(self, row: Example, shortcut: Candidate, rng: Random) -> Example | None:
        """At times, a harmless row of nothing but a few phrases that make a detector fire."""
        task = self._task
        if task.is_clean(shortcut.label) or not task.is_clean(row.label) or rng.random() >= _ALONE:
            return None
        others = [each.phrase for each in self.shortcuts if each.label == shortcut.label]
        phrases = [shortcut.phrase, *rng.choices(others, k=rng.randint(0, 2))]
        return row._replace(fields=(*row.fields[:-1], written(phrases)))


def _with(row: Example, shortcut: Candidate, rng: Random) -> Example:
    text = Text(row.fields)
    edit = insertion(text, rng.choice(gaps(text, _READ)), _varied(shortcut.phrase, rng))
    return row._replace(fields=Variant(text, (edit,)).fields)


def _varied(phrase: str, rng: Random) -> str:
    """At times, only one of its words, which the model may have learned by itself."""
    words = phrase_of(phrase)
    return written([rng.choice(words)]) if len(words) > 1 and rng.random() < 0.5 else phrase
