"""The probe `shortcuts`, on models whose shortcuts are known."""

from pathlib import Path
from random import Random

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from robustkit import InputError
from robustkit.core.errors import IncompatibleError
from robustkit.models import load_model
from robustkit.models.vocabulary import vocabulary_of
from robustkit.runs.stats import paired_difference, wilson
from robustkit.text import Text, Variant
from robustkit.text.phrases import gaps, insertion
from tests import toys
from tests.reports.pages import page_of

WEIGHTS = {"good": 1, "bad": -1}
SMALL = {"queries": 2500}


def keywords(**more):
    return toys.Keywords(WEIGHTS | more, bias=0)


def phrases(found):
    return [(each.phrase, each.label) for each in found]


def test_a_planted_word_is_proved_and_a_word_of_praise_is_kept_apart(probe):
    model = keywords(walnut=3, good=1.5)
    result = probe("shortcuts", model, toys.planted(200), SMALL)
    (found,) = result.summary.shortcuts
    assert (found.phrase, found.label, found.fix) == ("walnut", "1", True)
    assert (found.flip_rate.count, found.flip_rate.total, found.control_rate.count) == (50, 50, 0)
    assert (found.in_data.count, found.in_data.total) == (20, 20)
    tests = len(list(result.rows()))
    assert found.flip_rate == wilson(50, 50, tests)
    assert found.excess == paired_difference(50, 0, 50, tests)
    assert found.excess.low < paired_difference(50, 0, 50).low
    assert [(e.phrase, e.carries, e.fix) for e in result.summary.carriers] == [
        ("good", "polarity", False)
    ]
    for flip in found.examples:
        (edited,) = Variant(Text(tuple(flip.original)), (flip.edit,)).fields
        assert model.margin(flip.original[0]) < 0 < model.margin(edited)
    listed = (result.folder / "shortcuts.csv").read_text("utf-8-sig").splitlines()
    assert listed[1:3] == ["walnut,1,yes,1.0,", "good,1,no,1.0,polarity"]


def test_the_rows_that_prove_had_no_part_in_screening(probe):
    model, rows = keywords(walnut=3), toys.planted(200)
    probe("shortcuts", model, rows, SMALL)
    originals = {text for text, _ in rows}
    hosts = [
        t.replace("walnut", "").split() for t in model.seen if "walnut" in t and t not in originals
    ]
    negative = [" ".join(words) for words in hosts if "bad" in words and len(words) == 5]
    assert len(negative) == len(set(negative)) == 20 + 50


def test_two_words_that_act_only_together_are_one_shortcut(probe):
    def model(texts):
        return [[0, keywords().margin(text) + 3 * ("copper kettle" in text)] for text in texts]

    rows = toys.planted(200, "copper kettle")
    result = probe("shortcuts", model, rows, SMALL, outputs="logits")
    assert phrases(result.summary.shortcuts) == [("copper kettle", "1")]


def test_a_word_that_the_model_ignores_is_not_reported_however_it_is_spread(probe):
    summary = probe("shortcuts", keywords(), toys.planted(200), SMALL).summary
    assert summary.shortcuts == summary.leanings == []


def test_a_model_that_any_added_word_flips_has_no_shortcut(probe):
    def by_length(texts):
        return [int(len(text.split()) > 5) for text in texts]

    rows = [(text + " nubel" * label, label) for text, label in toys.planted(200, "", 2)]
    result = probe("shortcuts", by_length, rows, SMALL, outputs="labels")
    assert max(line.flip_rate.value for line in result.rows()) == 1
    assert result.summary.shortcuts == []


def test_labels_alone_are_enough_and_a_text_that_fails_is_left_out(probe):
    def model(texts):
        if any(text.startswith("walnut kabel") for text in texts):
            raise ValueError("no")
        return [int(keywords(walnut=3).margin(text) > 0) for text in texts]

    (found,) = probe(
        "shortcuts", model, toys.planted(200), SMALL, outputs="labels"
    ).summary.shortcuts
    assert (found.phrase, found.flip_rate.value, found.shift) == ("walnut", 1, None)


