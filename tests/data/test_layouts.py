"""Files in other layouts and encodings: each is read correctly, or refused with advice."""

import json
import shlex
from pathlib import Path

import openpyxl
import pytest

import robustkit
from robustkit import InputError
from robustkit.api.judge import _read as read_pairs
from robustkit.attacks.running.plan import read_unlabeled
from robustkit.data.dataset import load_dataset
from robustkit.data.labels import find_classes, match_labels
from robustkit.data.synonyms import read_synonyms
from robustkit.runs.settings import AttackSettings, JudgeSettings
from tests import toys
from tests.data.test_dataset import read

LIGHT = ("--attack", "deepwordbug", "--no-judge", "--budget", "5")
FILMS = [(("A good, fine film",), "1"), (("A dull film",), "0")] * 2


def proposed(message):
    """The options with which a message ends."""
    return shlex.split(message.partition("run again with:")[2])


def follow(name, content):
    """Read the rows with the options that the error message proposes."""
    with pytest.raises(InputError, match="run again with") as refusal:
        read(name, content)
    words = proposed(str(refusal.value))
    text, label = (words[words.index(flag) + 1] for flag in ("--text-column", "--label-column"))
    return read(name, content, text, label_column=label, no_header="--no-header" in words)


def test_a_row_with_a_usual_column_name_is_not_the_header():
    content = "Ticket,Kind,y\nGood,bug,1\nDull,bug,0\nLovely work,comment,1\nPoor,question,0\n"
    assert [text for (text,), _ in follow("a.csv", content)] == [
        *("Good", "Dull", "Lovely work", "Poor")
    ]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("A good film,1\nA dull film,0\ntext,label\nFine,1\n", {}),
        ("comment,Lovely work\nbug,It broke\ncomment,Fine work\nbug,It hangs\ncomment,Ok\n", {}),
        ("1,A good film\n0,A dull film\n1,Fine\n", {"label_column": "1"}),
        ("3,A good film\n4,A dull film\n3,Fine\n", {"text_columns": ["3"]}),
        ("Good\nDull\nHello, review\nFine\nPoor\n", {}),
        ('Ticket,y\n"Steps:\ntext,label\nend",1\nPoor,0\n', {}),
    ],
)
def test_no_row_vanishes(content, options):
    Path("a.csv").write_text(content)
    with pytest.raises(InputError):
        load_dataset("a.csv", **options)


def test_a_header_may_name_a_label():
    assert read(
        "a.csv", "comment_text,toxic\nA good film,0\nA foul one,1\n", positive=["toxic"]
    ) == [
        (("A good film",), "none"),
        (("A foul one",), "toxic"),
    ]
    assert follow("a.csv", "sms,spam\nHello,0\nWin now,1\n") == [
        (("Hello",), "0"),
        (("Win now",), "1"),
    ]


@pytest.mark.parametrize(
    "title", ["Reviews\n", "Reviews,\n,\n", "Reviews, March\n", "Review\nExported,2024-03-01\n\n"]
)
def test_titles_stand_above_a_header(title):
    assert read("a.csv", f"{title}text,label\ngood,1\n") == [(("good",), "1")]


@pytest.mark.parametrize("name", ["a.txt", "rows"])
@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "__label__{1} {0}"),
        ("", "{0} __label__{1}"),
        ("", '{{"text": "{0}", "label": {1}}}'),
        ("text,label\n", '"{0}",{1}'),
        ("Films\n\nlabel;review\n", "{1};{0}"),
    ],
)
def test_a_plain_file_that_names_its_parts_is_read_by_them(name, header, line):
    lines = (line.format(text, label) for (text,), label in FILMS)
    assert read(name, header + "\n".join(lines)) == FILMS


