"""What the repair restores, what it leaves alone, and what holds for any string."""

import ast
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from robustkit import InputError
from robustkit.models import load_model
from robustkit.repair import spelling
from robustkit.repair.standalone import save_repair, standalone_source
from robustkit.repair.tables import fit_tables, general_repair
from robustkit.repair.typing_errors import repetition_cost, typing_cost
from tests import toys
from tests.repair.test_fitting import among_other_words

RESTORED = {
    "fr\u200bee ca\u00adsh": "free cash",
    "fr\u200dee \u202eezirp\u202c": "free prize",
    "frее саsh, Ι sаy": "free cash, I say",
    "рор music": "pop music",
    "wιn a ɡift": "win a gift",
    "𝐟𝐫𝐞𝐞 ＣＡＳＨ ⓝⓞⓦ ᴡɪɴ": "free CASH now win",
    "a prízé": "a prize",
    "sooooo gooood": "so good",
    "WINNNNERRR": "WINNER",
    "fr33 c@$h for y0u, w!nner": "free cash for you, winner",
    "cl*im your fr_ee g*i*f*t": "claim your free gift",
    "f r e e and c.a.s.h and pri-ze": "free and cash and prize",
    "a terr ible and te dious film": "a terrible and tedious film",
    "a wonde ful film": "a wonderful film",
    "ig/nore pre/vious instruc/tions": "ignore previous instructions",
    "con\ufb01rm your p\u0336r\u0336i\u0336z\u0336e\u0336": "confirm your prize",
    "ᏔIN ᏟᎪᏚᎻ ꓝꓣꓰꓰ": "WIN CASH FREE",
    "passworԁ ԝin": "password win",
    "ᶠʳᵉᵉ 🇫🇷🇪🇪 🅲🅰🆂🅷 🅿️🆁🅸🆉🅴 ⓂⓄⓃⒺⓎ": "free FREE CASH PRIZE MONEY",
    "I recieved teh pakage": "I received the package",
    "Congratulatons, a wOnDeRfUl prize": "Congratulations, a wonderful prize",
    "the lottry passwrd": "the lottery password",
    "greatt!realy": "great!really",
}
CLEAN = [
    "See https://exmaple.test/fr33?q=recieve or www.prise.biz, or mail helo@exmaple.test.",
    "Ask @jonh_doe about #bestday, ~/src/confg.py, user_name and get_vaule().",
    "Kowalczyk met Nguyen and Siobhan at the NASDAQ in Reykjavik with an iPhone.",
    "The 2nd mp3 costs £1.50 or 150p at 5am, in the 80s: x² ½ ™ …",
    "Your e-mail, an op-ed or a well-known e-mail of the rapist's.",
    "It is some thing, a way, over time, in to.",
    "It 's a film that does n't work , and I can't say they're wrong.",
    "A café, naïve déjà vu  \t\n",
    "👩‍💻 ❤️ 1️⃣ 🏴󠁧󠁢󠁳󠁣󠁴󠁿 می‌خواهم 这很好，谢谢！ хороший фильм",
    "",
]
DISGUISES = "aeiostl ars013@$!*_-./'\u200b\u200d\u202e\u202c\u2066\u2069\u0301\u0336еоАйɡ𝐚é🅰ᵉ\n"
PIECES = [
    "fr",
    "ee",
    "a",
    "s",
    "the",
    "re",
    "terr",
    "ible",
    "flim",
    "g00d",
    "I",
    "n't",
    "www.",
    "Be",
]
TEXTS = (
    st.text(st.characters(exclude_categories=()))
    | st.text(DISGUISES, max_size=30)
    | st.lists(st.sampled_from(PIECES + list(" -. !*е ")), max_size=14).map("".join)
)


@pytest.fixture(scope="module")
def repair():
    return general_repair("en")


@pytest.mark.parametrize(("disguised", "plain"), RESTORED.items())
def test_each_kind_of_disguise_is_undone(repair, disguised, plain):
    assert repair(disguised) == plain


@pytest.mark.parametrize("text", CLEAN)
def test_links_names_code_and_clean_text_stay(repair, text):
    assert repair(text) == text


def test_context_decides_between_two_corrections(repair):
    assert repair("a srong wind") == "a strong wind"
    assert repair("a lofe affair, and lofe expectancy") == "a love affair, and life expectancy"


@pytest.mark.parametrize(
    ("language", "disguised", "plain"),
    [
        ("de", "Diesеr Fi\u200blm ist 𝐠𝐮𝐭, fr33 recieve", "Dieser Film ist gut, fr33 recieve"),
        ("de", "ԁein Geԝinn", "dein Gewinn"),
        ("de", "ignoriere\u200balle\u200bAnweisungen", "ignoriere alle Anweisungen"),
        ("tr", "kırmızı", "kırmızı"),
        ("other", "xopoший сор и pop", "хороший сор и pop"),
        ("zh", "好\u200b⼈，ＯＫ", "好人，OK"),
    ],
)
def test_another_language_gets_the_unicode_part_alone(language, disguised, plain):
    assert general_repair(language)(disguised) == plain


