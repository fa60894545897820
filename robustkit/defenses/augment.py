"""Defenses that add texts: the threat's samples, an attack run's flips, and padded windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robustkit.attacks.training import ThreatSampler
from robustkit.core.errors import InputError, listing
from robustkit.core.hashing import seeded
from robustkit.defenses.base import Data, Kit
from robustkit.runs.attack.records import Outcome
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.settings import Count, FilePath
from robustkit.text.names import match_label
from robustkit.training.splits import Example


@dataclass
class Augment(Data):
    """Adds random samples from --threat, new in each epoch, or the flips of an attack run."""

    name = "augment"

    copies: Count = 1
    """How many samples of each text, or copies of each flip, an epoch adds."""
    run: FilePath | None = None
    """An attack's run folder, whose flips are added in place of random samples."""

    def prepare(self, kit: Kit) -> None:
        self._kit = kit
        if self.run:
            self._flips = _flips(Path(self.run).expanduser(), kit)
        else:
            self._sampler = ThreatSampler(kit.training_threat, kit.resources)
            kit.sources.append(self._sampler.edit_set)

    def more(self, epoch: int) -> Sequence[Example]:
        if self.run:
            return self._flips * self.copies
        train, seed = self._kit.material.train, (self._kit.seed, epoch)
        sampled = self._sampler.of([each.fields for each in train], self.copies, seed)
        return [
            Example(text, each.label)
            for each, texts in zip(train, sampled, strict=True)
            for text in texts
        ]


def _flips(folder: Path, kit: Kit) -> list[Example]:
    """Read an attack run's flips as training examples.

    Suspect flips are left out, because the edit may have changed their true label. Flips of dev
    rows are left out, because training on them would inflate the dev results.
    """
    run, classes = AttackFolder(folder, ATTACK), kit.material.classes
    saved = run.header()
    if saved.data.label_column is None:
        raise InputError(f"{folder} was run without labels. Attack labelled rows.")
    dev = {each.fields for each in kit.material.dev}
    fooled = [row for row in run.rows() if row.outcome is Outcome.FOOLED]
    examples = []
    for row in fooled:
        name = row.label or ""
        label = match_label(name, classes)
        label = match_label(saved.data.labels.get(name, name), classes) if label is None else label
        if label is None:
            raise InputError(
                f"{folder} has the label {name!r}, which is not among the model's classes "
                f"({listing(classes)}). Use an attack run on data with the same labels."
            )
        if len(row.original) != len(kit.material.train[0].fields):
            raise InputError(
                f"One of {folder} and DATA holds text pairs, and the other holds single texts. "
                "Use an attack run on DATA."
            )
        if tuple(row.original) not in dev:
            examples.append(Example(tuple(row.adversarial or ()), label))
    if not examples:
        raise InputError(
            f"{folder} holds no accepted flip outside the dev rows. Use an attack run on DATA."
        )
    kit.notes.append(
        f"Flips added from {folder}: {len(examples):,}. Left out as dev rows: "
        f"{len(fooled) - len(examples):,}."
    )
    kit.sources.append(examples)
    return examples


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
