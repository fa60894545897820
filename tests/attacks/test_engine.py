"""Searches, limits and the referee, on models whose answers are known."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from robustkit import InputError
from robustkit.attacks import Cap, Constraint, Search
from robustkit.attacks.goals import Predict, untargeted
from robustkit.attacks.searches.greedy import Greedy
from robustkit.attacks.searches.steps import ByUnknown, ByWeightedSaliency
from robustkit.models import Ability, Model, load_model
from robustkit.models.base import Scorer
from robustkit.text import Edit
from tests.toys import SENTENCES, Keywords, Suffix, only, recipe, repeats, tiny


@dataclass
class AllAtOnce(Search):
    words: int

    def run(self, referee):
        edits = [edits[0] for edits in referee.candidates.values()][: self.words]
        yield from referee.score([referee.start.variant.edit(*edits)])


def test_goals():
    logits = np.log([[0.7, 0.2, 0.1], [0.3, 0.5, 0.2]])
    np.testing.assert_allclose(untargeted(0, 3).objective(logits), np.log([3 / 7, 7 / 3]))
    np.testing.assert_allclose(Predict(np.arange(3) == 2).objective(logits), np.log([1 / 9, 2 / 8]))
    assert untargeted(0, 3).reached(logits).tolist() == [False, True]
    assert Predict(np.arange(3) == 2).reached(logits).tolist() == [False, False]
    assert Predict(np.arange(3) == 2).reached(logits, slack=1.0).tolist() == [False, True]


def test_one_known_swap_is_found_and_recorded(attack):
    row = only(
        attack(Keywords({"good": 2}), [("A  good film!", 1)], attack=recipe({"good": ["ok"]}))
    )
    assert (row.outcome, row.adversarial) == ("fooled", ["A  ok film!"])
    assert row.edits == [Edit(0, 3, 7, "good", "ok", "custom")]
    assert (row.prediction_before, row.prediction_after) == ("1", "0")
    assert row.scores_before[1] == pytest.approx(1 / (1 + math.exp(-1.5)), abs=1e-6)
    assert row.queries == row.attempts[0].queries == 3  # the original, a probe and the swap


def test_greedy_takes_the_heaviest_words_and_their_best_swaps(attack):
    model = Keywords({"aa": 1, "bb": 3, "cc": 2, "mild": 1}, bias=-1.5)
    swaps = {word: ["mild", "zz"] for word in ("aa", "bb", "cc")}
    assert only(attack(model, [("aa bb cc", 1)], attack=recipe(swaps))).adversarial == ["aa zz zz"]


def test_weighted_saliency_follows_the_papers_product(attack):
    weights = {"aa": 3, "bb": 1, "cc": 2, "a2": 2.9, "b2": -1, "c2": 0.5}
    model, text = Keywords(weights, bias=-3), "aa bb cc"
    swaps = {"aa": ["a2"], "bb": ["b2"], "cc": ["c2"]}

    def wrong(string):
        return 1 / (1 + math.exp(model.margin(string)))

    product = {
        word: math.exp(wrong(text.replace(word, "UNK"))) * wrong(text.replace(word, swap))
        for word, (swap,) in swaps.items()
    }
    assert sorted(product, key=product.get) == ["aa", "cc", "bb"]
    row = only(attack(model, [(text, 1)], attack=recipe(swaps, Greedy(ByWeightedSaliency()))))
    assert row.adversarial == ["aa b2 c2"]


def test_a_second_pass_revisits_a_word(attack):
    def model(texts):
        margins = {"aa bb": 3, "a1 bb": 2, "a2 bb": 2.5, "a1 b1": 1, "a2 b1": -1}
        return [[2, 2 + margins.get(text, 3)] for text in texts]

    swaps = {"aa": ["a1", "a2"], "bb": ["b1"]}
    found = [
        attack(model, ["aa bb"], attack=recipe(swaps, Greedy(ByUnknown(), (None,) * n)))
        for n in (1, 2)
    ]
    assert [only(result).outcome for result in found] == ["survived", "fooled"]
    assert [edit.new for edit in only(found[0]).attempts[0].edits] == ["a1", "b1"]


def test_a_shortlist_tries_only_the_swaps_that_do_best_alone(attack):
    model = Keywords({"aa": 2, "bb": 1, "b1": 0.5, "b3": 0.2}, bias=1)
    toy = recipe({"aa": ["a1"], "bb": ["b1", "b2", "b3"]}, Greedy(ByWeightedSaliency(), (2,)))
    attack(model, ["aa bb"], attack=toy)
    assert {text for text in model.seen if text.startswith("a1")} == {"a1 bb", "a1 b2", "a1 b3"}


def test_pwws_tries_bare_lemmas_only_when_inflected_synonyms_fail(attack):
    either, lemma = Keywords({"loved": 1}), Keywords({"enjoy": -2}, bias=1)
    (swap,) = only(attack(either, [("I LOVED it", 1)])).edits
    assert (swap.new, swap.kind) == ("ENJOYED", "synonym")
    (swap,) = only(attack(lemma, [("I LOVED it", 1)])).edits
    assert (swap.new, swap.kind) == ("ENJOY", "lemma")


@pytest.mark.parametrize("name", ["pwws", "deepwordbug"])
def test_negations_and_short_words_stay(attack, name):
    model = Keywords({"never": 1, "i": 1, "a": 1}, bias=-2.5)
    assert only(attack(model, [("I never saw A film", 1)], attack=name)).outcome == "survived"


@pytest.mark.parametrize("budget", [1, 5, 100])
def test_the_budget_is_kept_and_every_query_is_counted(attack, budget):
    model = Keywords({}, bias=1)
    text = " ".join(f"w{n}" for n in range(60))
    row = only(attack(model, [(text, 1)], attack=recipe(Suffix()), budget=budget))
    assert row.outcome == "out_of_budget"
    assert row.queries == len(set(model.seen)) == budget
    assert repeats(model) == {text}


def test_a_budget_that_just_suffices_is_not_called_spent(attack):
    outcomes = [
        only(attack(Keywords({}, 1), ["aa"], attack=recipe(Suffix()), budget=budget)).outcome
        for budget in (3, 4)
    ]
    assert outcomes == ["out_of_budget", "survived"]


def test_a_flip_in_the_batch_that_the_budget_cuts_counts(attack):
    row = only(attack(Keywords({"aa": 1}), ["aa"], attack=recipe(Suffix()), budget=3))
    assert (row.outcome, row.adversarial, row.queries) == ("fooled", ["aax"], 3)


@pytest.mark.parametrize(
    ("cap", "words", "limit"),
    [(Cap(0.2), 14, 2), (Cap(0.2), 3, 1), (Cap(0.29), 100, 29), (Cap(0.5, 3), 14, 3)],
)
def test_caps_round_down_to_at_least_one(cap, words, limit):
    assert cap.limit(words) == limit


@pytest.mark.parametrize(
    "search", [Greedy(ByUnknown()), Greedy(ByWeightedSaliency()), AllAtOnce(5)]
)
def test_no_search_gets_past_the_cap(attack, search):
    data = [(" ".join(["good"] * 14), 1)]
    toy = recipe({"good": ["ok"]}, search)
    assert only(attack(Keywords({"good": 1}, -11.5), data, attack=toy)).outcome == "fooled"
    model = Keywords({"good": 1}, -11.5)
    assert not only(attack(model, data, attack=toy, max_edit_rate=0.2)).outcome.flipped
    assert max(text.count("ok") for text in model.seen) <= 2


def test_rules_judge_all_edits_together_against_the_original(attack):
    class Similar(Constraint):
        def allows(self, variant):
            return 0.9 ** len(variant.edits) > 0.75

    model, toy = Keywords({"aa": 1}), recipe(Suffix(), constraints=[Similar()])
    assert only(attack(model, ["aa aa"], attack=toy)).outcome == "fooled"
    assert only(attack(model, ["aa aa aa"], attack=toy)).outcome == "survived"


def test_deepwordbug_keeps_its_distance(attack):
    model, data = Keywords({"good": 1}), [("good good good good", 1)]
    near = attack(model, data, attack="deepwordbug", set={"deepwordbug.max_distance": 3})
    assert only(near).outcome == "survived"
    assert only(attack(model, data, attack="deepwordbug")).words_changed == 4


def test_edit_column_freezes_the_other_text(attack):
    model = Keywords({"good": 1}, bias=-1.5)
    data = [{"premise": "good [SEP] day", "hypothesis": "I am good", "label": 1}]
    row = only(attack(model, data, attack=recipe(Suffix()), edit_column="Hypothesis"))
    assert row.adversarial == ["good [SEP] day", "I am goodx"]
    assert (row.edits[0].field, row.words) == (1, 3)
    assert {first for first, _ in model.seen} == {"good [SEP] day"}


def test_only_reaching_the_target_counts(attack):
    def model(texts):
        return [[1.5, 3.0 * ("bb" in text), 2.0 * ("cc" in text)] for text in texts]

    data = [("aa", "a"), ("xx", "a"), ("cc", "c"), ("bb", "a")]
    toy = recipe({"aa": ["bb", "cc"], "xx": ["bb"]})
    result = attack(model, data, attack=toy, labels="a,b,c", target="C")
    assert [row.outcome for row in result.rows()] == ["fooled", "survived", "skipped", "wrong"]
    assert next(result.rows()).adversarial == ["cc"]
    assert result.summary.success_rate.value == 0.5
    assert result.summary.robust_accuracy is None


def test_every_row_gets_an_outcome(attack):
    def model(texts):
        if "boom" in texts:
            raise RuntimeError("no such luck")
        return [[0.2, 0.8]] * len(texts)

    texts = ["fine", "", "   ", ">>>> <<<<", "😀😀", "boom"]
    result = attack(model, [*((text, 1) for text in texts), ("fine", -1), ("fine", None)])
    assert [(row.outcome, row.reason) for row in result.rows()] == [
        ("survived", None),
        *[("skipped", "no text")] * 2,
        *[("no_candidates", None)] * 2,
        ("error", "RuntimeError: no such luck"),
        *[("skipped", "no label")] * 2,
    ]
    assert result.summary.robust_accuracy.total == 3


def originals_and_flips(result):
    """What a function is asked again, to see whether it answers at random."""
    return {text for row in result.rows() for text in row.original + (row.adversarial or [])}


def test_several_attacks_count_a_row_at_its_worst_and_share_queries(attack):
    model = Keywords({"aa": 1, "bb": 1})
    attacks = [
        recipe({"aa": ["x"]}, name="first"),
        recipe({"aa": ["x"], "bb": ["y"]}, name="second"),
    ]
    result = attack(model, [("aa", 1), ("bb", 1), ("aa bb", 1)], attack=attacks)
    assert [row.attack for row in result.rows()] == ["first", "second", "second"]
    assert [each.success_rate.count for each in result.summary.by_attack.values()] == [1, 3]
    assert repeats(model) == originals_and_flips(result)
    assert [row.queries for row in result.rows()] == [3, 3, 5]


class Imprecise(Model):
    """Its fast arithmetic is wrong about `lie`, which flips, and about `shy`, which does not."""

    classes = ("no", "yes")
    abilities = frozenset({Ability.LABELS, Ability.SCORES})

    def logits(self, texts):
        return np.array([[0, {"shy": -0.01}.get(text, 1.0)] for (text,) in texts])

    def scorer(self, precision, samples, prefer=None):
        def fast(texts):
            return np.array([[0, {"lie": -5, "shy": 0.05}.get(text, 1.0)] for (text,) in texts])

        return Scorer("sloppy", fast, slack=0.1)


def test_the_ordinary_forward_pass_decides(attack):
    result = attack(Imprecise(), ["aa", "bb"], attack=recipe({"aa": ["lie"], "bb": ["lie", "shy"]}))
    assert [(row.adversarial, row.queries) for row in result.rows()] == [(None, 3), (["shy"], 4)]


def test_a_search_that_goes_on_ends_with_its_smallest_flip(attack):
    class Shrinking(Search):
        def run(self, referee):
            edits = [edits[0] for edits in referee.candidates.values()]
            for count in (3, 2, 1):
                yield from referee.score([referee.start.variant.edit(*edits[:count])], stop=False)

    toy = recipe(Suffix(), Shrinking())
    assert only(attack(Keywords({"aa": 1}, -1.5), ["aa aa aa"], attack=toy)).words_changed == 2


def test_a_search_that_needs_more_than_the_model_offers_never_starts(attack):
    with pytest.raises(InputError, match=r"pwws needs scores, but <<?lambda>>? offers only labels"):
        attack(lambda texts: ["spam"] * len(texts), ["hello"])


def test_rows_share_batches_and_no_text_is_scored_twice(attack):
    model = Keywords({"good": 1})
    rows = [f"good film number {n % 150}" for n in range(200)]
    result = attack(model, rows, attack="deepwordbug")
    assert repeats(model) <= originals_and_flips(result)
    shared = [call for call in model.calls if len(call) > 1]
    assert sum(map(len, shared)) / len(shared) > 16
    assert {call[0] for call in model.calls if len(call) == 1} <= originals_and_flips(result)


def test_padding_follows_the_batch(attack):
    network, tokenizer = tiny()
    model, widths = load_model((network, tokenizer)), []
    network.bert.embeddings.word_embeddings.register_forward_hook(
        lambda module, ids, output: widths.append(output.shape[1])
    )
    attack(model, ["a warm film", "the plot"], attack=recipe(Suffix()))
    assert max(widths) <= 8


def test_words_past_the_length_limit_cost_nothing(attack):
    row = only(attack(tiny(), ["warm film " * 30], attack=recipe(Suffix()), max_length=4))
    assert row.truncated
    assert row.queries <= 1 + 2 * 3


@pytest.mark.parametrize("name", ["pwws", "deepwordbug"])
@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_in_full_precision_batch_size_and_order_change_nothing(attack, name, architecture):
    def found(**options):
        result = attack(tiny(architecture), SENTENCES[:8], attack=name, precision="full", **options)
        return [(row.outcome, row.adversarial, row.queries) for row in result.rows()]

    assert found(batch_size=1) == found(batch_size=64, sample_seed=5)


def test_the_seed_moves_the_typos(attack):
    def typos(seed):
        return only(
            attack(Keywords({"wonderful": 1}), ["wonderful"], attack="deepwordbug", seed=seed)
        )

    assert typos(1).adversarial == typos(1).adversarial
    assert len({typos(seed).adversarial[0] for seed in range(5)}) > 1