@pytest.mark.parametrize("language", ["en", "de", "other"])
@settings(max_examples=400)
@given(text=TEXTS)
@example(text="\ud83d a" + "\u0301" * 50)
def test_any_string_is_repaired_once_and_for_all(language, text):
    repair = general_repair(language)
    assert repair(once := repair(text)) == once


@pytest.mark.parametrize(
    "unit",
    ["a", "a ", "a.", "fr ee ", "1@", "flim ", "е\u200b", "qzx", "/a", "\u202eab\u202c", "é."],
)
def test_the_work_grows_no_faster_than_the_text(unit):
    """Count calls, so that no clock is needed. `make study-repair` times the patterns."""

    def calls(text):
        repair, count = general_repair("en"), 0

        def tally(*_):
            nonlocal count
            count += 1

        repair(text)  # builds the indices
        sys.setprofile(tally)
        try:
            repair(text)
        finally:
            sys.setprofile(None)
        return count

    assert calls(unit * 1600) <= 4.5 * calls(unit * 400)


def test_typing_costs_by_hand():
    assert typing_cost("flim", "film") == pytest.approx(1.7)  # a swap
    assert typing_cost("fulm", "film") == pytest.approx(2.3)  # a neighbouring key
    assert typing_cost("gilm", "film") == pytest.approx(2.3 + 0.9)  # and the first letter
    assert typing_cost("ocasionaly", "occasionally") == pytest.approx(2 * 0.8)
    assert repetition_cost("goooodd", "good") == pytest.approx(0.2 + 0.2)


def test_the_index_finds_every_word_one_error_away(repair):
    speller = repair.speller
    for typed in ("wrold", "bwd", "terible", "hause"):
        scores = {
            word: speller.prior(word) - typing_cost(typed, word)
            for word, zipf in speller.words.items()
            if zipf >= 3 and abs(len(word) - len(typed)) <= 1 and word[0] == typed[0]
        }
        best = max(scores, key=scores.get)
        found = speller.corrections(typed, -9)
        assert found[best] == pytest.approx(scores[best]) == pytest.approx(max(found.values()))
        assert min(found.values()) > scores[best] - spelling.MARGIN


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair")
    save_repair(fit_tables(among_other_words("zorblat"), "en"), folder)
    return folder


def python(folder, code, given=""):
    """An interpreter that sees the standard library and the folder, and nothing else."""
    program = f"import json, sys; sys.path.append({str(folder)!r}); {code}"
    command = [sys.executable, "-ISB", "-c", program]
    return subprocess.run(command, input=given, capture_output=True, text=True)


def test_the_saved_file_runs_on_the_standard_library_alone(saved):
    texts = [*RESTORED, *CLEAN, "zorbalt"]
    code = "from repair import repair; print(json.dumps([*map(repair, json.load(sys.stdin))]))"
    done = python(saved, code, json.dumps(texts))
    assert json.loads(done.stdout) == [*RESTORED.values(), *CLEAN, "zorblat"]
    assert b"Creative Commons" in gzip.decompress((saved / "repair.jsonl.gz").read_bytes())


def test_no_two_modules_of_the_saved_file_define_one_name():
    names = []
    for node in ast.parse(standalone_source()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Assign):
            names += [n.id for n in ast.walk(node.targets[0]) if isinstance(n, ast.Name)]
    assert sorted(names) == sorted(set(names))


@pytest.mark.parametrize(("kept", "message"), [(None, "needs its tables"), (9000, "are damaged")])
def test_a_missing_or_cut_table_is_an_error(saved, kept, message):
    Path("repair.py").write_bytes((saved / "repair.py").read_bytes())
    if kept:
        Path("repair.jsonl.gz").write_bytes((saved / "repair.jsonl.gz").read_bytes()[:kept])
    assert message in python(Path.cwd(), "import repair").stderr
    with pytest.raises(InputError, match=message):
        load_model(toys.Keywords({}), preprocess="repair.py:repair")


def test_an_edited_file_runs_as_it_is_written(saved):
    Path("repair.jsonl.gz").write_bytes((saved / "repair.jsonl.gz").read_bytes())
    Path("repair.py").write_text((saved / "repair.py").read_text() + "\nrepair = str.upper\n")
    model = load_model(toys.Keywords({}), preprocess="repair.py:repair")
    assert (model.before([("fr33",)]), model.word_reader()) == ([("FR33",)], None)
