import csv
import re
from pathlib import Path

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

import robustkit
from robustkit import InputError
from robustkit.attacks import Recipe, Threat
from robustkit.attacks.judge import passages
from robustkit.attacks.searches.greedy import Greedy
from robustkit.attacks.searches.steps import ByUnknown
from robustkit.attacks.spaces.base import Union
from robustkit.attacks.spaces.synonyms import SynonymTable
from robustkit.attacks.spaces.typos import RandomTypos
from tests.toys import SENTENCES, Keywords, only, save, stand_in_judge, tiny

NLI_CLASSES = dict(enumerate(["Neutral", "ENTAILMENT", "contradiction"]))


@pytest.fixture
def asked(monkeypatch):
    """Stands in a judge that doubts the word `awful`, and lists what it is asked."""
    return stand_in_judge(monkeypatch)


def run(attack, table, name="standard", text="good film", **options):
    model = Keywords({"good": 1, "film": 1, "awful": -1}, bias=-1.5)
    threat = Threat("table", SynonymTable(table))
    return attack(model, [(text, 1)], attack=name, threat=threat, **{"no_judge": False} | options)


def test_a_doubted_flip_is_suspect_and_both_rates_are_given(attack, asked):
    result = run(attack, {"good": ["awful"]})
    row, summary = only(result), result.summary
    assert (row.outcome, row.adversarial, row.judge_score) == ("suspect", ["awful film"], 0.01)
    assert (summary.robust_accuracy.value, summary.judged_robust_accuracy.value) == (0, 1)
    assert (summary.success_rate.value, summary.judged_success_rate.value) == (1, 0)
    assert "doubts" in str(result)


def test_standard_keeps_looking_past_a_doubted_flip_and_a_recipe_does_not(attack, asked):
    table = {"good": ["awful"], "film": ["movie"]}
    row = only(run(attack, table))
    assert (row.outcome, row.adversarial, row.attempts[0].doubted) == ("fooled", ["good movie"], 1)
    assert only(run(attack, table, "deepwordbug")).outcome == "suspect"
    assert only(run(attack, table, "deepwordbug,standard")).attack == "standard"


def test_the_judge_reads_flips_alone_and_no_extension_of_a_doubted_one(attack, asked):
    table = {"good": ["awful"], "plot": ["story", "tale"]}
    assert only(run(attack, table, text="good film plot", max_edits=2)).outcome == "suspect"
    assert asked == [("good film plot", "awful film plot")]


def test_a_swap_that_is_doubted_alone_rules_out_every_text_that_has_it(attack, asked):
    model = Keywords({"good": 1, "warm": 1, "film": 1}, bias=-1.5)  # any two swaps flip it
    table = {"good": ["awful"], "warm": ["mild", "tepid"], "film": ["movie"]}
    threat = Threat("table", SynonymTable(table))
    text = "good warm film"
    row = only(
        attack(model, [(text, 1)], attack="standard", threat=threat, max_edits=2, no_judge=False)
    )
    assert (row.outcome, row.attempts[0].doubted) == ("fooled", 1)
    assert {edit.old for edit in row.edits} == {"warm", "film"}


def test_typos_are_valid_by_rule(attack, asked):
    model = Keywords({"good": 1, "film": 1})
    result = attack(model, ["good"], attack="standard", threat="typo", no_judge=False)
    assert (only(result).outcome, result.run.judge, asked) == ("fooled", None, [])

    space = Union([RandomTypos(), SynonymTable({"good": ["fine"]})])
    model = Keywords({"good": 1, "film": 1, "fine": -0.1})
    mixed = attack(
        model, ["good film"], attack=Recipe("mix", space, Greedy(ByUnknown())), no_judge=False
    )
    assert {edit.kind for edit in only(mixed).edits} == {"typo", "synonym"}
    assert asked == [("good film", "fine film")]


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (["good"], "the judge accepts every flipped row."),
        (["film"], "the judge checked none"),
        (
            ["good", "film"],
            "accepts 1 flip with new words, and did not check 1 flip by other edits.",
        ),
        (["a warm", "film"], "is kept on 1 suspect row, and did not check 1 flip by other edits."),
    ],
)
def test_the_summary_credits_the_judge_with_only_the_flips_that_it_read(attack, asked, texts, said):
    space = Union([RandomTypos(), SynonymTable({"good": ["poor"], "warm": ["awful"]})])
    model = Keywords({"good": 1, "warm": 1, "film": 1, "a": 1, "poor": -1, "awful": -2})
    result = attack(model, texts, attack=Recipe("mix", space, Greedy(ByUnknown())), no_judge=False)
    assert said in " ".join(str(result).split())


