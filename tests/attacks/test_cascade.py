"""The cascade, against answers from enumeration."""

import itertools
import random
import zlib

import numpy as np
import pytest

import robustkit
from robustkit.attacks import Threat
from robustkit.attacks.engine.candidates import all_variants, count_variants
from robustkit.attacks.spaces.base import Space
from robustkit.models import load_model
from robustkit.text import Edit, Text
from tests.toys import SENTENCES, Keywords, Suffix, Table, only, recipe, tiny

SUFFIX = Threat("suffix", Suffix())
TEXT = "aa bb cc dd ee"


@pytest.fixture
def standard(attack):
    return lambda *given, **options: attack(
        *given, **{"attack": "standard", "threat": SUFFIX} | options
    )


def allowed(text, cap):
    """Every text that `Suffix` allows, written out without the engine, with its edits counted."""
    words = text.split()
    for suffixes in itertools.product(["", "x", "y"], repeat=len(words)):
        if 0 < (size := sum(map(bool, suffixes))) <= cap:
            yield size, " ".join(map(str.__add__, words, suffixes))


def rugged(text):
    """A margin with no structure to follow, which is negative on one text in 150."""
    return 1.0 if text == text.replace("x", "").replace("y", "") else _noise(text) - 1 / 150


def _noise(text):
    return random.Random(zlib.crc32(text.encode())).random()


def as_labels(margin):
    return lambda texts: [int(margin(text) > 0) for text in texts]


def as_scores(margin):
    return lambda texts: [[5.0, 5.0 + margin(text)] for text in texts]


def test_counting_agrees_with_listing():
    text = Text((TEXT,))
    candidates = {
        p: [Edit.of(text.words[p], f"w{n}", "") for n in range(size)]
        for p, size in [(0, 2), (1, 3), (4, 5)]
    }
    assert count_variants(candidates, 2) == [10, 2 * 3 + 2 * 5 + 3 * 5]
    assert (
        len({v.fields for v in all_variants(text, candidates, 9)})
        == sum(count_variants(candidates, 9))
        == 71
    )


@pytest.mark.parametrize("form", [as_scores, as_labels])
def test_a_set_that_fits_the_budget_is_decided_exactly_with_the_fewest_edits(standard, form):
    texts = [f"aa bb cc dd e{n}" for n in range(40)]
    result = standard(form(rugged), [(text, 1) for text in texts], max_edits=3)
    assert result.summary.outcomes["fooled"] > 10 < result.summary.outcomes["proved"]
    for row in result.rows():
        sizes = [size for size, text in allowed(row.original[0], 3) if rugged(text) <= 0]
        assert (row.outcome, row.words_changed) == (
            ("fooled", min(sizes)) if sizes else ("proved", 0)
        )


@pytest.mark.parametrize("precision", ["auto", "full"])
def test_verdicts_on_a_network_are_those_of_enumeration(standard, precision):
    model = load_model(tiny("distilbert", seed=3))
    texts = [" ".join(sentence.replace(",", "").split()[:4]) for sentence in SENTENCES]
    texts = [text for text in texts if text.replace(" ", "").isalpha()]
    result = standard(model, texts, max_edits=2, precision=precision)
    assert result.summary.outcomes["fooled"] > 0 < result.summary.outcomes["proved"]
    for row in result.rows():
        answers = model.predict([(text,) for _, text in allowed(row.original[0], 2)])
        assert row.outcome == ("proved" if set(answers) == {row.label} else "fooled")
    assert any(row.attempts[0].stages[0] == "gradient" for row in result.rows())


def test_a_proof_never_rests_on_reduced_precision(standard):
    class Blurred(robustkit.models.Model):
        """Its quick arithmetic misses the one flip by far more than it admits."""

        classes, abilities = ("0", "1"), frozenset({"labels", "scores"})

        def logits(self, texts):
            return np.array([[0.0, -1.0 if "ccy" in text else 1.0] for (text,) in texts])

        def scorer(self, precision, samples, prefer=None):
            quick = robustkit.models.base.Scorer(
                "blurred", lambda texts: np.array([[0.0, 1.0]] * len(texts)), exact=False
            )
            return quick if precision == "auto" else super().scorer(precision, samples)

    assert only(standard(Blurred(), [TEXT])).adversarial == ["aa bb ccy dd ee"]


