"""Attacks on a model behind `--preprocess repair` or in `--windows`."""

from itertools import product
from random import Random

import numpy as np
import pytest
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st

import robustkit
from robustkit import InputError
from robustkit.attacks import WordSpace
from robustkit.attacks.engine.candidates import (
    CandidatePool,
    Merging,
    all_variants,
    candidates_of,
    merged,
    merged_in_context,
)
from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.threats import evasion, typo
from robustkit.models import load_model
from robustkit.repair.equivalence import keys_in_context
from robustkit.repair.tables import general_repair
from robustkit.repair.windows import token_reach, window_spans, windows, word_reach
from robustkit.text import Text, Variant
from tests import toys


@pytest.mark.parametrize(
    ("text", "threat"),
    [("a film maker", typo), ("in love, bad", typo), ("the key board", typo), ("win now", evasion)],
)
def test_merged_candidates_reach_every_repaired_text_that_all_candidates_do(text, threat):
    repair, text = general_repair("en"), Text((text,))
    (every,) = Scheduler(1).run([candidates_of(text, threat().space, threat().constraints)])
    reader = load_model(toys.Keywords({}), preprocess="repair").word_reader()
    apart = merged(text, every, reader, every.keys(), ())
    kept = merged_in_context(text, apart, reader, ())

    def reached(candidates):
        choices = product(*([None, *edits] for edits in candidates.values()))
        return {repair(Variant(text, tuple(filter(None, each))).fields[0]) for each in choices}

    assert reached(kept) == reached(every)
    assert (
        sum(map(len, kept.values()))
        <= sum(map(len, apart.values()))
        < sum(map(len, every.values()))
    )


SPELLINGS = (
    "a very bad bwd bed my lofe love life affair film fim fiom maker ter rible e-mail or t he"
)
SPELLING = st.sampled_from(
    [*SPELLINGS.split(), "f r", "ee", ",", "\u200b", "", "go od", "bwd,", "und nicht", "и да"]
)


@settings(max_examples=300)
@given(st.lists(st.lists(SPELLING, min_size=1, max_size=3), min_size=1, max_size=4))
@example([["very"], ["bad", "bwd"], ["film", "fim"]])
def test_spellings_with_equal_keys_are_repaired_alike_among_any_neighbours(spellings):
    repair = general_repair("en")
    keys = keys_in_context(repair, spellings, [" "] * (len(spellings) - 1))
    repaired = {}
    for choice in product(*(zip(*each, strict=True) for each in zip(spellings, keys, strict=True))):
        words, key = zip(*choice, strict=True)
        text = " ".join(words)
        outcome = repair(text) if repair.is_by_piece(text) else None
        assert repaired.setdefault(key, outcome) == outcome


def test_context_merges_a_typo_that_its_neighbours_settle():
    repair = general_repair("en")
    assert repair.read("lofe") != repair.read("life")
    (life, typo), _ = keys_in_context(repair, [["life", "lofe"], ["expectancy"]], [" "])
    assert life == typo
    (life, typo), _ = keys_in_context(repair, [["life", "lofe"], ["expectancy", "affair"]], [" "])
    assert life != typo


@pytest.mark.parametrize(
    ("text", "outcome"),
    [("it is a wonderful", "proved"), ("das ist wirklich wonderful und nicht schlecht", "fooled")],
)
def test_typos_are_not_merged_in_a_passage_that_the_repair_leaves(attack, text, outcome):
    options = {"attack": "standard", "threat": "typo", "preprocess": "repair", "language": "en"}
    result = attack(toys.Keywords({"wonderful": 1}), text=text, max_edits=1, **options)
    assert toys.only(result).outcome == outcome


def test_no_proof_rests_on_merged_typos_if_an_edit_can_make_the_text_foreign():
    """With both edits the text is foreign, so the typo that was merged away reaches the model."""
    repair, text = general_repair("en"), Text(("wonderful here now",))
    edits = {0: "wonderfl", 1: "nicht", 2: "und"}
    assert repair.read(edits[0]) == repair.read("wonderful")
    assert repair("wonderfl nicht und") == "wonderfl nicht und"

    class Few(WordSpace):
        kind = "typo"

        def replacements(self, word, rng):
            return [edits[text.fields[0].split().index(word)]]

    reader = load_model(toys.Keywords({}), preprocess="repair").word_reader()
    for cap, is_proved in ((1, True), (3, False)):
        pool = CandidatePool(text, (), range(3), [99], 100, Merging(reader, ()))
        list(Scheduler(1).run([pool.add(Few(), Random(0))]))
        tried = {variant.key for variant in all_variants(text, pool.candidates, cap)}
        assert pool.are_all_in(tried, cap) == is_proved


