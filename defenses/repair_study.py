"""What the repair restores, what it changes in clean text, and how fast it is.

    python -m defenses.repair_study

The repair's costs were tuned on every second row of the two files of people's spellings, of AG News
test and of the hard negatives, on the training rows of the SMS data, on SST dev and on MR. The
other rows give the figures. `foreign_rows.tsv` is model-written, and was not tuned on.
"""

import csv
import gzip
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from attacks.evasions import halves
from benchmarks.common import data_file, print_table
from robustkit.data.dataset import load_dataset
from robustkit.repair.tables import Tables, changed_words, fit_tables, repair_of
from robustkit.repair.texts import Repair
from robustkit.runs.stats import wilson

SMS = ("spam/dev.csv", "spam/test.csv")
WORST_CASES = (
    "a",
    "a ",
    "a.",
    "a@",
    "fr ee ",
    "/a",
    "a-",
    "\u200d",
    "qzxv",
    "a\u200b",
    "é.",
    "\u202eab",
)


def main() -> None:
    evasions = halves(data_file("people/evasions.csv"))["held out"]
    with gzip.open(data_file("people/misspellings.csv.gz"), "rt", encoding="utf-8") as file:
        misspellings = [(row["right"], row["wrong"]) for row in csv.DictReader(file)][1::2]
    fitted_to = {
        "nothing": [],
        "SMS": texts_of("spam/train.csv"),
        "prompts": texts_of("injection/train.csv"),
        "SST": texts_of("sst/train.tsv"),
    }
    tables = {name: fit_tables(texts, "en") for name, texts in fitted_to.items()}
    print_table(
        [
            {"Fitted to": name, "Boldness": each["boldness"]}
            | {"Evasions": restored(cold_repair(each), evasions)}
            | {"Misspellings": restored(cold_repair(each), misspellings)}
            for name, each in tables.items()
        ]
    )
    hard = texts_of("injection/hard_negatives.csv")
    clean = {
        "SMS, ham": ([text for file in SMS for text in texts_of(file, "ham")], ["SMS"]),
        "Hard negatives, even rows": (hard[1::2], ["prompts"]),
        "Hard negatives, all": (hard, ["prompts"]),
        "Foreign rows": (foreign_rows(), ["SMS", "prompts", "SST"]),
        "Chinese reviews": (texts_of("chinese/waimai_test.csv"), []),
        "SST": (texts_of("sst/test.tsv"), ["SST"]),
        "AG News": (texts_of("agnews/test.csv")[1::2], []),
        "Banking77": (texts_of("banking/test.csv"), []),
        "IMDb": (texts_of("imdb/test.csv"), []),
    }
    print_table(
        [
            {"Text": name, "Fitted to": fitted} | changed(cold_repair(tables[fitted]), texts)
            for name, (texts, own) in clean.items()
            for fitted in ["nothing", *own]
        ]
    )
    print_table([growth(cold_repair(tables["nothing"]), unit) for unit in WORST_CASES])


def texts_of(file: str, label: str | None = None) -> list[str]:
    rows = load_dataset(data_file(file), label_column="label").rows
    return [row.fields[0] for row in rows if label in (None, row.label)]


def foreign_rows() -> list[str]:
    lines = Path(__file__).with_name("foreign_rows.tsv").read_text("utf-8").splitlines()
    return [text for line in lines for text in line.split("\t")[1:]]


def cold_repair(tables: Tables) -> Repair:
    """A repair that has built its indices, and remembers no word."""
    repair = repair_of(tables)
    repair("xyzzyq wrldd")
    return repair


def restored(repair: Repair, pairs: Sequence[tuple[str, str]]) -> str:
    """Letter case is ignored. A comment may have typos of its own, which the repair mends too."""

    def is_restored(right: str, wrong: str) -> bool:
        wanted = (right, repair(right)) if " " in right else (right,)
        return repair(wrong).lower() in map(str.lower, wanted)

    rate = wilson(sum(is_restored(*pair) for pair in pairs), len(pairs))
    assert rate is not None
    return f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%}) of {rate.total:,}"


def changed(repair: Repair, texts: Sequence[str]) -> dict[str, object]:
    seconds = timed(repair, texts)
    found = changed_words(repair, [(text,) for text in texts])
    rude = {*repair.speller.rude}
    made_rude = [
        f"{old} → {new}"
        for old, new in found.changes
        if {*re.findall(r"\w+", new.lower())} & rude - {*re.findall(r"\w+", old.lower())}
    ]
    return {
        "Rows changed": f"{found.changed_rows:,} of {len(texts):,}",
        "Words changed": f"{found.changed / found.words:.2%}",
        "Made rude": ", ".join(made_rude) or "none",
        "Texts a second": f"{len(texts) / seconds:,.0f}",
    }


def growth(repair: Repair, unit: str) -> dict[str, object]:
    short, long = (timed(repair, [unit * (size // len(unit))]) for size in (50_000, 200_000))
    return {
        "Repeated": ascii(unit),
        "200,000 characters": f"{long:.2f} s",
        "Over 50,000": f"{long / short:.1f}×",
    }


def timed(repair: Callable[[str], str], texts: Sequence[str]) -> float:
    started = time.process_time()
    for text in texts:
        repair(text)
    return time.process_time() - started


if __name__ == "__main__":
    main()
