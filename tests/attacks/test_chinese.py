from pathlib import Path

import pytest
import transformers

import robustkit
from robustkit import InputError
from robustkit.attacks.recipes import ATTACKS
from robustkit.lexicon import chinese
from robustkit.text import Text
from robustkit.text.languages import detect_language, language_code
from tests.toys import Keywords, only, save, tiny

REVIEWS = [
    "味道很好，送餐速度快！",
    "米饭不好吃,等了2个小时",
    "喜欢这家的pizza，价格便宜",
    "服务态度太差了",
]


def test_words_come_from_jieba_as_spans_of_the_original():
    text = Text(("我喜欢iPhone手机，葛\U000e0100城 2个",))
    words = ["我", "喜欢", "iPhone", "手机", "葛\U000e0100城", "2", "个"]
    assert [word.text for word in text.words] == words
    assert all(text.fields[0][word.start : word.end] == word.text for word in text.words)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("iPhone Pro 的屏幕很好看", "zh"),
        ("We ate at 全聚德 last night", "en"),
        ("この映画は最高傑作", "other"),
        ("Хороший фильм", "other"),
        ("42 👍", None),
    ],
)
def test_the_language_goes_by_script(text, language):
    assert detect_language([text]) == language


def test_a_language_is_taken_as_people_write_it():
    assert {language_code(name) for name in ("zh", "ZH-cn", "zh_Hans", "Chinese")} == {"zh"}
    with pytest.raises(InputError, match="such as en, zh"):
        language_code("klingon")


def test_candidates_by_sound_shape_and_sense():
    assert "航" in chinese.sound_alikes("银行")[1]  # háng here
    assert "形" in chinese.sound_alikes("行走")[0]  # and xíng here
    assert "已" in chinese.look_alikes("己")
    assert "美味" in chinese.synonyms("好吃")
    assert len(set(chinese.everyday_characters())) == 3755


@pytest.mark.parametrize(
    ("space", "kinds"),
    [("typo", {"sound", "shape", "typo"}), ("knowledge", {"synonym"}), ("context", {"context"})],
)
def test_semattack_edits_chinese_and_adds_no_space(attack, space, kinds):
    characters = chinese.everyday_characters()
    victim = tiny("distilbert", seed=3, characters=characters)
    bert = save(tiny(kind=transformers.AutoModel, characters=characters), "bert")
    parameters = {"semattack": {"spaces": space, "bert": bert, "edit_rate": 1}}
    result = attack(victim, REVIEWS, attack="semattack", set=parameters)
    edits = [edit for row in result.rows() for edit in row.attempts[0].edits]
    assert result.run.language == "zh"
    assert edits
    assert all(e.kind in kinds and " " not in e.new and e.old not in "不了的很" for e in edits)
    assert robustkit.verify(result, victim).passed


ANY_LANGUAGE = {"tricks", "transforms", "paraphrase"}


@pytest.mark.parametrize(
    "name", sorted({*ATTACKS} - {"standard", "semattack", "pwws", *ANY_LANGUAGE})
)
def test_an_english_attack_refuses_chinese(attack, name):
    with pytest.raises(InputError, match=f"{name} needs English .* work in Chinese"):
        attack(tiny(), REVIEWS, attack=name)


def test_the_users_vectors_carry_an_attack_into_any_language(attack):
    Path("zh.txt").write_text("喜欢 1 0\n喜爱 1 0.1\n", encoding="utf-8")

    def model(texts):
        return [float("喜欢" in text) for text in texts]

    row = only(attack(model, ["我喜欢它"], attack="genetic", vectors="zh.txt"))
    assert row.adversarial == ["我喜爱它"]


@pytest.mark.parametrize(
    ("data", "options", "blocking"),
    [
        (REVIEWS, {"language": "en"}, [True]),
        (["a good film"] * 20 + REVIEWS[:1], {}, [False]),
        (["a good film", "42"], {}, []),
    ],
)
def test_rows_in_another_language_are_flagged(attack, data, options, blocking):
    flags = attack(Keywords({"good": 1}), data, **options).summary.flags
    assert [flag.blocking for flag in flags if flag.name == "wrong_language"] == blocking
