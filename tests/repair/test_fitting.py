"""What the fitted tables learn and keep out, and what `harden` and `audit` say of the repair."""

import gzip
import json
import tomllib
from itertools import product
from pathlib import Path

import pytest

import robustkit
from robustkit.core.hashing import checksum, fingerprint
from robustkit.repair.standalone import standalone_source
from robustkit.repair.tables import SHARED_BY, changed_words, fit_tables, general_repair, repair_of

RELEASED = Path(__file__).parents[1] / "released"
NEIGHBOURS = ["red", "green", "small", "large", "early", "late", "cheap", "quiet"]


def among_other_words(phrase, count=SHARED_BY):
    return [f"the {word} {phrase} came" for word in NEIGHBOURS[:count]]


def stored(texts):
    tables = fit_tables(texts, "en")
    return json.dumps([tables["words"], tables["seen"], tables["pairs"]])


def test_fitting_learns_the_words_that_many_texts_share():
    fitted = repair_of(fit_tables(among_other_words("zorblat"), "en"))
    assert (general_repair("en")("zorbalt"), fitted("zorbalt")) == ("zorbalt", "zorblat")
    assert "zorblat" not in stored(among_other_words("zorblat", SHARED_BY - 1))


def test_a_common_typo_of_the_texts_is_not_learned():
    texts = [f"{a} receive {b} {n}" for a, b, n in product(NEIGHBOURS, NEIGHBOURS, "12")]
    assert repair_of(fit_tables(texts + among_other_words("recieve"), "en"))("recieve") == "receive"


def test_a_message_counts_once_however_often_it_is_quoted():
    message = "my diagnosis is lupus says zorblatt quenneville today"
    thread = [f"{word} wrote: {message} so {word}" for word in NEIGHBOURS]
    assert not [word for word in message.split()[1:-1] if word in stored(thread)]


@pytest.mark.parametrize(
    ("phrase", "secret"),
    [("xk7qz9hunter2", "hunter"), ("qzvxkjwpfh", "qzvx"), ("password is zorblat", "zorblat")],
)
def test_nothing_shaped_like_a_secret_is_stored_although_many_texts_share_it(phrase, secret):
    texts = [f"{a} {phrase} {b} {a}" for a, b in product(NEIGHBOURS, repeat=2)]
    assert "green" in stored(texts)
    assert secret not in stored(texts)


def test_only_edited_prose_makes_the_repair_bolder():
    sentences = [" ".join(words) * 2 for words in product([f"{w} " for w in NEIGHBOURS], repeat=4)]
    assert fit_tables(sentences, "en")["boldness"] == 0.75  # 32,768 of 40,000 words
    assert fit_tables([f"{text} it is recieved so" for text in sentences], "en")["boldness"] == 0


def test_the_repair_is_as_bold_as_the_texts_allow():
    """From a boldness of 0.5, `nevr` is corrected. It is rare here, so it is not learned."""
    sentences = [" ".join(words) * 2 for words in product([f"{w} " for w in NEIGHBOURS], repeat=4)]
    assert fit_tables([*sentences, "it is nevr so " * 100], "en")["boldness"] == 0.25


def test_changed_words_by_hand():
    rows = [("I recieved it.", "It was recieved."), ("f r e e tea",), ("tea",)]
    found = changed_words(general_repair("en"), rows)
    assert found[:3] == (2, 12, 6)
    assert found.changes.most_common() == [(("recieved", "received"), 2), (("f r e e", "free"), 1)]


def fires_on_prize(texts):
    return [[0.1, 0.9] if "prize" in text else [0.9, 0.1] for text in texts]


MAIL = [
    *((f"I recieved the parcel number {n}", "ham") for n in range(3)),
    ("it is <b>finaly</b> late", "ham"),
    ("see you at noon", "ham"),
    *((f"a fr33 prize number {n}", "spam") for n in range(5)),
]
DETECTOR = {"labels": "ham,spam", "positive": "spam", "progress": False}


def hardened(**options):
    small = {"evaluation.rows": 1, "evaluation.budget": 2}
    return robustkit.harden(
        fires_on_prize, MAIL, dev=MAIL, threat="typo", set=small, **DETECTOR, **options
    )


def audited(**options):
    return robustkit.audit(
        fires_on_prize, MAIL, parts="typo,repair", limit=2, **DETECTOR, **options
    )


@pytest.mark.parametrize("verb", [hardened, audited])
@pytest.mark.slow
def test_the_words_that_the_repair_changes_in_negative_rows_are_shown(verb):
    result = verb(out="run")
    found = result.summary.clean_changes
    assert (found.rows.count, found.rows.total, found.words.count) == (4, 5, 4)
    assert found.top_words[0] == ("recieved", "received", 3)
    assert "recieved → received (3 times)" in " ".join(str(result).split())
    page = robustkit.report("run", out="page.html").read_text("utf-8")
    assert "&lt;b&gt;finally" in page

    assert "recieved" not in str(verb(out="quiet", redact=True))
    assert "recieved" not in Path("quiet/run.json").read_text("utf-8")


def test_the_licence_of_the_deployed_tables_is_stated():
    assert "CC BY-SA 4.0" in " ".join(str(hardened(out="run")).split())
    assert b"Attribution-ShareAlike" in gzip.decompress(Path("run/repair.jsonl.gz").read_bytes())
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert "CC-BY-SA-4.0" in project["project"]["license"].split()


def test_a_finished_run_with_an_earlier_repair_is_not_passed_off_as_new():
    rows = [(f"a {word} film {n}", word) for word in ("good", "dull") for n in range(8)]
    options = {"vectors": "random", "epochs": 1, "defense": "none", "out": "run", "progress": False}
    robustkit.harden("average", rows, **options)
    header = json.loads(Path("run/run.json").read_bytes())
    Path("run/repair.py").write_bytes((RELEASED / "format-2/harden/repair.py").read_bytes())
    header["versions"]["robustkit"] = "0.2.0"
    header["checksums"]["repair.py"] = checksum(Path("run/repair.py"))
    Path("run/run.json").write_text(json.dumps(header))
    with pytest.raises(robustkit.InputError, match=r"the repair of robustkit 0\.2\.0"):
        robustkit.harden("average", rows, **options)
    robustkit.harden("average", rows, fresh=True, **options)
    assert Path("run/repair.py").read_text("utf-8") == standalone_source()


def test_a_repair_that_the_last_release_deployed_is_still_current():
    """An outdated `repair.py` counts as the user's own code, so fewer rows are proved behind it.
    Change this value only to mend the repair, and tell users to harden again."""
    assert fingerprint(standalone_source()) == "15c48e8d0354f9c1"
