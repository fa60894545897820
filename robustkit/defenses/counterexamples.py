"""Training a model's shortcuts away."""

import math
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

_MOST_PHRASES, _READ = 3, 300  # that one row gets, and its characters among which they stand
_OWN_CLASS = 0.25  # of the rows that get a phrase


@dataclass
class Counterexamples(Data):
    """Adds rows of other classes with the shortcuts of a saved run in them, under their own labels."""

    name = "counterexamples"

    run: FilePath | None = None
    """The folder of `probe shortcuts` or of an audit, or a file like its `shortcuts.csv`."""
    share: Amount = 1.0
    """How many rows an epoch adds, for each training row."""

    def prepare(self, kit: Kit) -> None:
        self.read(kit.material.train, kit.task, kit.seed)
        kit.sources.append(self.shortcuts)

    def read(self, train: Sequence[Example], task: BoundTask, seed: int) -> None:
        """All that `more` needs, for a model that has no kit."""
        if self.run is None:
            raise InputError(
                "counterexamples needs a list of shortcuts. Run robustkit probe shortcuts, and give "
                "its folder with --set counterexamples.run=DIR."
            )
        self.shortcuts = read_list(self.run, task.model.classes)
        self._train, self._task, self._seed = train, task, seed

    def more(self, epoch: int) -> Sequence[Example]:
        """Each class that phrases lead to gets its part of the rows, by their number."""
        rng = seeded(self._seed, epoch, self.name)
        examples: list[Example] = []
        for label in sorted({each.label for each in self.shortcuts}):
            own = [each for each in self.shortcuts if each.label == label]
            count = math.ceil(self.share * len(self._train) * len(own) / len(self.shortcuts))
            examples += islice(self._against(label, own, rng), count)
        return examples

    def _against(self, label: int, own: Sequence[Candidate], rng: Random) -> Iterator[Example]:
        """Some rows of the class itself get the phrases too. Otherwise the model would learn that a
        word out of place speaks against that class."""
        alike = self._task.alike(label)
        sides = [[e for e in self._train if alike[e.label] == side] for side in (False, True)]
        others, same = (endless(side or self._train, rng) for side in sides)
        phrases = endless([each.phrase for each in own], rng)
        while True:
            row = next(same if rng.random() < _OWN_CLASS else others)
            for phrase in islice(phrases, rng.randint(1, min(_MOST_PHRASES, len(own)))):
                text = Text(row.fields)
                edit = insertion(text, rng.choice(gaps(text, _READ)), _varied(phrase, rng))
                row = row._replace(fields=Variant(text, (edit,)).fields)
            yield row


def _varied(phrase: str, rng: Random) -> str:
    """At times, only one of its words, which the model may have learned by itself."""
    words = phrase_of(phrase)
    return written([rng.choice(words)]) if len(words) > 1 and rng.random() < 0.5 else phrase