@pytest.mark.parametrize("model", [Keywords({"aax": -0.1}, 1), tiny(seed=1)], ids=["scores", "net"])
def test_a_budget_that_just_covers_the_set_gives_a_proof(standard, model):
    size = len(list(allowed(TEXT, 2)))
    if not callable(model):
        model[0].classifier.bias.data[1] += 50
    enough, short = (only(standard(model, [TEXT], max_edits=2, budget=size + n)) for n in (1, 0))
    assert (enough.outcome, enough.queries) == ("proved", size + 1)
    assert short.outcome in ("survived", "out_of_budget")
    quick = only(
        standard(model, [TEXT], max_edits=2, budget=size + 1, set={"standard.prove": False})
    )
    assert quick.outcome == "survived"
    # Without a proof to gain, a row that a network keeps far from a flip is not enumerated.
    assert (quick.queries == size + 1) == callable(model)


def test_the_beam_finds_what_greedy_search_walks_past(standard, attack):
    def margin(text):
        words = set(text.split())
        pair = len(words & {"w3x", "w7y"})
        return 1 - 0.3 * ("w1x" in words) - 0.3 * ("w2x" in words) - [0, 0.25, 2][pair]

    text = " ".join(f"w{n}" for n in range(30))
    options = {"threat": SUFFIX, "max_edits": 2}
    greedy = attack(as_scores(margin), [text], attack=recipe(Suffix()), **options)
    row = only(standard(as_scores(margin), [text], **options))
    assert only(greedy).outcome == "survived"
    assert [edit.new for edit in row.edits] == ["w3x", "w7y"]
    assert row.attempts[0].stages == ["greedy", "draws", "beam"]


@pytest.mark.parametrize("form", [as_labels, lambda m: as_scores(lambda text: np.sign(m(text)))])
def test_labels_alone_or_hidden_scores_do_not_blunt_it(standard, form):
    model = Keywords({"w4": 1, "w9": 1})
    row = only(standard(form(model.margin), [(" ".join(f"w{n}" for n in range(30)), 1)]))
    assert [edit.old for edit in row.edits] == ["w4", "w9"]
    assert row.attempts[0].stages[-1] == "draws"


def test_a_hopeless_row_ends_inside_the_default_budget(standard):
    model = Keywords({f"w{n}x": -0.01 * n for n in range(20)}, bias=9)
    result = standard(model, [" ".join(f"w{n}" for n in range(20))])
    assert (only(result).outcome, result.summary.flags) == ("survived", [])
    assert only(result).queries <= 1000
    assert [e.new for e in only(result).attempts[0].edits] == ["w16x", "w17x", "w18x", "w19x"]


@pytest.mark.parametrize("budget", [1, 5, 100])
def test_the_budget_holds_through_every_stage(standard, budget):
    model = Keywords({}, bias=1)
    row = only(standard(model, [" ".join(f"w{n}" for n in range(60))], budget=budget))
    assert (row.outcome, row.queries, len(set(model.seen))) == ("out_of_budget", budget, budget)


@pytest.mark.parametrize(
    ("options", "cap"),
    [
        ({}, 2),
        ({"max_edit_rate": "50%"}, 7),
        ({"max_edits": 5}, 5),
        ({"max_edits": 5, "max_edit_rate": 0.3}, 4),
    ],
)
def test_the_cap_is_a_fifth_of_the_words_unless_one_is_given(standard, options, cap):
    model = Keywords({f"w{n}": 0.1 for n in range(14)}, bias=1)
    row = only(standard(model, [" ".join(f"w{n}" for n in range(14))], **options))
    assert row.attempts[0].words_changed == cap


def test_text_that_cannot_be_edited_is_flagged_and_not_proved(standard):
    threat = Threat("one", Table({"film": ["movie"]}))
    rows = [("nothing here", 1), ("a film", 1), ("这部电影很好看 film", 1), ("so it is", 1)]
    result = standard(Keywords({}, 1), rows, threat=threat)
    assert [r.outcome for r in result.rows()] == [
        "no_candidates",
        "proved",
        "survived",
        "no_candidates",
    ]
    assert (result.summary.proved_accuracy.count, result.summary.coverage.count) == (1, 2)
    assert {flag.name for flag in result.summary.flags} == {"low_coverage", "wrong_language"}


def test_a_proof_holds_for_the_row_only_if_it_covers_every_attack(attack):
    both = {"attack": ["standard", "deepwordbug"], "max_edits": 1}
    shared = only(attack(Keywords({}, 1), ["good film"], threat="typo", **both))
    assert shared.outcome == "proved"
    own = recipe(Suffix(), robustkit.attacks.searches.cascade.Cascade(), name="proof")
    apart = only(attack(Keywords({}, 1), ["good film"], attack=[own, "deepwordbug"]))
    assert ([a.result for a in apart.attempts], apart.outcome) == (
        ["proved", "survived"],
        "survived",
    )


