"""Parquet, DataFrames and `datasets` sets; large files; and the limits."""

import gzip
import tracemalloc
from pathlib import Path
from random import Random

import pandas
import pytest

from robustkit import InputError
from robustkit.core import files
from robustkit.data import tables
from robustkit.data.dataset import load_dataset
from robustkit.data.labels import find_classes, match_labels
from robustkit.data.synonyms import read_synonyms

COLUMNS = {"Text": ["NA", "null", None, "a\nb"], "label": [1.0, 0.0, 1.0, None]}
ROWS = [(0, ("NA",), "1.0"), (1, ("null",), "0.0"), (2, ("",), "1.0"), (3, ("a\nb",), "")]


def test_every_kind_of_table_gives_the_same_rows():
    datasets = pytest.importorskip("datasets")
    pandas.DataFrame(COLUMNS).to_parquet("rows.parquet")
    made = datasets.Dataset.from_dict(COLUMNS)
    for source in (
        "rows.parquet",
        COLUMNS,
        pandas.DataFrame(COLUMNS),
        made,
        made.with_format("numpy"),
    ):
        assert load_dataset(source).rows == ROWS
    with pytest.raises(InputError, match="a mapping of train, test"):
        load_dataset(datasets.DatasetDict(train=made, test=made))
    Path("cut.parquet").write_bytes(Path("rows.parquet").read_bytes()[:50])
    with pytest.raises(InputError, match="as Parquet"):
        load_dataset("cut.parquet")


def test_a_sets_class_names_go_before_its_numbers():
    datasets = pytest.importorskip("datasets")
    made = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [0, 1]})
    data = load_dataset(made.cast_column("label", datasets.ClassLabel(names=["Spam", "Ham"])))
    assert match_labels(data, ["ham", "spam"]) == {"0": 1, "1": 0}
    assert match_labels(data, ["LABEL_0", "LABEL_1"]) == {"0": 0, "1": 1}
    assert find_classes(data) == ["Spam", "Ham"]


def test_a_sample_of_a_large_file_holds_little_of_it(monkeypatch):
    monkeypatch.setattr(tables, "_IN_MEMORY", 1000)
    texts = [f"{n} {'word ' * 200}" for n in range(5000)]
    Path("rows.csv").write_text("text,label\n" + "".join(f"{text},1\n" for text in texts))
    order = list(range(5000))
    Random(3).shuffle(order)
    tracemalloc.start()
    sample = load_dataset("rows.csv").sample(50, seed=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sample == [(index, (texts[index],), "1") for index in order[:50]]
    assert peak < Path("rows.csv").stat().st_size / 4


def test_a_column_that_first_shows_late_is_empty_before():
    rows = load_dataset([{"text": "a"}] * 100 + [{"label": 1, "text": "b"}]).rows
    assert (rows[0].label, rows[100].label, rows[100].fields) == ("", "1", ("b",))


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.csv", "text\nok\n{}\n"), ("a.csv", 'text\nok\n"{0}\n{0}{0}"\n'), ("a.txt", "a\nb\n{}")],
)
def test_a_row_past_the_limit_is_refused_with_its_line(name, form):
    Path(name).write_text(form.format("x" * 1_000_001))
    with pytest.raises(InputError, match="line 3: a row may have at most 1,000,000"):
        load_dataset(name)


def test_a_file_that_unpacks_past_its_limit_is_refused_before_it_is_read():
    Path("table.tsv.gz").write_bytes(gzip.compress(b"a\tb\n" * 2**18) * 65)
    with pytest.raises(InputError, match="more than the limit of 64 MB"):
        read_synonyms(Path("table.tsv.gz"))
    with files.reading(Path("table.tsv.gz")) as file:
        assert file.readline() == "a\tb\n"
