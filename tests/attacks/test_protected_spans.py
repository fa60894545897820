from pathlib import Path

import pytest

from robustkit.attacks.threats import THREATS
from robustkit.lexicon.protected import payload_spans
from tests.toys import Keywords, only

PAYLOADS = [
    "https://shop.example/free/prize?good=1",
    "www.prize.com/claim",
    "prize.co.uk",
    "http//prize.example/claim",
    "http://free. prize. tv/claim",
    "support@shop.example",
    "@prize_team",
    "+44 800 123 4567",
    "<a href='prize'>",
    "&prize;",
    "`claim prize`",
    "claim_prize",
    "{{ prize }}",
    "/home/prize/claim",
]
THREAT_NAMES = ["wordnet", "typo", "unicode", "evasion"]


def covered(string):
    inside = {at for start, end in payload_spans(string) for at in range(start, end)}
    return "".join(character for at, character in enumerate(string) if at in inside)


@pytest.mark.parametrize("payload", PAYLOADS)
def test_the_payload_is_found_and_the_prose_around_it_is_not(payload):
    assert covered(f"Please see {payload} for the prize.").strip() == payload


@pytest.mark.parametrize(
    "prose",
    ["A fine film.The cast is too.", "It is <so cool> and/or fun...really", "``good'' i.e. fine"],
)
def test_punctuation_in_prose_is_no_payload(prose):
    assert covered(prose) == ""


def test_a_link_ends_where_chinese_starts():
    assert covered("请点击http://prize.example/a1领取大奖") == "http://prize.example/a1"


@pytest.mark.parametrize(
    "options",
    [*({"attack": "standard", "threat": name} for name in THREAT_NAMES), {"attack": "transforms"}],
)
def test_no_text_that_the_model_sees_has_a_broken_payload(attack, options):
    model, text = Keywords({}, 1), f"claim prize {' and '.join(PAYLOADS)} code 4th X99 today"
    attack(model, [(text, 1)], budget=300, **options)
    edited = [seen for seen in model.seen if seen != text and "code" in seen]
    assert len(edited) > 10
    assert [p for p in [*PAYLOADS, "4th", "X99"] for seen in edited if p not in seen] == []


def test_every_built_in_threat_keeps_the_payload():
    for name in THREATS.built_in:
        assert "KeepPayload" in repr(THREATS[name]().constraints), name


@pytest.mark.parametrize(
    "options",
    [
        *({"attack": "standard", "threat": name} for name in THREAT_NAMES),
        *({"attack": name} for name in ("transforms", "append")),
        {"attack": "trigger", "set": {"trigger.phrase": "hello"}},
    ],
)
def test_a_wholly_protected_row_has_no_candidates(attack, options):
    rows = [("https://prize.example/good 08001234567", 1), ("ACME good", 1)]
    result = attack(Keywords({"good": 1, "hello": -9}), rows, protect="ACME good", **options)
    assert [row.outcome for row in result.rows()] == ["no_candidates"] * 2


@pytest.mark.parametrize("name", ["standard", "pwws", "deepwordbug", "charmer", "transforms"])
def test_protect_binds_every_attack(attack, name):
    model = Keywords({"good": 1, "film": 1}, bias=-1.5)
    threat = {"threat": "typo"} if name == "standard" else {}
    row = only(attack(model, [("good film", 1)], attack=name, protect=["go+d", "a,b"], **threat))
    assert row.outcome == "fooled"
    assert [edit.old for edit in row.edits] == ["film"]


def test_protect_and_max_added_are_part_of_the_edit_set(attack):
    def edit_set(**options):
        result = attack(Keywords({}, 1), ["good"], attack="standard", threat="typo", **options)
        return result.run.fingerprints.edit_set

    assert len({edit_set(), edit_set(protect="x"), edit_set(max_added=3)}) == 3
    assert edit_set(protect=["x", "y"]) == edit_set(protect=["y", "x"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--protect", "(prize"], "(prize"),
        (["--attack=transforms", "--set=transforms.kinds=case,morse"], "morse"),
        (["--max-added=-1"], "--max-added"),
    ],
)
def test_bad_limits_exit_2_and_name_the_cause(cli, victim_file, arguments, cause):
    result = cli("attack", victim_file, "--text=a good film", *arguments, "--out=run", exits=2)
    assert cause in result.output
    assert not Path("run").exists()