@pytest.mark.parametrize("name", ["a.txt", "rows"])
@pytest.mark.parametrize(
    "line",
    [
        *("{1}\t{0}", "{0}\t{1}", '"{0}",{1}', "{0},{1}", "{1},{0}", "{1};{0}", "{0}|{1}"),
        *("{1} {0}", "{0} {1}", "{1} ||| {0}", "{1}: {0}", 'id{2},{1},"{0}"'),
        *("10{2},{1},{0}", "10{2}:::{1}:::{0}", "10{2} {1} {0}", "{0}@{1}"),
    ],
)
def test_a_label_is_never_part_of_the_text(name, line):
    lines = (line.format(text, label, n) for n, ((text,), label) in enumerate(FILMS))
    assert follow(name, "\n".join(lines)) == FILMS


def test_labels_of_the_users_own_are_noticed_too():
    rows = [((f"Order {n}, sent on day {n}",), ("refund", "late_card")[n % 2]) for n in range(40)]
    for line in ("{0},{1}", "{1}\t{0}", "{1} {0}", "{0} {1}"):
        assert follow("a.txt", "\n".join(line.format(t, label) for (t,), label in rows)) == rows


@pytest.mark.parametrize("line", ["{1},{0}", "{1} {0}", "{0};{1}"])
def test_intents_are_noticed_though_none_repeats(line):
    labels = ["lost_card", "top_up", "pin_blocked", "exchange_rate"]
    rows = [((f"Where is card {n}, please",), label) for n, label in enumerate(labels)]
    assert follow("a.txt", "\n".join(line.format(t, label) for (t,), label in rows)) == rows


def test_column_options_split_lines_that_did_not_look_labelled():
    content = "tennis,Game, set and match\ngolf,A hole in one\nchess,Mate in two\n"
    assert read("a.txt", content, "2", label_column="1", no_header=True) == [
        (("Game, set and match",), "tennis"),
        (("A hole in one",), "golf"),
        (("Mate in two",), "chess"),
    ]


@pytest.mark.parametrize(
    ("line", "labels"),
    [
        ("[{1}] {0}", ("ham", "spam")),
        ("{1}\t{0}", ("ham", "spam")),
        ("__label__{1} {0}", (0, 1)),
        ("{0} ({1})", ("negative", "positive")),
        ("7 - {1} - {0}", ("Bad news", "Good news")),
    ],
)
def test_labels_inside_the_texts_of_any_format_are_refused(attack, line, labels):
    texts = [line.format(text, labels[int(label)]) for (text,), label in FILMS]
    Path("a.json").write_text(json.dumps(texts))
    given, names = (toys.Keywords({"good": 1}), "a.json"), ["Bad news", "Good news"]
    with pytest.raises(InputError, match=r"with a label, as .* on row 0.*--label-column none"):
        attack(*given, labels=names)
    whole = attack(*given, labels=names, label_column="none")
    assert [row.original for row in whole.rows()] == [[text] for text in texts]


@pytest.mark.parametrize(
    "lines",
    [
        ["The film is good", "The plot is dull", "A fine cast", "The end", "A mess", "The best"],
        ["Well, it is good", "Sadly, it is dull", "Fine, I suppose"],
        ["Nice, review", "Dull"],
        ["2 hours wasted", "10 out of 10", "A good film"],
        ["No way", "Yes please", "A good film"],
        ["\tIndented", "\tAlso indented"],
        ["One\twith a tab", "Two", "Three"],
        ["@user thanks a lot", "@user not again", "RT @user: so good", "Ask them @user"],
    ],
)
def test_sentences_stay_whole(lines):
    assert read("a.txt", "\n".join(lines)) == [((line,), None) for line in lines]


def test_lines_that_only_look_labelled_can_be_taken_whole():
    with pytest.raises(InputError, match="give 'line'"):
        read("a.txt", "1 star\n1 dull hour\n2 stars\n2 thumbs up\n")
    assert read("a.txt", "1 star\n2 stars\n", "line") == [(("1 star",), None), (("2 stars",), None)]


SMS = 'ham\t"Good" she said\nspam\tWin a "prize now\nham\tA good film"\nspam\tCall, now; or not\n'
NEWS = "".join(
    f'"{label}","Title {label}","A good film, with ""{label}"" in it\\and more"\n'
    for label in "3412"
)


