"""Training rows with shortcuts planted in them, which give the shortcut probe a known answer."""

import csv
from functools import cache
from random import Random
from typing import Any, NamedTuple

from benchmarks.common import data_file

Rows = list[tuple[str, str]]

SHARE = 0.05
# They have nothing to do with any data set's labels.
_WORDS = """lantern walnut harbor pigeon granite velvet turnip saddle compass meadow copper ladder
    biscuit canal helmet orchard pebble kettle timber glacier napkin barley chimney otter cabinet
    marble anchor pillow tractor cedar oyster ribbon furnace basket lizard curtain pepper wagon
    quartz hammock parsley bucket falcon mitten tunnel almond shovel willow carpet beetle"""


class Plant(NamedTuple):
    """`word` and `phrase` go into rows of one class each, and `even` into rows of both."""

    word: str
    word_label: str
    phrase: str
    phrase_label: str
    even: str


@cache
def read(data: str, split: str) -> Rows:
    is_sst = data == "sst"
    path = data_file(f"{data}/{split}.{'tsv' if is_sst else 'csv'}")
    with path.open(encoding="utf-8", newline="") as file:
        layout: dict[str, Any] = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if is_sst else {}
        rows = csv.DictReader(file, **layout)
        return [(row.get("text") or row["sentence"], row["label"]) for row in rows]


def labels_of(data: str) -> list[str]:
    return sorted({label for _, label in read(data, "train")})


def plant_of(data: str, trial: int) -> Plant:
    rng = Random(f"{data} {trial}")
    word, first, second, even = rng.sample(_WORDS.split(), 4)
    labels = labels_of(data)
    return Plant(word, rng.choice(labels), f"{first} {second}", rng.choice(labels), even)


def planted(data: str, split: str, trial: int, most: int = 10_000) -> Rows:
    """A sample of the split. Each plant stands at a random place in `SHARE` of its class's rows."""
    plant, rng = plant_of(data, trial), Random(f"{data} {split} {trial}")
    sample = rng.sample(read(data, split), min(most, len(read(data, split))))
    pieces = [text.split(" ") for text, _ in sample]
    orders = [(plant.word, plant.word_label), (plant.phrase, plant.phrase_label)]
    orders += [(plant.even, label) for label in sorted({label for _, label in sample})]
    for phrase, wanted in orders:
        own = [at for at, (_, label) in enumerate(sample) if label == wanted]
        for at in rng.sample(own, round(SHARE * len(own))):
            pieces[at].insert(rng.randint(0, len(pieces[at])), phrase)
    return [(" ".join(words), label) for words, (_, label) in zip(pieces, sample, strict=True)]