def test_the_judge_can_be_switched_off_or_moved(attack, asked):
    off = run(attack, {"good": ["awful"]}, no_judge=True)
    assert (only(off).outcome, only(off).judge_score, asked) == ("fooled", None, [])
    assert "nothing checked" in re.sub(r"\s+", " ", str(off))
    assert only(run(attack, {"good": ["awful"]}, set="judge.threshold=0.005")).outcome == "fooled"


def test_the_score_is_the_worse_direction_by_the_models_own_labels():
    network, tokenizer = tiny(id2label=NLI_CLASSES)
    folder = save((network, tokenizer), "nli")
    classify = transformers.pipeline("text-classification", folder, top_k=None)

    def one_way(first, second):
        scores = {e["label"]: e["score"] for e in classify({"text": first, "text_pair": second})}
        return scores["ENTAILMENT"] + scores["Neutral"] / 2

    pairs = [(a[:40], b[:40]) for a, b in zip(SENTENCES[:4], SENTENCES[4:], strict=False)]
    found = robustkit.judge(pairs, set={"judge.model": folder, "judge.senses": False})
    expected = [min(one_way(a, b), one_way(b, a)) for a, b in pairs]
    np.testing.assert_allclose([row.score for row in found.rows], expected, atol=1e-3)


def test_a_model_that_is_not_for_nli_is_refused(attack, checkpoint):
    with pytest.raises(InputError, match=r"cannot be the judge.* add --no-judge"):
        run(attack, {}, set={"judge.model": checkpoint})


def test_a_long_text_is_judged_by_its_changed_sentences():
    filler = "It goes on for a while. " * 20
    found = passages(
        f"{filler}Good stuff! {filler}The end", f"{filler}Bad stuff! {filler}The close"
    )
    assert list(found) == [("Good stuff!", "Bad stuff!"), ("The end", "The close")]


@given(st.sets(st.integers(0, 399), min_size=1, max_size=30))
def test_no_change_hides_past_the_judges_length_limit(changed):
    original = " ".join(f"w{n}" for n in range(400))
    edited = " ".join("§" if n in changed else f"w{n}" for n in range(400))
    found = list(passages(original, edited))
    assert sum(new.count("§") for _, new in found) == len(changed)
    assert max(len(text) for pair in found for text in pair) <= 330


def test_the_command_adds_two_columns_and_keeps_the_rest(cli, asked):
    Path("p.csv").write_text("id;Original;EDITED;score\n1;=good;=awful;x\n2;same;same;\n3;a;;\n")
    printed = cli("judge", "p.csv", "--out", "new/out.csv").stdout
    with Path("new/out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["id", "Original", "EDITED", "input_score", "score", "valid"],
            ["1", "'=good", "'=awful", "x", "0.0100", "false"],
            ["2", "same", "same", "", "1.0000", "true"],
            ["3", "a", "", "", "", ""],
        ]
    assert "1 of 2 pairs" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out p.csv", "the file of pairs itself"),
        ("--out o.json", "must end in .csv"),
        ("--out p.csv/o.csv", "Cannot write"),
        ("--out o.csv --text-column x,y", "no column 'x'"),
    ],
)
def test_the_command_refuses_before_any_work(cli, asked, arguments, message):
    Path("p.csv").write_text("original,edited\na,b\n")
    assert message in cli("judge", "p.csv", *arguments.split(), exits=2).stderr
    assert (asked, Path("p.csv").read_text()) == ([], "original,edited\na,b\n")