@pytest.mark.parametrize("kind", ["function", "checkpoint"])
@pytest.mark.parametrize(
    ("name", "content", "labels", "first"),
    [
        ("SMSSpamCollection", SMS, ["ham", "spam", "ham", "spam"], '"Good" she said'),
        ("test.csv", NEWS, list("3412"), 'A good film, with "3" in it\\and more'),
    ],
)
def test_published_layouts_run_after_one_message(cli, kind, name, content, labels, first):
    Path(name).write_text(content)
    classes = len(set(labels))
    Path("m.py").write_text(f"f = lambda texts: [[2.0] + [-1.0] * {classes - 1}] * len(texts)")
    model = "m.py:f"
    if kind == "checkpoint":
        network, tokenizer = toys.tiny()
        config = type(network.config)(
            **network.config.to_dict() | {"id2label": None, "label2id": None, "num_labels": classes}
        )
        model = toys.save((type(network)(config), tokenizer), Path("model"))
    command = ("attack", model, name, "--out", "run", *LIGHT)
    refusal = cli(*command, exits=2).stderr
    assert not Path("run").exists()
    cli(*command, *proposed(refusal))
    result = robustkit.load("run")
    assert result.run.model.classes == tuple(sorted(set(labels)))
    assert [row.label for row in result.rows()] == labels
    assert next(iter(result.rows())).original == [first]


def test_no_header_is_refused_for_a_file_that_has_one():
    with pytest.raises(InputError, match="line 1: this looks like a header"):
        read("a.csv", "text,label\ngood,1\n", "1", no_header=True)


def test_two_columns_that_could_be_the_label_are_asked_about():
    content = "id,text,category,is_positive\n0,good,0,1\n1,dull,1,0\n"
    with pytest.raises(InputError, match="--label-column category or --label-column is_positive"):
        read("a.csv", content)
    assert read("a.csv", content, label_column="is_positive")[0] == (("good",), "1")
    assert read("a.csv", content.replace("category", "label"))[0] == (("good",), "0")
    assert read("a.csv", "id,text,category\n0,good,0\n1,dull,1\n")[0] == (("good",), "0")


def test_a_column_of_labels_with_another_name_is_asked_about():
    content = "text,is_spam\ngood,0\ndull,1\n"
    with pytest.raises(InputError, match=r"--label-column is_spam\..*--label-column none"):
        read("a.csv", content)
    assert read("a.csv", content, label_column="none")[0] == (("good",), None)
    assert read("a.csv", content, labelled=False)[0] == (("good",), None)


def test_the_columns_used_are_shown(cli, victim_file, bilstm):
    Path("a.csv").write_text("review,sentiment\nA good film,1\nA dull film,0\n")
    used = "(text: review, label: sentiment)"
    assert used in cli("attack", victim_file, "a.csv", "--out", "run", *LIGHT).stdout
    assert used in cli("probe", "permutation", bilstm, "a.csv", "--out", "probe").stdout
    assert "(text: text, label: label)" in str(robustkit.load(bilstm))
    for run, shown in (("run", used), ("probe", used), (bilstm, "(text: text, label: label)")):
        cli("report", run, "--out", "page.html")
        assert shown in Path("page.html").read_text()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")


def test_a_workbook():
    rows = [["Films"], [], ["Text", "Label"], ["good\nfun", True], [1984, 0], ["NA", None]]
    workbook(Notes=[["Exported in March"]], Test=rows)
    expected = [(0, ("good\nfun",), "True"), (1, ("1984",), "0"), (2, ("NA",), "")]
    assert load_dataset("a.xlsx").rows == expected
    assert load_dataset("a.xlsx").table.where(1) == "row 5"
    workbook(Train=rows[3:], Test=rows)
    with pytest.raises(InputError, match=r"several sheets.*a\.xlsx:Train"):
        load_dataset("a.xlsx")
    assert load_dataset("a.xlsx:Test").rows == expected
    assert load_dataset("a.xlsx:Train", ["1"], "2", no_header=True).rows == expected


