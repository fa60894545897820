"""The shield's decision, on any string and any model."""

import ast
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robustkit.repair.tables import general_tables
from robustkit.shield import likeliest
from robustkit.shield.deciding import Calibration, WrongModel
from robustkit.shield.readings import Window
from robustkit.shield.standalone import save_shield
from robustkit.shield.suspicious import WatchList
from tests.shield.toys import HAM, SPAM, score, shield

PARTS = st.one_of(
    st.text(st.characters(exclude_categories=()), max_size=6),
    st.sampled_from(
        [
            *("claim", "prize", " ", "\n", "<b>", "<!--", "&#", "&#55296;", "%ff", "\\ud800", "=="),
            *("\u202e", "\u2066", "\U000e0061", "\ufe0f\ufe01", "\u200b" * 30, "İ", "ß", "ǆ", ".-"),
            *("AAAAAAAA", "0101010101010101", "9" * 30, "\u0301", "奖", "()", "rn", "\0", "^", "?"),
        ]
    ),
)
TEXTS = st.lists(PARTS, max_size=12).map("".join)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(TEXTS)
def test_no_string_raises_and_what_fires_raw_fires(text):
    (decision,) = shield(weights={"junk inside a word": 1.0}).check([text])
    assert decision.score >= score([text])[0]
    assert decision.fires == (decision.score >= 0.5)
    assert all(sign.isascii() and sign.isprintable() for sign in decision.signs)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXTS, TEXTS)
def test_a_proved_text_fires_between_any_two_others(before, after):
    guard = shield()
    assert guard.check([SPAM[0]])[0].is_proved
    assert guard.check([f"{before} {' '.join(HAM[:9])} {SPAM[0]} {after}"])[0].fires


def test_only_a_window_at_every_word_proves():
    assert not shield(layout=[Window(4, 2)]).check([SPAM[0]])[0].is_proved
    assert not shield().check(["claim prize"])[0].is_proved


@pytest.mark.parametrize(
    "unit", ["a", "p.r.i.z.e ", "<b ", "&#1", "41 ", ". ", "\u0301", "ab1", "x y "]
)
def test_the_work_grows_in_line_with_the_length(unit, monkeypatch):
    steps, advanced = Counter(), likeliest.WordSearch._advanced

    def counted(self, paths, *cell):
        steps[length] += len(paths)
        return advanced(self, paths, *cell)

    def model(texts):
        steps[length] += sum(map(len, texts))
        return score(texts)

    monkeypatch.setattr(likeliest.WordSearch, "_advanced", counted)
    for length in (3000, 12_000):
        shield(model).check([unit * (length // len(unit))])
    assert steps[12_000] < 5 * steps[3000]


def test_a_text_of_over_a_million_characters_fires_unread():
    (decision,) = shield(lambda texts: 1 / 0).check(["a" * 1_000_001])
    assert (decision.fires, decision.signs) == (True, ("too long: over 1,000,000 characters",))
    assert not shield().check([" ".join(HAM * 20)])[0].fires


def test_tampering_adds_its_weight_to_the_log_odds():
    text = "b.r.i.n.g the m.i.l.k"
    light, heavy = (shield(weights={"junk inside a word": w}).check([text])[0] for w in (1, 2))
    assert light.score == pytest.approx(1 / (1 + math.exp(3 - 2)))
    assert (light.fires, heavy.fires, heavy.reading) == (False, True, "suspicious")
    assert heavy.signs[0] == "junk inside a word: 'b.r.i.n.g' for 'bring'"


def test_code_does_not_fire_by_the_number_of_its_odd_words():
    code = "import xtablex, zerrorz, qinputq, xswapx, ztoolsz, qsizeq"
    weights = {"added letters": 0.5, "a misspelling": 0.5}
    (decision,) = shield(weights=weights).check([code])
    assert len(decision.signs) > 3
    assert decision.score == pytest.approx(1 / (1 + math.exp(3 - 3 * 0.5)))


def test_calls_are_batched_and_no_text_is_scored_twice():
    calls = []
    shield(lambda texts: calls.append(texts) or score(texts), batch_size=50).check(HAM + HAM)
    asked = [text for call in calls for text in call]
    assert len(asked) == len(set(asked))
    assert len(calls) == math.ceil(len(asked) / 50)


def test_threads_may_share_one():
    texts = ["/".join(text) for text in SPAM + HAM]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda text, guard=shield(): guard.check([text])[0], texts))  # noqa: B008
    assert together == shield().check(texts)


@pytest.mark.parametrize("answer", [[], [math.nan], [2.0], [[0.1, 0.9]], ["spam"], None])
def test_an_answer_that_is_no_probability_is_never_a_pass(answer):
    with pytest.raises(ValueError, match="one number from 0 to 1 for each text"):
        shield(lambda texts: answer).check(["hello"])


def test_the_models_error_is_raised_and_so_is_a_lone_string():
    with pytest.raises(ZeroDivisionError):
        shield(lambda texts: 1 / 0).check(["hello"])
    with pytest.raises(TypeError, match="list of strings"):
        shield().check("hello")


def test_it_knows_its_model_through_rounding():
    trials = dict(zip(SPAM + HAM, score(SPAM + HAM), strict=True))
    shield(lambda texts: [round(each, 3) for each in score(texts)], trials=trials)
    with pytest.raises(WrongModel, match="calibrated for another model"):
        shield(lambda texts: [each**2 for each in score(texts)], trials=trials)


def test_the_joined_modules_share_no_name(tmp_path):
    save_shield(general_tables("zh"), WatchList([]), Calibration(0.5, ["raw"]), tmp_path)
    names = Counter()
    for node in ast.parse((tmp_path / "shield.py").read_text("utf-8")).body:
        targets = getattr(node, "targets", [node.target] if type(node) is ast.AnnAssign else [])
        names.update(n.id for each in targets for n in ast.walk(each) if isinstance(n, ast.Name))
        names.update([node.name] if hasattr(node, "name") else [])
    assert [name for name, times in names.items() if times > 1] == []
