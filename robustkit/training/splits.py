"""The rows that a model learns from, as labelled examples in a train and a dev set."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from robustkit.core.errors import InputError, count, listing
from robustkit.core.hashing import fingerprint, seeded
from robustkit.data.dataset import Dataset, DataSource, Row
from robustkit.data.labels import find_classes, label_states, match_labels
from robustkit.inputs.sources import data_info, read_rows, versions
from robustkit.runs.base import ModelInfo
from robustkit.runs.settings import DataSettings, TrainSettings
from robustkit.runs.train import Schedule, TrainFingerprints, TrainRun
from robustkit.text.words import Fields

_HELD_OUT = 0.1


class Example(NamedTuple):
    """One labelled training text."""

    fields: Fields
    """The text as a tuple of one string, or of two for a pair."""
    label: int
    """The index of its class in `Splits.classes`."""


class LabelSet(int):
    """A row's class for a multi-label detector, which also holds the target of each output.

    It is an `int`, so that a defense which copies an example's label need not know of it.
    """

    targets: tuple[float | None, ...]
    """None where the data does not say."""

    @classmethod
    def of(cls, index: int, targets: Iterable[float | None]) -> "LabelSet":
        label = cls(index)
        label.targets = tuple(targets)
        return label


class Splits(NamedTuple):
    """The labelled data of a training run."""

    classes: tuple[str, ...]
    """The class names, in the order of the model's outputs."""
    train: list[Example]
    """The examples to train on."""
    dev: list[Example]
    """The examples on which each epoch is evaluated."""


def hold_out(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Split examples into train and dev, with a tenth of each class's distinct texts in dev.

    Duplicates stay together, so that no text is in both sets.
    """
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
            "There are too few texts to hold out a dev set with two classes. Give more rows, or "
            "give --dev FILE."
        )
    return train, dev


class RawSplits(NamedTuple):
    """The files, read before any model loads."""

    data: DataSource
    train: Dataset
    dev_data: DataSource | None
    dev: Dataset | None

    @classmethod
    def read(
        cls, data: DataSource, dev: DataSource | None, settings: TrainSettings, labels: bool = True
    ) -> "RawSplits":
        """With `labels=False` the data may lack labels, unless there are dev rows."""
        train = labelled(data, settings, labels or dev is not None)
        held = None if dev is None else labelled(dev, settings)
        if held and len(held.text_columns) != len(train.text_columns):
            raise InputError(
                f"One of {train.table.name} and {held.table.name} holds pairs, and the other "
                "single texts. Name the columns with --text-column."
            )
        return cls(data, train, dev, held)

    def unseen_dev(self) -> set[Fields]:
        """The texts of `--dev` that DATA lacks, on which a model can be measured. The set is empty
        unless they have every label that `--dev` has."""
        rows = [row for row in self.dev.rows if row.has_text] if self.dev else []
        seen = {row.fields for row in self.train.rows}
        unseen = [row for row in rows if row.fields not in seen]
        is_whole = {row.label for row in unseen} >= {row.label for row in rows if row.label}
        return {row.fields for row in unseen} if is_whole else set()


def make_splits(
    sources: RawSplits,
    settings: TrainSettings,
    classes: Sequence[str],
    multilabel_classes: Sequence[str] = (),
) -> tuple[Splits, TrainRun]:
    """The examples, and a header that still lacks its model and its schedule.

    If `classes` is empty, they are taken from the data. A multi-label detector's are `none` and
    its positive labels, and `multilabel_classes` are all that its head has.
    """
    notes: list[str] = []
    rows = sorted(sources.train.sample(settings.limit, settings.sample_seed))
    names: tuple[str, ...] = ()
    matched: dict[str, int | None] = {}
    dev: list[Example] = []
    dev_info, is_seen = None, False
    if sources.train.label_column is None:
        train = [Example(row.fields, 0) for row in rows if row.has_text]
        notes.append(
            f"No column of {sources.train.table.name} is known as the label, so only the encoder "
            "is pretrained. To fine-tune too, give --label-column."
        )
    else:
        names = tuple(classes or settings.labels or find_classes(sources.train))
        matched = labels = match_labels(sources.train, names, multilabel_classes)
        if multilabel_classes:
            states = label_states(sources.train, names, multilabel_classes)
            labels = {k: v if v is None else LabelSet.of(v, states[k]) for k, v in matched.items()}
        train = list(examples_of(sources.train, rows, labels, names, notes).values())
        if sources.dev is None:
            train, dev = hold_out(train, settings.sample_seed)
    if sources.dev is not None and sources.dev_data is not None:
        in_dev = match_labels(sources.dev, names, multilabel_classes)
        whole = list(examples_of(sources.dev, sources.dev.rows, in_dev, names, notes).values())
        unseen = sources.unseen_dev()
        dev, is_seen = [each for each in whole if each.fields in unseen] or whole, not unseen
        dev_info = data_info(sources.dev_data, sources.dev, len(sources.dev.rows), in_dev, names)
        if shared := len(whole) - len(dev):
            notes.append(f"Left out of --dev: {count(shared, 'row')} whose text is in DATA too.")
    targets = [each.label.targets for each in train if isinstance(each.label, LabelSet)]
    run = TrainRun(
        model=ModelInfo(name="", source=None, classes=names),
        data=data_info(sources.data, sources.train, len(rows), matched, names),
        dev=dev_info,
        train_rows=len(train),
        dev_rows=len(dev),
        dev_may_be_seen=is_seen,
        settings=settings,
        schedule=Schedule(),
        notes=notes,
        versions=versions(),
        fingerprints=TrainFingerprints(
            model=None, data=fingerprint([*train, *targets]), dev_data=fingerprint(dev)
        ),
    )
    return Splits(names, train, dev), run


def labelled(data: DataSource, settings: DataSettings, required: bool = True) -> Dataset:
    dataset = read_rows(data, settings)
    if required and dataset.label_column is None:
        raise InputError(
            f"This needs labels, and no column of {dataset.table.name} is known as the label: "
            f"it has {listing(dataset.table.columns)}. Name one with --label-column."
        )
    return dataset


def examples_of(
    dataset: Dataset,
    rows: Sequence[Row],
    matched: dict[str, int | None],
    names: Sequence[str],
    notes: list[str],
) -> dict[int, Example]:
    """The examples by row index. A note is added to `notes` if rows are left out."""
    labels = {row.index: matched.get(row.label or "") if row.has_text else None for row in rows}
    examples = {
        row.index: Example(row.fields, label)
        for row in rows
        if (label := labels[row.index]) is not None
    }
    if unused := [index for index, label in labels.items() if label is None]:
        notes.append(
            f"Left out of {dataset.table.name}: {count(len(unused), 'row')} without a text or a "
            f"label, the first at {dataset.table.where(unused[0])}."
        )
    if len(found := {each.label for each in examples.values()}) < 2:
        has = (
            f"only the class {names[found.pop()]!r}" if found else "no row with a text and a label"
        )
        raise InputError(f"{dataset.table.name} has {has}. Give rows of at least two classes.")
    return examples