def test_a_json_array():
    objects = [{"text": text, "label": int(label)} for (text,), label in FILMS]
    assert read("a.json", json.dumps(objects, indent=2)) == FILMS
    assert read("a.json", "\n".join(map(json.dumps, objects))) == FILMS
    assert read("a.json", '["good"]') == [(("good",), None)]
    for content, message in (("[1]", "row 0"), ('{"a": []}', "not an array"), ("[\n{", "line 2")):
        with pytest.raises(InputError, match=message):
            read("a.json", content)


def test_a_folder_for_each_class(attack, probe, bilstm):
    files = {"1/a.txt": "A good film\n", "0/b": "A dull\nfilm", "0/.DS_Store": "\0", "README": "x"}
    for name, text in files.items():
        Path("all/test", name).parent.mkdir(parents=True, exist_ok=True)
        Path("all/test", name).write_text(text)
    assert load_dataset("all/test").rows == [
        (0, ("A dull\nfilm",), "0"),
        (1, ("A good film",), "1"),
    ]
    assert probe("permutation", bilstm, "all/test").run.data.rows == 2
    with pytest.raises(InputError, match="Did you mean all/test"):
        load_dataset("all")
    with pytest.raises(InputError, match="is a run folder"):
        load_dataset(bilstm)


def test_a_hub_name(monkeypatch, attack, victim_file):
    datasets = pytest.importorskip("datasets")
    asked = []

    def load(name, config, split):
        asked.append((name, config, split))
        if name != "acme/films":
            raise FileNotFoundError(name)
        return datasets.Dataset.from_dict({"text": ["A good film", "Dull"], "label": [1, 0]})

    monkeypatch.setattr(datasets, "load_dataset", load)
    monkeypatch.setattr(datasets, "get_dataset_split_names", lambda name: ["train", "test"])
    assert attack(victim_file, "acme/films:test").run.data.source == "acme/films:test"
    assert len(load_dataset("acme/films:en:train[:2]")) == 2
    with pytest.raises(InputError, match="as in acme/films:test"):
        load_dataset("acme/films")
    Path("local").mkdir()
    for path in ("local/films", "films", "acme/films.csv", "acme/films.txt"):
        with pytest.raises(InputError, match="Check the path"):
            load_dataset(path)
    assert asked == [("acme/films", None, "test"), ("acme/films", "en", "train[:2]")]
    with pytest.raises(InputError, match="the hub gave no such data set"):
        load_dataset("acme/other:test")


def test_true_and_false_are_the_second_and_the_first_of_two_classes():
    data = load_dataset([("a", True), ("b", "FALSE")] * 2)
    for classes in (["0", "1"], ["LABEL_0", "LABEL_1"], find_classes(data)):
        assert match_labels(data, classes) == {"True": 1, "FALSE": 0}
    assert match_labels(data, ["true", "false"]) == {"True": 0, "FALSE": 1}
    assert match_labels(data, ["none", "hate"], ["hate", "spam"]) == {"True": 1, "FALSE": 0}
    with pytest.raises(InputError, match="lacks"):
        match_labels(data, ["a", "b", "c"])


@pytest.mark.parametrize(
    ("labels", "classes", "names"),
    [
        ([3, 4, 1, 2], ["0", "1", "2", "3"], "1,2,3,4"),
        ([4, 1], ["World", "Sports", "Business", "Tech"], "1,2,3,4"),
        (["spam", "not spam"], ["LABEL_0", "LABEL_1"], "not spam,spam"),
    ],
)
def test_the_message_gives_the_labels_to_name(labels, classes, names):
    with pytest.raises(InputError) as refusal:
        match_labels(load_dataset([("a text", label) for label in labels]), classes)
    assert proposed(str(refusal.value)) == ["--labels", names]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text\r\nA “café”\r\n"),
        ("a.txt", "\nA “café”"),
        ("a.jsonl", '\n{"text": "A “café”"}'),
        ("a.json", '[\n"A “café”"]'),
    ],
)
def test_another_encoding_must_be_named(encoding, name, content):
    line = 2 if encoding == "cp1252" else "[12]"
    with pytest.raises(InputError, match=f"line {line}: not UTF-8 text.*--encoding"):
        read(name, content.encode(encoding))
    assert read(name, content.encode(encoding), encoding=encoding) == [(("A “café”",), None)]