def test_a_row_that_typos_flip_is_proved_behind_the_repair(attack):
    text = "an absolutely wonderful performance throughout, with marvellous photography and music"
    options = {"attack": "standard", "threat": "typo", "max_edits": 3, "text": text}
    model = toys.Keywords({"wonderful": 1})
    assert toys.only(attack(model, **options)).outcome == "fooled"
    assert toys.only(attack(model, preprocess="repair", **options)).outcome == "proved"


def test_in_another_language_the_summary_says_what_the_repair_does(attack):
    model = toys.Keywords({"gut": 1})
    options = {"attack": "standard", "threat": "unicode", "preprocess": "repair", "language": "de"}
    result = attack(model, text="der Film ist gut fr33", **options)
    assert toys.only(result).outcome == "proved"
    assert set(model.seen) == {"der Film ist gut fr33"}
    assert "Unicode only" in str(result)


@given(st.lists(st.text("ab", min_size=1, max_size=5)).map(" ".join), st.integers(2, 9))
def test_any_passage_of_half_a_window_is_whole_in_one(text, size):
    found = [each.split() for each in windows(text, word_reach(size))]
    words = text.split()
    assert max(map(len, found)) <= size
    for start in range(len(words)):
        passage = " ".join(words[start : start + size // 2])
        assert any(passage in " ".join(each) for each in found)
    assert window_spans(text, word_reach(size))[-1][1] == len(text)


def reads_a_start(texts):
    return [[0.1, 0.9] if "prize" in text.split()[:80] else [0.8, 0.2] for text in texts]


def test_windows_close_the_truncation_bypass_of_a_function(attack):
    rows = [("claim a prize", 1), ("see you soon", 0), ("a nice day", 0), ("the prize", 1)]
    options = {"attack": "transforms", "set": {"transforms.kinds": "overflow"}, "positive": "1"}
    assert attack(reads_a_start, rows, **options).summary.robust_recall.value == 0
    result = attack(reads_a_start, rows, windows=True, **options)
    assert result.summary.robust_recall.value == 1
    assert result.summary.by_kind["overflow"].count == 0
    assert "truncation" not in [flag.name for flag in result.summary.flags]
    assert robustkit.verify(result.folder, reads_a_start).passed


def test_a_checkpoints_windows_are_those_that_plain_transformers_scores():
    network, tokenizer = toys.tiny()
    tokenizer.model_max_length = 16
    model = load_model((network, tokenizer), positive=["positive"], windows=True)
    classify = transformers.pipeline(
        "text-classification", network, tokenizer=tokenizer, top_k=None, device=network.device
    )
    texts = [" ".join(toys.SENTENCES[:4]), " ".join(toys.SENTENCES[4:9]) + " ", "a film"]
    expected = []
    for text in texts:
        parts = windows(text, token_reach(tokenizer))
        assert all(len(tokenizer(part)["input_ids"]) <= 16 for part in parts)
        scores = [s for each in classify(parts) for s in each if s["label"] == "positive"]
        expected.append(max(each["score"] for each in scores))
    found = model.probabilities([(text,) for text in texts])[:, 1]
    np.testing.assert_allclose(found, expected, atol=1e-5)

    (spans, _), (window,) = (
        model.gradients([(texts[0],)], lambda x: x[:, 1])[0],
        model.before([(texts[0],)])[0],
    )
    first, *_, last = filter(None, spans)
    assert texts[0][first[1] : last[2]] == window.strip()


def test_windows_need_a_detector_of_single_texts(attack, checkpoint):
    with pytest.raises(InputError, match="--windows is for a detector"):
        attack(checkpoint, text="a film", windows=True)
    with pytest.raises(InputError, match="single texts"):
        attack(checkpoint, text=["a", "b"], windows=True, positive="positive")
