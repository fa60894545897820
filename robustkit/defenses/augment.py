"""Data augmentation with random texts that the threat allows, or with an attack run's flips."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from robustkit.attacks.training import ThreatSampler
from robustkit.core.errors import InputError, listing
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