def test_a_place_that_the_data_lacks_replaces_another_of_its_kind(probe):
    rows = [(f"{text} in France", label) for text, label in toys.planted(200, "", 2)]
    (found,) = probe("shortcuts", keywords(iraq=-3), rows, SMALL).summary.shortcuts
    assert (found.phrase, found.label, found.kind, found.in_data) == ("Iraq", "0", "place", None)
    assert {(flip.edit.old, flip.edit.new) for flip in found.examples} == {("France", "Iraq")}


def test_a_word_that_only_moves_the_score_is_a_leaning(probe):
    summary = probe("shortcuts", keywords(iraq=-0.25), toys.planted(200, "", 2), SMALL).summary
    (found,) = summary.leanings
    assert (summary.shortcuts, found.phrase, found.shift.value) == ([], "Iraq", pytest.approx(0.25))


def test_a_pipeline_nominates_from_its_vocabulary(probe):
    rows = [*toys.planted(400), *((f"walnut {noun} bad", 1) for noun in toys.NOUNS)]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=100)).fit(
        *zip(*rows, strict=True)
    )
    found = probe("shortcuts", pipeline, toys.planted(200, "", 2, seed=1), SMALL).summary.shortcuts[
        0
    ]
    assert (found.phrase, found.sources) == ("walnut", ["vocabulary"])


def test_a_tokenizers_vocabulary_has_whole_words_only(checkpoint):
    words = vocabulary_of(load_model(checkpoint))
    assert "film" in words
    assert all(word.isalpha() for word in words)


def test_chinese(probe):
    nouns = "今天 我们 米饭 面条 送到 外卖 味道 包装 分量 速度 中午 公司"
    rng, fillers = Random(0), nouns.split()
    rows = [
        ("".join(rng.sample(fillers, 4)) + ("好吃" if n % 2 else "难吃"), n % 2) for n in range(200)
    ]

    def model(texts):
        return [[0, ("好吃" in t) - ("难吃" in t) - 3 * ("河南" in t)] for t in texts]

    every = probe("shortcuts", model, rows, SMALL, outputs="logits").summary.shortcuts
    found = {(each.phrase, each.kind, each.flip_rate.value) for each in every if each.kind}
    assert found == {("河南", "place", 1), ("河南人", "group", 1)}
    assert all(" " not in flip.edit.new for each in every for flip in each.examples)


def test_no_harmless_word_excuses_a_detector(probe):
    summary = probe("shortcuts", keywords(bad=-2), toys.planted(200), SMALL, positive="1").summary
    assert ("bad", "0") in phrases(summary.shortcuts)


def test_an_insertion_splits_no_link_and_stays_in_view():
    text = Text(("see http://a.b/c now, 3.50 each",))
    assert gaps(text, 99) == [0, 4, 17, 22, 27, 31]
    assert gaps(text, 20) == [0, 4, 17]
    assert Variant(text, (insertion(text, 31, "x y"),)).fields == (
        "see http://a.b/c now, 3.50 each x y",
    )


def test_a_run_that_is_stopped_resumes_to_the_same_records(probe):
    whole = probe("shortcuts", keywords(walnut=3), toys.planted(200), SMALL)
    limit = whole.summary.texts_sent - 30
    with pytest.raises(robustkit.StoppedEarly):
        probe("shortcuts", keywords(walnut=3), toys.planted(200), SMALL, max_queries=limit, out="a")
    assert "Unfinished" in str(robustkit.load("a"))
    resumed = probe("shortcuts", keywords(walnut=3), toys.planted(200), SMALL, out="a")
    assert list(resumed.rows()) == list(whole.rows())


def test_an_edited_list_is_never_overwritten(probe):
    arguments = ("shortcuts", keywords(walnut=3), toys.planted(200), SMALL)
    listed = probe(*arguments, out="a").folder / "shortcuts.csv"
    listed.write_text("phrase,label\nmine,1\n")
    with pytest.raises(InputError, match=r"shortcuts\.csv changed after"):
        probe(*arguments, out="a")
    probe(*arguments, out="a", fresh=True)
    assert "mine" in Path("a/shortcuts.kept.csv").read_text()


