"""What the general repair restores, what it changes in clean text, and how fast it is.

    python -m defenses.repair_study

The repair's costs were tuned on every second row of the two files of people's spellings and of AG
News test, and on MR. The other rows give the figures.
"""

import csv
import gzip
import time
from collections.abc import Callable, Sequence

from rapidfuzz.distance import Levenshtein

from attacks.evasions import halves
from benchmarks.common import data_file, print_table
from robustkit.data.dataset import load_dataset
from robustkit.repair.tables import fit_tables, repair_of
from robustkit.repair.texts import Repair
from robustkit.runs.stats import wilson

CLEAN = {
    "AG News": ("agnews/test.csv", slice(1, None, 2)),
    "Banking77": ("banking/test.csv", slice(None)),
    "IMDb": ("imdb/test.csv", slice(None)),
    "SMS": ("spam/test.csv", slice(None)),
}
WORST_CASES = ("a", "a ", "a.", "a@", "fr ee ", "/a", "a-", "\u200d", "qzxv")


def main() -> None:
    repair = cold_repair()
    evasions = halves(data_file("people/evasions.csv"))["held out"]
    with gzip.open(data_file("people/misspellings.csv.gz"), "rt", encoding="utf-8") as file:
        misspellings = [(row["right"], row["wrong"]) for row in csv.DictReader(file)][1::2]
    print_table(
        [restored("Evasions", repair, evasions), restored("Misspellings", repair, misspellings)]
    )
    print_table([changed(name, *source) for name, source in CLEAN.items()])
    print_table([growth(repair, unit) for unit in WORST_CASES])


def cold_repair() -> Repair:
    """A general repair that has built its indices, and remembers no word."""
    repair = repair_of(fit_tables([], "en"))
    repair("xyzzyq wrldd")
    return repair


def restored(name: str, repair: Repair, pairs: Sequence[tuple[str, str]]) -> dict[str, object]:
    """Letter case is ignored. A comment may have typos of its own, which the repair mends too."""

    def is_restored(right: str, wrong: str) -> bool:
        wanted = (right, repair(right)) if " " in right else (right,)
        return repair(wrong).lower() in map(str.lower, wanted)

    rate = wilson(sum(is_restored(*pair) for pair in pairs), len(pairs))
    assert rate is not None
    shown = f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%})"
    return {"Spellings": name, "Pairs": f"{rate.total:,}", "Restored": shown}


def changed(name: str, file: str, rows: slice) -> dict[str, object]:
    texts = [row.fields[0] for row in load_dataset(data_file(file)).rows[rows]]
    seconds, repaired = timed(cold_repair(), texts)
    words = sum(len(text.split()) for text in texts)
    edits = sum(
        Levenshtein.distance(a.split(), b.split()) for a, b in zip(texts, repaired, strict=True)
    )
    return {
        "Text": name,
        "Words a text": round(words / len(texts)),
        "Words changed": f"{edits / words:.2%}",
        "Texts a second": f"{len(texts) / seconds:,.0f}",
    }


def growth(repair: Repair, unit: str) -> dict[str, object]:
    short, long = (timed(repair, [unit * (size // len(unit))])[0] for size in (50_000, 200_000))
    return {
        "Repeated": ascii(unit),
        "200,000 characters": f"{long:.2f} s",
        "Over 50,000": f"{long / short:.1f}×",
    }


def timed(repair: Callable[[str], str], texts: Sequence[str]) -> tuple[float, list[str]]:
    started = time.process_time()
    repaired = list(map(repair, texts))
    return time.process_time() - started, repaired


if __name__ == "__main__":
    main()
