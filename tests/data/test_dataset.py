import gzip
from pathlib import Path

import pandas
import pytest

from robustkit import InputError
from robustkit.data.dataset import load_dataset
from robustkit.data.labels import match_labels
from robustkit.text.names import match_label

CLEAN = [(("good, fun",), "1"), (("NA",), "0")]


def read(name, content, *columns, **options):
    content = content.encode() if isinstance(content, str) else content
    Path(name).write_bytes(content)
    return [(row.fields, row.label) for row in load_dataset(name, columns, **options).rows]


SAME_ROWS = {
    "clean.csv": 'text,label\n"good, fun",1\nNA,0\n',
    "windows.csv": '\ufefftext,label\r\n"good, fun",1\r\nNA,0',
    "old-mac.csv": 'text,label\r"good, fun",1\rNA,0\r',
    "semicolons.csv": "text;label\ngood, fun;1\nNA;0\n",
    "sep-line.csv": "sep=;\ntext;label\ngood, fun;1\nNA;0\n",
    "title.csv": 'Reviews, March\n\ntext,label\n"good, fun",1\nNA,0\n',
    "empty-rows.csv": '\ntext,label,,\n,\n"good, fun",1,,\n\n  \nNA,0\n,,,\n',
    "headers.CSV": ' Sentiment , REVIEW\n1,"good, fun"\n0 ,NA\n',
    "typed.csv": 'label, text\n1, "good, fun"\n0, NA\n',
    "index.csv": ',text,label\n0,"good, fun",1\n1,NA,0\n',
    "unusual.csv": 'utterance,label\n"good, fun",1\nNA,0\n',
    "tabs.tsv": "text\tlabel\ngood, fun\t1\nNA\t0\n",
    "quoted.tsv": '"text"\t"label"\n"good, fun"\t1\n"NA"\t0\n',
    "spreadsheet.txt": "text\tlabel\r\ngood, fun\t1\r\nNA\t0\r\n",
    "lines.jsonl": '{"text": "good, fun", "label": 1}\n\n{}\n{"label": "0", "text": "NA"}',
    "packed.csv.gz": gzip.compress(b'text,label\n"good, fun",1\nNA,0\n'),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_files_as_people_save_them(name):
    assert read(name, SAME_ROWS[name]) == CLEAN


def test_text_is_kept_as_written():
    content = 'text,label\n"  two\r\nlines ""quoted"" \u2028",1\n'
    assert read("a.csv", content) == [(('  two\r\nlines "quoted" \u2028',), "1")]


@pytest.mark.parametrize("texts", [['"Great" film', "dull"], ['"Great', 'dull"'], ['a "b', "c"]])
def test_quotation_marks_in_an_unquoted_tsv_are_text(texts):
    content = "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)
    assert read("a.tsv", content) == [((text,), "1") for text in texts]


def test_plain_lines_have_no_labels():
    assert read("a.txt", "one, two\r\n\r\n three\x0c\n") == [
        (("one, two",), None),
        ((" three\x0c",), None),
    ]


def test_pairs_are_found_by_name_or_given():
    assert read("a.csv", "Hypothesis,premise,label\nb,a,1\n") == [(("a", "b"), "1")]
    assert read("a.csv", "q,r,y\na,b,1\n", "R", "q", label_column="Y") == [(("b", "a"), "1")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nfine,1\ngood, fun,1\n", "line 3: 3 cells"),
        ("a.csv", 'text,label\nfine,1\n"open,1\nbad,0\n', "line 3: a quotation mark"),
        ("a.csv", "text,label\ncafé,1\n".encode("cp1252"), "line 2: not UTF-8.*--encoding"),
        ("a.csv", "text,label\ncafé,1\n".encode("utf-16"), "line 1: not UTF-8.*--encoding"),
        ("a.csv", "fine,1\nbad,0\n", "--no-header --text-column 1 --label-column 2$"),
        ("a.csv", "id,label\n1,1\n", "which column"),
        ("a.csv", "review,comment,label\na,b,1\n", "several columns"),
        ("a.csv", "text,Text,label\na,b,1\n", "several columns"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.csv.gz", gzip.compress(b"text\n" + b"a\n" * 99, mtime=0)[:-9], "Cannot read"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not JSON"),
        ("a.jsonl", '["a"]\n', "line 1: expected an object"),
        ("a.jsonl", '{"text": ["a", "b"]}\n', "line 1: .* not text"),
        ("a.jsonl", '{"text": "\\ud83d"}\n', "line 1: .* half of a character"),
        ("a.docx", "", r"must end in \.csv"),
        ("a.xlsx", "", "as an Excel workbook"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_a_wrong_column_lists_those_found():
    with pytest.raises(InputError, match=r"no column 'body'.*'review', 'sentiment'"):
        read("a.csv", "review,sentiment\na,1\n", "body")


@pytest.mark.parametrize(
    "data",
    [
        [("good, fun", 1), ("NA", 0)],
        [{"text": "good, fun", "label": 1}, {"text": "NA", "label": 0}],
        pandas.DataFrame({"Review": ["good, fun", "NA"], "label": [1, 0]}, index=[7, 3]),
    ],
)
def test_python_objects(data):
    assert [(row.fields, row.label) for row in load_dataset(data).rows] == CLEAN


def test_missing_values_in_a_frame_are_empty():
    frame = pandas.DataFrame({"text": [None, "a"], "label": pandas.array([1, None], dtype="Int64")})
    assert [(r.fields, r.label) for r in load_dataset(frame).rows] == [(("",), "1"), (("a",), "")]


@pytest.mark.parametrize(
    ("label", "classes", "index"),
    [
        (" Positive ", ["NEGATIVE", "POSITIVE"], 1),
        ("1", ["NEGATIVE", "POSITIVE"], 1),
        ("1.0", ["NEGATIVE", "POSITIVE"], 1),
        ("0.5", ["NEGATIVE", "POSITIVE"], None),
        ("2", ["NEGATIVE", "POSITIVE"], None),
        ("1.0", ["1", "2", "3"], 0),
        ("0", ["1", "2", "3"], None),
        ("-1", ["-1", "1"], 0),
    ],
)
def test_label_matching(label, classes, index):
    assert match_label(label, classes) == index


def test_unknown_labels_are_refused_with_their_place():
    Path("a.csv").write_text("text,label\na,pos\nb,-1\nc,\nd,meh\ne,meh\n")
    with pytest.raises(InputError, match=r"lacks: 'meh' \(line 5\)\. .*neg \(0\), pos \(1\)"):
        match_labels(load_dataset("a.csv"), ["neg", "pos"])


def test_a_sample_depends_on_its_seed_alone():
    data = load_dataset([str(number) for number in range(100)])
    assert data.sample(10, 0) == data.sample(50, 0)[:10] != data.sample(10, 1)
    assert sorted(data.sample(None, 3)) == sorted(data.sample(999, 0)) == data.rows


@pytest.mark.parametrize(
    ("name", "rows"),
    [("sst/dev.tsv", 872), ("agnews/train.csv.gz", 20_975), ("snli/textfooler_1000.csv", 1000)],
)
def test_public_sets_have_their_published_sizes(public_data, name, rows):
    assert len(load_dataset(public_data(name)).rows) == rows


@pytest.mark.parametrize(
    ("labels", "classes", "option"),
    [
        ([-1, 1], ["negative", "positive"], "--labels=-1,1"),
        ([-1, 0, 1], ["negative", "neutral", "positive"], "--labels=-1,0,1"),
        ([-1, 0, 1], ["positive", "0", "1"], "--labels=-1,0,1"),
        ([-1, 1], ["negative", "neutral", "positive"], "--labels=-1,0,1"),
    ],
)
def test_where_minus_one_may_be_a_class_the_run_stops_and_names_the_option(labels, classes, option):
    data = load_dataset([("a text", label) for label in labels * 2])
    with pytest.raises(InputError, match=f"-1 may be a class.*{option}\\."):
        match_labels(data, classes)
    assert None not in match_labels(data, option.removeprefix("--labels=").split(",")).values()


def test_minus_one_is_no_label_where_every_class_is_there_beside_it():
    data = load_dataset([("a text", label) for label in [-1, 0, 1, 2] * 2])
    assert match_labels(data, ["yes", "maybe", "no"]) == {"-1": None, "0": 0, "1": 1, "2": 2}