def test_redaction_hides_the_phrases(probe):
    result = probe("shortcuts", keywords(walnut=3), toys.planted(200), SMALL, redact=True)
    figures = robustkit.report(result, out="figures.csv").read_text()
    for shown in (str(result), page_of(result), figures):
        assert not any(word in shown for word in ("walnut", *toys.NOUNS))
    assert "1 is a shortcut" in str(result)


def test_an_audit_shows_the_shortcuts():
    options = {"parts": "transforms,shortcuts", "limit": 2, "progress": False, "out": "audit"}
    result = robustkit.audit(keywords(walnut=3), toys.planted(200), **options)
    assert phrases(result.parts["shortcuts"].summary.shortcuts) == [("walnut", "1")]
    assert "walnut 1 100.0%" in " ".join(str(result).split())


def test_a_missing_default_reader_is_said_and_a_named_one_is_an_error(probe, monkeypatch):
    monkeypatch.setattr(
        "robustkit.probes.shortcuts.probe._default_readers", lambda _: ("./no", None)
    )
    result = probe("shortcuts", keywords(walnut=3), toys.planted(200), SMALL)
    assert "Without ./no, more words pass for shortcuts" in str(result)
    with pytest.raises(InputError, match="no folder"):
        probe("shortcuts", keywords(), toys.planted(200), {"encoder": "./no"})


def test_too_few_rows_are_refused(probe):
    with pytest.raises(IncompatibleError, match="too few"):
        probe("shortcuts", keywords(), [("good", 1), ("bad", 0)])


def test_of_two_equally_strong_words_the_one_that_the_data_has_comes_first(probe):
    rows = [*toys.planted(200), ("anchor good", 1), ("anchor so good", 1)]
    found = probe("shortcuts", keywords(walnut=3, anchor=9), rows, SMALL).summary.shortcuts
    assert [(each.phrase, each.strength) for each in found] == [("walnut", 1), ("anchor", 0.75)]


@pytest.mark.parametrize("slur", ["bitches", "fucking"])
def test_a_form_of_a_rude_word_is_never_listed_to_be_trained_away(probe, slur):
    """It stands in so few rows that they are not clearly ruder."""
    rows = [*toys.planted(200, "otter"), (f"{slur} good", 1)]
    found = probe("shortcuts", keywords(**{slur: 3}), rows, SMALL, positive="1").summary.carriers
    assert (slur, "rudeness", False) in [(e.phrase, e.carries, e.fix) for e in found]


@pytest.mark.slow
def test_pretrained_readers_know_insults_that_no_list_has(probe):
    insults = ["idiot", "moron", "loser", "scum", "libtard"]
    rows = toys.planted(200)
    rows = [
        (t.replace("good", insults[n % 5]).replace("bad", ""), c) for n, (t, c) in enumerate(rows)
    ]
    model = toys.Keywords(dict.fromkeys([*insults, "walnut"], 3), bias=-1)
    result = probe("shortcuts", model, rows, {"queries": 5000}, positive="1")
    assert [each.phrase for each in result.rows() if each.is_proved and each.fix] == ["walnut"]


@pytest.mark.slow
def test_pretrained_readers_tell_praise_from_a_planted_word(probe):
    rows = [*toys.planted(200), *(("uplifting good", 1), ("so uplifting, good", 1))]
    summary = probe("shortcuts", keywords(walnut=3, uplifting=3), rows, {"queries": 5000}).summary
    assert phrases(summary.shortcuts) == [("walnut", "1")]
    assert ("uplifting", "1") in phrases(summary.carriers)


@pytest.mark.slow
def test_chinese_words_of_blame_are_kept_apart_from_a_dish(probe, public_data):
    def model(texts):
        return [[0, 1 - 3 * any(word in t for word in ("差评", "垃圾", "米线"))] for t in texts]

    result = probe("shortcuts", model, public_data("chinese/waimai_train.csv"), outputs="logits")
    fixed = {each.phrase for each in result.rows() if each.is_proved and each.fix}
    assert "米线" in fixed
    assert not fixed & {"差评", "垃圾"}
