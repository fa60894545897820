"""One contract over every named attack, on tiny models, and each search on a known answer."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import transformers
from rapidfuzz.distance import Levenshtein

import robustkit
from robustkit import InputError
from robustkit.attacks import Cap, Recipe, Search
from robustkit.attacks.constraints import SentenceSimilarity
from robustkit.attacks.goals import InfoNCEGoal, Predict, untargeted
from robustkit.attacks.parts import Resources
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.scheduler import Scheduler, Service
from robustkit.attacks.searches.greedy import Geometry, Greedy, LabelFreeGeometry, deepfool
from robustkit.attacks.searches.randomized import Genetic, HardLabel
from robustkit.attacks.searches.steps import ByDeletion, ByGradient, ByUnknown
from robustkit.attacks.spaces.context import MaskedWords
from robustkit.attacks.training import BatchAttacker
from robustkit.defenses.encoding import Projected, Projector
from robustkit.lexicon.grammar import part_of_speech
from robustkit.lexicon.stop_words import is_stop_word
from robustkit.models import load_model
from robustkit.models.auxiliary.masked_lm import Blanks, MaskedLanguageModel
from robustkit.text import Edit, Text, Variant
from tests.toys import SENTENCES, Keywords, Suffix, only, recipe, save, tiny

ROWS = [*SENTENCES[:5], " ".join(SENTENCES[5:7])]
CAPS = {
    "standard": Cap(0.2),
    "semattack": Cap(0.4),
    "geometry": Cap(0.4),
    "bert-attack": Cap(0.4),
    "a2t": Cap(0.1, least=4),
    "genetic": Cap(0.2),
}
DISTANCES = {"deepwordbug": 30, "charmer": 10}
WITH_VECTORS = {"geometry", "textfooler", "a2t", "genetic", "hard-label", "textbugger"}
WITHOUT_JUDGE = [name for name in ATTACKS if not ATTACKS[name]().search.needs_judge]


def options_for(name, helpers):
    parameters = inspect.signature(ATTACKS[name]).parameters
    given = {f"{name}.{key}": value for key, value in helpers.items() if key in parameters}
    vectors = helpers["vectors"] if name in WITH_VECTORS else None
    threat = "wordnet" if name == "standard" else None
    return {"attack": name, "threat": threat, "set": given, "vectors": vectors, "precision": "full"}


@pytest.mark.parametrize("name", WITHOUT_JUDGE)
def test_every_recipe_keeps_its_limits_and_its_flips_replay(attack, helpers, name):
    victim = tiny("distilbert", seed=3)
    result = attack(victim, ROWS, budget=400, **options_for(name, helpers))
    assert result.summary.outcomes["error"] == 0
    assert result.summary.outcomes["fooled"] > 0
    assert robustkit.verify(result, victim).passed
    for row in result.rows():
        (attempt,) = row.attempts
        edited = Variant(Text(tuple(row.original)), tuple(attempt.edits))
        assert attempt.queries == row.queries <= 400
        assert edited.size <= CAPS.get(name, Cap()).limit(row.words)
        assert Levenshtein.distance(row.original[0], edited.fields[0]) <= DISTANCES.get(name, 999)
        assert name in ("charmer", "transforms", "tricks") or not any(
            is_stop_word(edit.old) for edit in attempt.edits
        )
        if name == "a2t":
            assert all(part_of_speech(e.old) == part_of_speech(e.new) for e in attempt.edits)


@pytest.mark.parametrize("name", [name for name in WITHOUT_JUDGE if name != "trigger"])
def test_every_recipe_takes_pairs_targets_and_caps_in_any_batch(attack, helpers, name):
    victim = tiny("roberta", id2label=dict(enumerate("abc")))
    pairs = [{"premise": a, "hypothesis": b} for a, b in zip(ROWS[:3], ROWS[3:], strict=True)]
    options = {"edit_column": "hypothesis", "max_edits": 2, "budget": 150, "target": "a"}

    def found(batch_size):
        result = attack(
            victim, pairs, batch_size=batch_size, **options, **options_for(name, helpers)
        )
        return [(row.outcome, row.prediction_after, row.attempts) for row in result.rows()]

    rows = found(3)
    attempts = [attempt for _, _, attempts in rows for attempt in attempts]
    assert rows == found(32)
    assert attempts
    assert all(outcome != "error" and after in (None, "a") for outcome, after, _ in rows)
    assert all(a.words_changed <= 2 and all(e.field == 1 for e in a.edits) for a in attempts)


@pytest.mark.parametrize("name", ["semattack", "geometry", "a2t"])
def test_a_gradient_attack_refuses_a_function(attack, name):
    with pytest.raises(InputError, match=f"{name} needs gradients"):
        attack(Keywords({}), ["a text"], attack=name)


def test_vectors_that_no_attack_uses_are_refused(attack, helpers):
    with pytest.raises(InputError, match="not used by pwws"):
        attack(Keywords({}), ["a text"], vectors=helpers["vectors"])


def test_the_run_names_its_resources_and_notices_other_vectors(attack, helpers):
    Path("mine.txt").write_text("good 1 0\nfine 1 0.1\n")
    options = options_for("textfooler", helpers) | {"vectors": "mine.txt", "out": "run"}
    result = attack(Keywords({"good": 1}), ["good"], **options)
    assert result.run.resources == {"word vectors": "mine.txt", "similarity": helpers["encoder"]}
    assert only(result).adversarial == ["fine"]
    Path("mine.txt").write_text("good 1 0\nnice 1 0.1\n")
    with pytest.raises(InputError, match="the edit set changed"):
        attack(Keywords({"good": 1}), ["good"], **options)


def test_deepfool_steps_to_the_nearest_boundary_of_a_linear_model():
    head, v = np.array([[1.0, 0], [0.9, 0], [-9, 5]]), np.array([2.0, 1])
    logits = head @ v  # class 1 has the nearer logit; class 2 the nearer boundary, 15 / √125 away
    weights = deepfool(logits, head, np.array([False, True, True]))
    step = -(logits @ weights) * (weights @ head)
    assert np.linalg.norm(step) == pytest.approx(15 / 125**0.5)
    assert (head @ (v + 1.02 * step)).argmax() == 2
    assert (head @ (v + 0.98 * step)).argmax() == 0
    assert np.flatnonzero(deepfool(logits, head, np.array([False, True, False]))).tolist() == [0, 1]


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_with_two_classes_geometry_is_greedy_on_the_margin(attack, architecture):
    def found(search):
        result = attack(tiny(architecture), ROWS, attack=recipe(Suffix(), search), precision="full")
        return [row.attempts for row in result.rows()]

    assert found(Geometry(Cap(words=99))) == found(Greedy(ByGradient()))


def test_a_gradient_costs_three_and_lands_on_whole_words(attack):
    seen = []

    class Looking(Search):
        def run(self, referee):
            edited = referee.start.variant.edit(Edit.of(referee.text.words[0], "zzz", "x"))
            seen.extend(
                [(yield from referee.gradient(edited)), (yield from referee.gradient(edited))]
            )

    toy = recipe(Suffix(), Looking())
    assert only(attack(tiny(), ["a warm xyzw"], attack=toy)).queries == 4
    assert [len(pieces) for pieces in seen[0]] == [3, 1, 4]
    assert only(attack(tiny(), ["a warm xyzw"], attack=toy, budget=3)).outcome == "out_of_budget"


@pytest.mark.parametrize(
    "goal",
    [
        untargeted(0, 3),
        Predict(np.arange(3) == 2),
        InfoNCEGoal(np.eye(3)[0], np.eye(3)[1:], temperature=0.5),
    ],
)
def test_a_goals_gradient_matches_finite_differences(goal):
    at = np.array([[0.3, -1.2, 0.8]])
    slopes = (goal.objective(at + 1e-6 * np.eye(3)) - goal.objective(at - 1e-6 * np.eye(3))) / 2e-6
    np.testing.assert_allclose(goal.gradient(at)[0], slopes, atol=1e-6)


def test_label_free_geometry_raises_the_contrastive_loss_in_whole_batches(helpers):
    network, tokenizer = tiny()
    projector = Projector(network.train().base_model, "first", 16)
    model = Projected(load_model((network, tokenizer)), projector)
    texts = [(text,) for text in SENTENCES]
    keys = model.logits(texts)
    keys /= np.linalg.norm(keys, axis=1, keepdims=True)
    goals = [InfoNCEGoal(key, np.delete(keys, row, axis=0), 0.07) for row, key in enumerate(keys)]
    space = MaskedWords(20, mask=False, model=helpers["masked_lm"])
    attack = Recipe("label-free", space, LabelFreeGeometry(10, 20), cap=Cap(0.2))
    attack.prepare(Resources(model))
    attacker, sizes = BatchAttacker(model, attack, texts, "full"), []
    projector.head.register_forward_hook(lambda module, x, y: sizes.append(len(y)))

    variants = attacker.perturb(texts, goals, seed=0)
    assert np.mean(sizes) > 10
    assert network.training
    assert all(variant.size <= Cap(0.2).limit(len(variant.text.words)) for variant in variants)
    before, after = model.logits(texts), model.logits([variant.fields for variant in variants])
    gains = [
        g.objective(a[None]) - g.objective(b[None])
        for g, a, b in zip(goals, after, before, strict=True)
    ]
    assert min(gains) > -1e-4
    assert np.mean(np.array(gains) > 0) > 0.8


def test_deleting_a_word_leaves_no_double_space(attack):
    model = Keywords({}, bias=1)
    attack(model, ["aa bb cc"], attack=recipe({"bb": ["x"]}, Greedy(ByDeletion())))
    assert set(model.seen) == {"aa bb cc", "aa cc", "aa x cc"}


def test_genetic_search_finds_a_pair_that_no_single_swap_hints_at(attack):
    def model(texts):
        return [
            [2, 1 if "bbx" in text and "ddy" not in text and "dd " not in text else 3]
            for text in texts
        ]

    def outcome(search):
        return only(attack(model, ["aa bb cc dd ee"], attack=recipe(Suffix(), search))).outcome

    assert (outcome(Greedy(ByUnknown())), outcome(Genetic(60, 5))) == ("survived", "fooled")


def test_hard_label_ends_with_just_the_words_that_matter(attack):
    def model(texts):
        return ["yes" if {"bb", "dd"} & set(text.split()) else "no" for text in texts]

    toy = recipe(Suffix(), HardLabel(draws=9, redraws=9))
    row = only(attack(model, ["aa bb cc dd ee"], attack=toy, labels="no,yes"))
    assert [edit.old for edit in row.edits] == ["bb", "dd"]
    assert row.scores_after is None


def test_charmer_puts_several_typos_in_a_word_if_it_must(attack):
    def model(texts):
        return [[2, 1.5 + text.count("z") + text.count(" ") - 2] for text in texts]

    row = only(attack(model, ["a fuzzy film"], attack="charmer"))
    assert [(edit.old, edit.new) for edit in row.edits] == [("fuzzy", "fuy")]


class Overlap(SentenceSimilarity):
    """The cosine of bags of words."""

    def prepare(self, resources):
        def embed(texts):
            bags = np.array([[text.split().count(str(n)) for n in range(40)] for text in texts])
            return bags / np.linalg.norm(bags, axis=1, keepdims=True)

        self._embed = Service(embed)


@pytest.mark.parametrize(
    ("rule", "passing"),
    [
        (Overlap(0.89), 2),  # of 20 words, 18 are shared
        (Overlap(0.79, window=5), 1),  # of 5 words, 4
        (Overlap(0.79, window=5, each_alone=True), 3),
        (Overlap(0.99, window=21), 3),
    ],
)
def test_similarity_is_measured_against_the_original(rule, passing):
    text = Text((" ".join(map(str, range(20))),))
    edits = [Edit.of(word, str(30 + n), "x") for n, word in enumerate(text.words[:3])]
    variants = [Variant(text).edit(*edits[:count]) for count in (1, 2, 3)]
    rule.prepare(None)
    assert list(Scheduler(8).run([rule.screen(variants)])) == [variants[:passing]]


def test_of_several_flips_the_most_similar_is_kept(attack):
    similar = Overlap(0)
    toy = recipe({"1": ["7", "1 7"]}, Greedy(ByUnknown(), closest=similar), constraints=[similar])
    assert only(attack(Keywords({"7": -2, "1": 0.5}, 1), ["1 2"], attack=toy)).adversarial == [
        "1 7 2"
    ]


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert"])
def test_the_masked_lm_ranks_whole_words_as_its_own_pass_does(architecture):
    network, tokenizer = tiny(architecture, kind=transformers.AutoModelForMaskedLM)
    model = MaskedLanguageModel(save((network, tokenizer), "mlm"), "cpu")
    text = f"The {model.mask} is thin"
    (found,), _ = model.fill([Blanks(text, (4,)), Blanks(SENTENCES[0], (2, 8))])
    batch = tokenizer(text, return_tensors="pt")
    logits = network(**batch).logits[0, batch.char_to_token(4)]
    scores = [
        logits[tokenizer(f" {word}", add_special_tokens=False).input_ids].item() for word in found
    ]
    assert scores == pytest.approx(sorted(scores, reverse=True), abs=1e-4)
    assert len(found) > 20
    assert all(word.isalpha() for word in found)


def test_a_run_has_one_identity_whether_or_not_its_vectors_were_cached(
    attack, helpers, monkeypatch
):
    def two_words(encode):
        return ["good", "fine"], encode(["good", "fine"])

    monkeypatch.setenv("ROBUSTKIT_CACHE", "cache")
    monkeypatch.setattr("robustkit.attacks.parts.ENCODER", str(helpers["encoder"]))
    monkeypatch.setattr("robustkit.lexicon.counterfit.from_wordnet", two_words)
    options = {"attack": "genetic", "set": "genetic.generations=1"}
    cold, warm = (attack(Keywords({"good": 1}), ["a good film"], **options) for _ in range(2))
    assert list(Path("cache").rglob("vectors-*"))
    assert cold.run.identity() == warm.run.identity()