@pytest.mark.parametrize("encoding", [None, "cp1252", "utf-16"])
def test_nothing_is_read_with_nuls(encoding):
    with pytest.raises(InputError, match=r"line 1: .*--encoding"):
        read("a.txt", "A good film\n".encode("utf-16-le"), encoding=encoding)
    Path("words.tsv").write_bytes("good\tfine\n".encode("utf-16-le"))
    with pytest.raises(InputError, match=r"line 1: .*Save it again as UTF-8"):
        read_synonyms(Path("words.tsv"))


def test_a_stray_nul_is_named():
    with pytest.raises(InputError, match=r"line 3: .*It holds a NUL"):
        read("a.csv", "text\ngood\ndull\0\n")


def test_synonyms_as_spreadsheets_save_them():
    for name, content in (("a.tsv", "word;synonyms\ngood;fine\n"), ("a.csv", "sep=,\ngood,fine\n")):
        Path(name).write_text(content)
        assert read_synonyms(Path(name)) == {"good": ["fine"]}


def test_an_unknown_encoding_is_refused(cli, victim_file):
    for name in ("ansi-ish", "hex"):
        assert "--encoding" in cli("attack", victim_file, "a", "--encoding", name, exits=2).stderr


def test_both_options_reach_every_file_of_rows(probe):
    for name, rows in (("train.csv", 40), ("dev.csv", 8)):
        lines = "".join(f"{label},{text}\n" for text, label in toys.reviews(rows))
        Path(name).write_text(lines, encoding="utf-16")
    reading = {"encoding": "utf-16", "no_header": True}
    options = reading | {"text_column": "2", "label_column": "1"}
    quick = {"vectors": "random", "epochs": 1, "progress": False}
    run = robustkit.harden(
        "average", "train.csv", dev="dev.csv", out="model", defense="none", threat="typo",
        set={"evaluation.rows": 2}, **options, **quick,
    ).run  # fmt: skip
    assert (run.train_rows, run.dev_rows) == (40, 8)
    assert run.evaluation is not None
    robustkit.train("cnn", "train.csv", dev="dev.csv", out="plain", **options, **quick)
    assert probe("uniform", "plain", toys.reviews(6), epochs=1).run.data.rows == 6
    audit = robustkit.audit(
        "plain",
        "dev.csv",
        parts="typo,permutation",
        limit=2,
        no_judge=True,
        progress=False,
        **options,
    )
    assert {part.status for part in audit.run.parts} == {"finished"}
    assert len(read_unlabeled("dev.csv", AttackSettings(**options))) == 8
    assert len(read_pairs("dev.csv", JudgeSettings(text_column="1,2", **reading))) == 8


def test_a_label_that_never_varies_is_not_trusted_beside_a_verdict():
    rows = [
        {"text": f"message {n}", "label": "SPAM", "answer": ["accept", "reject"][n % 2], "id": n}
        for n in range(8)
    ]
    with pytest.raises(InputError, match="--label-column label or --label-column answer"):
        load_dataset(rows)
    assert load_dataset(rows, label_column="answer").labels() == ["accept", "reject"]
    assert load_dataset(rows, label_column="label").labels() == ["SPAM"]
    assert load_dataset([row | {"answer": "accept"} for row in rows]).labels() == ["SPAM"]
    assert load_dataset([*rows, rows[0] | {"label": "HAM"}]).labels() == ["SPAM", "HAM"]
