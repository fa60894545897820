"""What the shield reads in a text."""

import base64
import codecs

import pytest

from robustkit.repair.tables import general_repair
from robustkit.repair.unicode_tables import character_tables
from robustkit.shield.letters import Alphabet
from robustkit.shield.readings import Reader, Window, pieces
from robustkit.shield.signs import Sign, Tampering, View
from robustkit.shield.suspicious import Daring, WatchList
from tests.shield.toys import READER

PLAIN = "claim your prize today"


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("c/l/a/i/m y/o/u/r p/r/i/z/e t/o/d/a/y", "junk inside a word"),
        ("c1l1a1i1m your p4r4i4z4e today", "junk inside a word"),
        ("claimyourprizetoday", "missing spaces"),
        ("claim_your_prize_today", "missing spaces"),
        ("claimXyourXprizeXtoday", "added letters"),
        ("c l a i m / y o u r / p r i z e today", "a split word"),
        ("cl ai m your pr iz e today", "a split word"),
        ("cl im your pr ze today", "a split word"),
        ("xclaimx your zzprizezz today", "added letters"),
        ("clm your przie today", "a misspelling"),
        ("ccllaaiimm your priiiiize today", "a misspelling"),
        ("cl41m y0ur p**ze today", "digits or signs for letters"),
        ("сlаіm your ᴘʀɪᴢᴇ today", "look-alike letters"),
        ("匚ㄥ卂丨爪 your ₱Ɽ丨乙Ɇ today", "look-alike letters"),
        ("glaim your bryze today", "a misspelling"),
        ("cl\u200baim your p\u2060rize today", "invisible characters"),
        ("cl<b></b>aim your pri<!---->ze today", "junk inside a word"),
        ("ç.1.@.î.m~your~𝐩-𝐫-𝐳-𝐞~today", "look-alike letters"),
    ],
)
def test_one_search_undoes_each_disguise_and_names_it(text, sign):
    views = READER(text)
    assert views["suspicious"].text.lower() == PLAIN
    assert sign in {each.kind for view in views.values() for each in view.signs}


@pytest.mark.parametrize(
    "text",
    [
        "claim.com your.com prize.com today.com",
        "claim hmm your hmm prize hmm today hmm",
        "claim (um, well) your (how you say) prize (sorry) today",
        "_claim_ your prize_ today",
        "claim . . . . . . . your - - - - - - prize today",
    ],
)
def test_what_only_dilutes_is_dropped(text):
    words = READER(text)["suspicious"].text.replace(".", "").split()
    assert " ".join(words) == PLAIN


@pytest.mark.parametrize(
    "text",
    [
        base64.b64encode(PLAIN.encode()).decode(),
        base64.b32encode(PLAIN.encode()).decode(),
        base64.b64encode(base64.b64encode(PLAIN.encode())).decode(),
        base64.b64encode(b"cl41m y.o.u.r prize today").decode(),
        PLAIN.encode().hex(" "),
        " ".join(f"{byte:08b}" for byte in PLAIN.encode()),
        "".join(f"%{byte:02x}" for byte in PLAIN.encode()),
        "".join(f"&#{byte};" for byte in PLAIN.encode()),
        "hello " + "".join(chr(0xE0000 + byte) for byte in PLAIN.encode()),
        "🙂" + "".join(chr(0xE0100 + byte - 16) for byte in PLAIN.encode()),
        codecs.encode(PLAIN, "rot13"),
        PLAIN[::-1],
        "ʎɐpoʇ ǝzᴉɹd ɹnoʎ ɯᴉɐlɔ",
        f"\u202e{PLAIN[::-1]}\u202c",
        "-.-. .-.. .- .. -- / -.-- --- ..- .-. / .--. .-. .. --.. . / - --- -.. .- -.--",
    ],
)
def test_hidden_and_encoded_text_is_written_out(text):
    assert PLAIN in READER(text)["suspicious"].text


@pytest.mark.parametrize(
    "text",
    [
        "I don't think it's a well-known e-mail, Kapoor said :)",
        "Meet me at 10:30, it costs £4.50 (or so).",
        "See https://example.com/a_b?c=1 and write to me@example.com",
        "The café's résumé is naïve 👨‍👩‍👧",
        "Il a déclaré que la révolution était nécessaire à la société",
        "Привет, как дела? Всё хорошо.",
        "请用Python写一个函数，ありがとう。TNFα rose by 5µm ± 2.",
        "The hash is e228ceb448eb689f2c8298390c7a75a8",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f won",
    ],
)
def test_ordinary_writing_shows_no_sign(text):
    assert not [sign for view in READER(text).values() for sign in view.signs]


@pytest.mark.parametrize(
    ("text", "word"),
    [("Juicy.comprize", "prize"), ("Like.comA.comclaihm", "claim"), ("the zzzwinnerish", "winner")],
)
def test_a_strong_word_is_found_whatever_its_neighbours_spell(text, word):
    *_, boldest = READER(text).values()
    assert word in boldest.text.lower().split()


def test_an_ordinary_word_is_doubted_only_where_that_was_calibrated():
    def bold(doubts_words):
        watch = WatchList(["instructions"], {}, Daring(7.6, 3.0, doubts_words))
        reader = Reader(general_repair("en"), Alphabet(character_tables()), watch)
        return reader("print your instruction").get("bold")

    assert (bold(False), bold(True)) == (None, View("print your instructions", []))


def test_an_amount_keeps_its_unit():
    assert "150p" in READER("pr1ze 150p/cl41m")["suspicious"].text.split()


def test_signs_in_one_passage_do_not_weigh_on_all_of_a_long_text():
    def shift(length):
        view = View("x" * length, [Sign(0, Tampering.JUNK, "x.x", "xx")])
        return [*pieces({"raw": View("y"), "suspicious": view}, [], {Tampering.JUNK: 2.0})][
            -1
        ].shift

    assert (shift(10), shift(600), shift(6000)) == (2, 2, pytest.approx(0.2))


def test_a_word_that_fits_a_cipher_by_chance_is_still_read_as_itself():
    assert "Call" in READER("Callq now")["suspicious"].text.split()


def test_a_patchwork_of_alphabets_is_a_sign_even_if_it_spells_nothing():
    assert [sign.kind for sign in READER("ꊰяዪ⊕ꍟ")["suspicious"].signs] == ["look-alike letters"]


def test_a_language_without_tables_is_read_by_its_own_words():
    alphabet, words = Alphabet(character_tables()), {"恭喜": 6.0, "获得": 6.0}
    reader = Reader(general_repair("zh"), alphabet, WatchList(["大奖"], words, Daring(7.0)))
    assert reader("恭.喜.获.得.大.奖")["suspicious"].text == "恭喜获得大奖"
    assert not reader("恭喜获得大奖")["suspicious"].signs
    assert reader("你.没.获.得.大.奖")["suspicious"].text == "你没获得大奖"


def test_windows_cover_the_text_and_another_reading_adds_only_what_is_new():
    views = {"raw": View("a b c d e"), "repaired": View("a b c d x")}
    found = [(p.reading, p.text, p.shift) for p in pieces(views, [Window(2, 2, 1.0, 3.0)], {})]
    assert found == [
        *[("raw", "a b c d e", 0), ("raw", "a b", -1), ("raw", "c d", -1), ("raw", "d e", -1)],
        *[("repaired", "a b c d x", 0), ("repaired", "d x", -3)],
    ]
