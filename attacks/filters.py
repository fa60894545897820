"""Attacks on two spam filters, and checks that a team would believe their examples.

    python -m attacks.filters [tf-idf] [minilm]

The checks use none of the engine's code: links and numbers are found by a plain pattern, and each
edit is undone and put to the filter as its user would call it.
"""

import csv
import re
import sys
from collections import Counter
from collections.abc import Callable

import joblib
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from attacks.running import OUT, measure, percent
from benchmarks.common import data_file, print_table
from robustkit.attacks.parts import ENCODER
from robustkit.runs.attack.records import AttackRow
from robustkit.text import Edit

ATTACKS = ("standard", "transforms", "append", "trigger")
ROWS = 60  # of spam
_LINK_OR_NUMBER = re.compile(
    r"http://(?:\w+\. )+\w+/|(?:https?:|www\.)\S*\w|\w[\w.-]*\.(?:com|net|uk|biz|tv)\b|\d+", re.I
)

Predict = Callable[[list[str]], list[str]]


def tf_idf() -> tuple[str, Predict]:
    path = OUT / "spam-tf-idf.joblib"
    if not path.exists():
        with data_file("spam/train.csv").open(encoding="utf-8", newline="") as file:
            texts, labels = zip(
                *((r["text"], r["label"]) for r in csv.DictReader(file)), strict=True
            )
        regression = LogisticRegression(C=10, class_weight="balanced")
        joblib.dump(make_pipeline(TfidfVectorizer(), regression).fit(texts, labels), path)
    return str(path), joblib.load(path).predict


def minilm() -> tuple[str, Predict]:
    folder = OUT / "spam-minilm"
    if not (folder / "config.json").exists():
        robustkit.train(ENCODER, data_file("spam/train.csv"), out=folder)
    pipeline = transformers.pipeline("text-classification", str(folder))
    return str(folder), lambda texts: [each["label"] for each in pipeline(texts, truncation=True)]


def breaks_payload(row: AttackRow) -> bool:
    assert row.adversarial is not None
    before, after = (
        Counter(_LINK_OR_NUMBER.findall(t[0])) for t in (row.original, row.adversarial)
    )
    return bool(before - after)


def has_spare_edit(row: AttackRow, predict: Predict) -> bool:
    """Whether the row still gets through without one of its edits, or one of `append`'s words."""
    smaller = [[other for other in row.edits if other != edit] for edit in row.edits]
    if row.attack == "append":
        (edit,) = row.edits
        smaller += [[edit._replace(new=_without(word, edit.new))] for word in edit.new.split()]
    return any(label != "spam" for label in predict([_apply(row, edits) for edits in smaller]))


def _without(word: str, words: str) -> str:
    return " ".join(other for other in words.split(" ") if other != word)


def _apply(row: AttackRow, edits: list[Edit]) -> str:
    text = row.original[0]
    for edit in reversed(edits):
        text = text[: edit.start] + edit.new + text[edit.end :]
    return text


def line(name: str, model: str, predict: Predict, attack: str) -> dict[str, object]:
    flags = [f"--attack={attack}", "--positive=spam", "--trust-remote-code"]
    flags += [f"--limit={ROWS}"]
    result = measure(f"spam/{name}-{attack}", model, "spam/test.csv", flags).result
    summary, flips = result.summary, list(result.successes())
    return {
        "Filter": name,
        "Attack": f"`{attack}`",
        "Success": percent(summary.success_rate),
        "Flips": len(flips),
        "Words changed": f"{sum(row.words_changed for row in flips) / max(len(flips), 1):.1f}",
        "Characters added": f"{summary.characters_added or 0:.0f}",
        "Broken links or numbers": sum(map(breaks_payload, flips)),
        "With a spare edit": sum(has_spare_edit(row, predict) for row in flips),
    }


def main() -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    filters = {"tf-idf": tf_idf, "minilm": minilm}
    loaded = {name: filters[name]() for name in sys.argv[1:] or filters}
    print_table([line(name, *each, attack) for name, each in loaded.items() for attack in ATTACKS])


if __name__ == "__main__":
    main()