@pytest.mark.checkpoint
def test_the_real_judge_tells_a_synonym_from_an_antonym_and_a_lost_negation():
    original = "I would never call this film unwatchable."
    edits = [("film", "movie"), ("unwatchable", "enjoyable"), ("never ", "")]
    found = robustkit.judge([(original, original.replace(*edit)) for edit in edits])
    assert [row.valid for row in found.rows] == [True, False, False]


@pytest.mark.slow
@pytest.mark.checkpoint
def test_the_real_judge_reads_chinese():
    found = robustkit.judge(
        [("这家的菜很好吃", "这家的菜很可口"), ("这家的菜很好吃", "这家的菜很难吃")]
    )
    assert [row.valid for row in found.rows] == [True, False]


def test_an_export_holds_doubted_flips_only_if_asked(attack, asked, cli):
    model = Keywords({"good": 1, "fine": 1})
    threat = Threat("table", SynonymTable({"good": ["awful"], "fine": ["okay"]}))
    result = attack(model, [("good", 1), ("fine", 1)], threat=threat, no_judge=False)
    assert "Left out 1 flip" in cli("export", result.folder, "--out=a.jsonl").stdout
    assert "awful" not in Path("a.jsonl").read_text()
    assert robustkit.export(result, "a.jsonl", include_suspect=True) == 2


@pytest.mark.checkpoint
def test_the_real_judge_doubts_a_wrong_sense_and_a_shift_of_polarity():
    cases = {
        ("My transfer has still not appeared.", "transfer", "transportation"): False,
        ("It looks expensive and feels cheap.", "cheap", "affordable"): False,
        ("It looks expensive and feels cheap.", "cheap", "inexpensive"): False,
        ("A warm, funny film.", "funny", "laughable"): False,
        ("We found a cheap flight to Rome.", "cheap", "inexpensive"): True,
        ("A warm, funny film.", "funny", "amusing"): True,
        ("How do I fix my broken card?", "fix", "repair"): True,
        ("A warm, funny film.", "funny", "fuuuunny"): True,
        ("A warm, funny film.", "film.", "film. Sent on Tuesday."): True,
        ("As vulgar as it is banal.", "As vulgar as it is", "It is both vulgar and"): True,
        ("The story needs more meat, and a new lead.", ", and a new lead", ""): False,
    }
    found = robustkit.judge([(text, text.replace(old, new)) for text, old, new in cases])
    assert dict(zip(cases, (row.valid for row in found.rows), strict=True)) == cases


@pytest.mark.checkpoint
def test_the_command_scores_a_runs_flips_as_the_run_did(attack):
    space = Union([RandomTypos(), SynonymTable({"funny": ["amusing"], "cheap": ["affordable"]})])
    weights = {"funny": 1, "cheap": 1, "picture": 1, "amusing": -0.1, "affordable": -0.1}
    model = Keywords(weights, bias=0.05)  # a flip takes the synonym, and a typo in `picture`
    texts = ["A funny picture.", "The picture feels cheap."]
    result = attack(model, texts, attack=Recipe("mix", space, Greedy(ByUnknown())), no_judge=False)
    rows = list(result.rows())
    assert all({edit.kind for edit in row.edits} == {"typo", "synonym"} for row in rows)
    found = robustkit.judge([(row.original[0], row.adversarial[0]) for row in rows]).rows
    assert [row.outcome for row in rows] == ["fooled", "suspect"]
    assert [each.valid for each in found] == [True, False]
    assert [each.score for each in found] == pytest.approx([r.judge_score for r in rows], abs=1e-3)


def test_the_command_reads_what_export_writes(attack, asked, cli):
    cli("export", run(attack, {"good": ["okay"]}).folder, "--out=flips.jsonl")
    assert "1 of 1 pair" in cli("judge", "flips.jsonl", "--out=judged.csv").stdout
    assert [row.edited for row in robustkit.judge("flips.jsonl").rows] == ["okay film"]