@pytest.mark.parametrize(
    "form",
    [as_labels, *(lambda m, p=p: lambda ts: [p * (m(t) > 0) for t in ts] for p in (1.0, 0.9))],
    ids=["labels", "exactly 0 and 1", "one score for each class"],
)
def test_a_row_that_used_up_its_blind_draws_is_out_of_budget(standard, form):
    result = standard(form(lambda text: 1), [(" ".join(f"w{n}" for n in range(30)), 1)])
    assert only(result).outcome == "out_of_budget"
    assert [(flag.name, flag.blocking) for flag in result.summary.flags] == [
        ("budget_limited", True)
    ]


def test_so_is_one_under_the_attack_for_labels_alone(standard):
    text = " ".join(f"w{n}" for n in range(30))
    row = only(standard(as_labels(lambda text: 1), [text], attack="hard-label"))
    assert row.outcome == "out_of_budget"


def test_graded_scores_that_no_edit_moves_are_a_sign_of_robustness(standard):
    rows = [("w " * words, 1) for words in range(30, 42)]
    result = standard(as_scores(lambda text: len(text.split()) / 10), rows)
    ends = {(row.outcome, row.attempts[0].stages[-1]) for row in result.rows()}
    assert ends == {("survived", "draws")}


@pytest.mark.parametrize(("needed", "outcome"), [(4, "fooled"), (7, "out_of_budget")])
def test_scores_in_a_few_bands_are_searched_and_counted_as_labels_are(standard, needed, outcome):
    """An edit of the first word drops a band. Only edits of the last ten words add up to a flip."""

    def banded(text):
        edited = [word[-1] not in "0123456789" for word in text.split()]
        return -1 if sum(edited[-10:]) >= needed else 1 if edited[0] else 4

    result = standard(as_scores(banded), [(" ".join(f"w{n}" for n in range(30)), 1)])
    assert only(result).outcome == outcome


def test_scores_that_lead_away_from_a_flip_do_not_hide_it(standard):
    """Every edit makes the model surer, until six of them flip it."""

    def misleading(text):
        edits = text.count("x") + text.count("y")
        return -1 if edits == 6 else 1 + edits + _noise(text) / 2

    row = only(standard(as_scores(misleading), [(" ".join(f"w{n}" for n in range(30)), 1)]))
    assert (row.outcome, row.attempts[0].stages) == ("fooled", ["greedy", "draws"])


def test_a_search_that_a_small_budget_narrowed_has_not_ended_by_itself(standard):
    model = Keywords({f"w{n}x": -0.01 * n for n in range(20)}, bias=9)
    text = " ".join(f"w{n}" for n in range(20))
    assert only(standard(model, [text], budget=600)).outcome == "out_of_budget"


class TenCharacters(robustkit.models.Model):
    """It reads the first ten characters, and is positive unless they hold `no`."""

    classes, abilities = ("0", "1"), frozenset({"labels", "scores"})

    def logits(self, texts):
        return np.array([[0.0, -1.0 if "no" in text[:10] else 1.0] for (text,) in texts])

    def visible(self, text):
        return (min(len(text[0]), 10),)


def test_a_truncated_row_is_never_proved_and_a_word_that_an_edit_uncovers_may_change(standard):
    def outcome(swaps):
        threat = Threat("table", Table(swaps))
        return only(standard(TenCharacters(), ["marvellous yes"], threat=threat, max_edits=2))

    assert outcome({"marvellous": ["magnificent"], "yes": ["no"]}).outcome == "survived"
    assert outcome({"marvellous": ["fine"], "yes": ["no"]}).adversarial == ["fine no"]


class Around(Space):
    def propose(self, text, positions, rng):
        yield from ()
        words = {position: text.words[position] for position in positions}
        return {
            position: [Edit(0, at, at, "", "!", "custom") for at in (word.start, word.end)]
            for position, word in words.items()
        }


@pytest.mark.parametrize(
    ("flips", "cap", "outcome"),
    [("!aa", 1, "fooled"), ("aa!", 1, "fooled"), ("!aa!", 1, "proved"), ("!aa!", 2, "survived")],
)
def test_the_same_insertion_before_and_behind_a_word_is_two_edits(standard, flips, cap, outcome):
    model = as_scores(lambda text: -1 if text == flips else 1)
    row = only(standard(model, ["aa"], threat=Threat("around", Around()), max_edits=cap))
    assert row.outcome == outcome
