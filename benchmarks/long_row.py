"""Attack long rows one at a time, and print what each cost. `scale.py` runs it as a child.

Arguments: a scratch folder, an option such as `--threat=typo`, a victim, and each row's length.
A short row goes first, and its peak of memory is what the libraries and helper models take.
"""

import gc
import itertools
import json
import resource
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import robustkit
from benchmarks.common import MODEL, data_file
from robustkit.data.dataset import load_dataset

_WARM_UP = 300  # characters of a first row, which loads the tables that are read on first use


def scores(texts: Sequence[str]) -> list[list[float]]:
    """Every edit moves the score and none flips it, so a search spends its whole budget."""
    return [[0.0, 2.0 + zlib.crc32(text.encode()) / 2**32] for text in texts]


def labels(texts: Sequence[str]) -> list[int]:
    return [1] * len(texts)


VICTIMS: dict[str, tuple[Any, dict[str, Any]]] = {
    "scores": (scores, {}),
    "labels": (labels, {}),
    "distilbert": (MODEL, {"max_length": 128}),
}


def texts_of(sizes: Sequence[int]) -> Iterator[str]:
    """SST's sentences end to end. Each text goes on where the last ended, so that it does not
    find its words in a cache, and all open alike for a model that reads only the start."""
    sentences = [row.fields[0] for row in load_dataset(data_file("sst/train.tsv")).rows]
    opening, rest = " ".join(sentences[:8]), itertools.cycle(" ".join(["", *sentences[8:]]))
    for size in sizes:
        yield "".join(itertools.islice(itertools.chain(opening, rest), size))


def main() -> None:
    scratch, search, victim, *sizes = sys.argv[1:]
    (model, options), (option, name) = VICTIMS[victim], search.removeprefix("--").split("=")
    options |= {option: name, "out": Path(scratch) / "row", "fresh": True, "progress": False}
    costs = []
    for text in texts_of([_WARM_UP, *map(int, sizes)]):
        gc.collect()  # or the last row's helper models would count toward the peak
        result = robustkit.attack(model, [text], **options)
        (row,) = result.rows()
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        cost = {"outcome": row.outcome, "queries": row.queries, "seconds": result.run.seconds}
        costs.append(cost | {"peak_gb": peak_gb})
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
