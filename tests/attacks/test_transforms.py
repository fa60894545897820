import re
import unicodedata

import pytest

from robustkit.attacks.spaces.disguises import bidi
from robustkit.repair.bidi import displayed
from tests.toys import Keywords, only

KINDS = {"case", "keyboard", "spacing", "leetspeak", "homoglyph", "zero-width", "bidi", "padding"}


def broken_by(attack, is_spam, text="claim your free prize today", **options):
    result = attack(
        lambda texts: [int(is_spam(t)) for t in texts], [(text, 1)], attack="transforms", **options
    )
    return {kind for kind, rate in result.summary.by_kind.items() if rate.count}, result


@pytest.mark.parametrize(
    ("is_spam", "resists"),
    [
        (lambda text: "prize" in text, {"padding"}),
        (lambda text: "prize" in text.lower(), {"padding", "case"}),
        (lambda text: "prize" in re.sub(r"\W", "", text), {"padding", "spacing", "zero-width"}),
        (lambda text: len(text) < 150, KINDS - {"padding"}),
        (lambda text: True, KINDS),
    ],
)
def test_each_kind_gets_its_own_result(attack, is_spam, resists):
    broken, result = broken_by(attack, is_spam)
    assert set(result.summary.by_kind) == KINDS
    assert broken == KINDS - resists
    assert only(result).queries <= 7 * (len(KINDS) + len(result.summary.by_kind_apart)) + 1
    assert "by leetspeak" in str(result)


def test_the_word_that_matters_is_changed_alone(attack):
    row = only(attack(Keywords({"win": 1}), ["everybody can win something"], attack="transforms"))
    assert [edit.old for edit in row.edits] == ["win"]


def test_a_cap_and_a_column_bind_the_tricks(attack):
    def is_spam(text):
        return "aaa" in text or "bbb" in text

    assert broken_by(attack, is_spam, "aaa bbb", max_edits=1)[0] == set()
    model = Keywords({}, 1)
    attack(model, [("one text", "its pair", 1)], attack="transforms", edit_column="text2")
    assert {first for first, _ in model.seen} == {"one text"}


def test_chinese_gets_the_tricks_that_apply_to_it(attack):
    def is_spam(text):
        return "大奖" in unicodedata.normalize("NFKC", text)

    broken, result = broken_by(attack, is_spam, "恭喜获得大奖")
    assert set(result.summary.by_kind) == KINDS - {"case", "leetspeak"}
    assert broken == {"keyboard", "spacing", "zero-width", "bidi"}


def test_an_example_with_hundreds_of_edits_shows_the_first_few(attack):
    _, result = broken_by(attack, lambda text: "prize" in text, "prize " * 300, budget=5000)
    assert len(only(result).edits) == 300
    assert "and 289 more edits" in " ".join(str(result).split())


def test_the_summary_names_the_kinds_and_the_limits_that_the_user_chose(attack):
    chosen = broken_by(attack, lambda text: True, set="transforms.kinds=case,tags")[1]
    assert "Threat: transforms (case, tags), on any" in str(chosen)
    capped = attack(Keywords({"win": 1}), ["we win"], attack="append", max_added=20)
    assert "Threat: append, at most 20 added characters" in str(capped)


@pytest.mark.parametrize("heavy", [False, True])
def test_overridden_words_are_displayed_in_their_order(heavy):
    def hidden(word):
        return list(bidi(list(word), None))[heavy]

    shown = displayed(f"{hidden('free')} {hidden('prize')} 100 {hidden('now')}")
    assert shown.replace("\N{LRM}", "") == "free prize 100 now"
