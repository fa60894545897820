import json
import tarfile
from pathlib import Path

import pytest

from robustkit import InputError
from robustkit.data.corpora import read_corpus

COLUMNS = [
    "c 0 0 Fine x X * ***",
    "",
    "c 1 0 Neither x X * Neither _ _ _ _ _",
    "c 1 1 Mrs. x X * _ Mrs _ _ _ _",
    "c 1 2 nor x X * nor _ _ _ _ _",
    'c 1 3 " x X * _ _ _ _ _ _',
    "c 1 4 unkind x X * _ unkind _ un kind kind",
]
SFU = """<DOCUMENT><P><SENTENCE><W>I</W><cue ID="1" type="negation"><W>do</W><W>n't</W></cue>
<xcope><ref SRC="9 1"/><W>think</W><cue ID="2" type="speculation"><W>maybe</W></cue>
<xcope><ref SRC="2"/><C><W>so</W></C></xcope></xcope><xcope><W/></xcope></SENTENCE>
<SENTENCE><cue ID="1" type="negation"><W>No</W></cue></SENTENCE></P></DOCUMENT>"""
BIOSCOPE = """<Annotation><sentence>It is <xcope id="a"><cue type="negation" ref="a">neither</cue>
NF-KB <cue type="negation" ref="a">nor</cue> <xcope id="b"><cue type="speculation" ref="b">likely
</cue> p53</xcope> RNA</xcope>, here.</sentence><sentence>Plain.</sentence></Annotation>"""
LINE = '{"words": ["not", "so"], "anchor": [0], "related": [1]}'


def read(name, content):
    Path(name).write_bytes(content.encode())
    return [(" ".join(each.words), *each.frames) for each in read_corpus(name).sentences]


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\t\r\n")])
def test_columns_keep_gaps_and_drop_affixes(start, end):
    content = start + end.join(line.replace(" ", "\t") for line in COLUMNS)
    assert read("a.txt", content) == [('Neither Mrs. nor " unkind', ((0, 2), (1, 4)))]
    assert read_corpus("a.txt").affixal == 1


def test_sfu_as_a_file_a_folder_and_an_archive():
    Path("sfu").mkdir()
    expected = [("I do n't think maybe so ", ((1, 2), (3, 4, 5))), ("No", ((0,), ()))]
    assert read("sfu/a.xml", SFU) == expected
    Path("sfu/._a.xml").write_bytes(b"\0")
    with tarfile.open("sfu.tar.gz", "w:gz") as archive:
        archive.add("sfu")
    for source in ("sfu", "sfu.tar.gz"):
        assert [each.frames[0] for each in read_corpus(source).sentences] == [
            e[1] for e in expected
        ]


def test_bioscope_joins_cues_and_leaves_them_out_of_the_scope():
    words = "It is neither NF-KB nor likely p53 RNA , here ."
    assert read("a.xml", BIOSCOPE) == [(words, ((2, 4), (3, 5, 6, 7)))]


def test_the_story_takes_positions_from_the_order_of_its_keys():
    frames = [{"neg_cue": ["z"], "neg_scopes": ["m", "a"]}, {"neg_cue": ["a"], "neg_scopes": {}}]
    story = {"words": ["no", "b", "c"], "sent": dict.fromkeys("zam", ""), "negframe": frames}
    assert read("a.json", json.dumps([story])) == [("no b c", ((0,), (1, 2)), ((1,), ()))]


def test_lines_with_the_same_words_are_one_sentence():
    other = LINE.replace("[0]", "[1.0]").replace('"related": [1]', '"related": []')
    assert read("a.jsonl", f"{LINE}\n\n{other}\n") == [("not so", ((0,), (1,)), ((1,), ()))]
    assert read("a.json", f"[{LINE}]") == [("not so", ((0,), (1,)))]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", f"{LINE}\n{{", "a.jsonl, line 2: not JSON"),
        ("a.jsonl", LINE.replace("[1]", "[2]"), "line 1: there is no word 2"),
        ("a.jsonl", LINE.replace("[0]", '["not"]'), "line 1: anchor: .*integer"),
        ("a.jsonl", LINE.replace("[0]", "[]"), "line 1: it has related words but no anchor"),
        ("a.jsonl", '{"text": "hi"}', "line 1: words: Field required"),
        ("a.json", f"{LINE}\n{LINE}", "line 2: .*must end in .jsonl"),
        ("a.txt", "c\t0\t0\ta\tx\tX\t*\t***\nc\t0\t1\tb\n", "a.txt, line 2: it has 4"),
        ("a.txt", "c\t0\t0\ta\tx\tX\t*\t***\n", "has no cue"),
        ("a.xml", "<a>\n<b></a>", "a.xml, line 2: not XML"),
        ("a.tar.gz", "junk", "Cannot read a.tar.gz"),
        ("a.csv", "text", "Give .jsonl"),
    ],
)
def test_a_malformed_corpus_is_refused_with_its_place(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "sentences", "frames"),
    [
        ("data_story.json", 757, 862),
        ("conandoyle/SEM-2012-SharedTask-CD-SCO-dev-09032012.txt", 118, 140),
        ("sfu/SFU_Review_Corpus_Negation_Speculation.tar.gz", 3119, 3528),
        ("bioscope/abstracts.xml", 1597, 1719),
    ],
)
def test_the_public_corpora_have_their_known_sizes(name, sentences, frames, public_data):
    found = read_corpus(public_data(f"negation/{name}")).sentences
    assert (len(found), sum(len(each.frames) for each in found)) == (sentences, frames)
