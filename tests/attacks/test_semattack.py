"""SemAttack's spaces and its search, each against an answer that can be worked out."""

from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
import transformers

from robustkit import InputError
from robustkit.attacks import Cap, Constraint
from robustkit.attacks.searches.semattack import Adam, CandidateEmbeddings, EmbeddingDescent
from robustkit.attacks.spaces.typos import neighbouring_keys, typos
from robustkit.lexicon.context_vectors import ROWS_PER_WORD, ContextIndex, Passage, choose_passages
from robustkit.lexicon.wordnet import fitting_synonyms
from robustkit.models import Ability, Model, load_model
from robustkit.models.auxiliary.encoders import ContextEncoder
from robustkit.models.base import TokenValues
from robustkit.text import Text
from tests.toys import SENTENCES, only, recipe, save, tiny

TABLE = {
    "good": [1.0, 0],
    "nice": [0.9, 0.2],
    "odd": [-1.0, 0.2],
    "film": [0.1, 1],
    "movie": [0.0, 1],
    "play": [0.2, 1],
}


class Bag(Model):
    """The logit of class 1 is the sum of the words' first coordinates."""

    classes, abilities = ("0", "1"), frozenset({Ability.LABELS, Ability.SCORES, Ability.GRADIENTS})

    def word_embeddings(self, words):
        return np.array([TABLE[word] for word in words], dtype=np.float32)

    def logits(self, texts):
        return np.array([[0, self.word_embeddings(text.split())[:, 0].sum()] for (text,) in texts])

    def gradients(self, texts, objective):
        logits = torch.tensor(self.logits(texts), requires_grad=True)
        (slopes,) = torch.autograd.grad(objective(logits).sum(), logits)
        spans = [[word[:3] for word in Text(text).words] for text in texts]
        return [
            TokenValues(each, slope * torch.tensor([[1.0, 0]] * len(each)))
            for each, slope in zip(spans, slopes[:, 1], strict=True)
        ]


SWAPS = {"good": ["nice", "odd"], "film": ["play", "movie"]}


def test_projection_takes_the_nearest_of_each_words_own_candidates():
    tables = CandidateEmbeddings(
        None, [], [np.array([[0.0, 0], [1, 0], [0, 3]]), np.array([[5.0, 5], [9, 9]])]
    )
    points = np.array([[0.6, 2], [7.1, 7]])
    assert tables.project(np.array([[0.6, 0.1], [0, 3]])) == (1, 0)
    assert tables.project(points) == (2, 1)
    assert tables.within(1, (2, 1), ascent=np.array([[0, 1], [1, 0]])) == (0, 1)  # 4 beats 3
    assert list(tables.runners_up((2, 1), points)) == [(0, (1, 1))]
    tables.exclude(0, 2)
    assert tables.project(points) == (1, 1)


def test_a_stalled_descent_tries_the_runners_up(attack):
    class Fussy(Bag):
        def logits(self, texts):
            return super().logits(texts) - [[0, 9 * ("play" in text)] for (text,) in texts]

    toy = recipe({"film": ["movie", "play"]}, EmbeddingDescent())
    assert only(attack(Fussy(), ["good film"], attack=toy)).adversarial == ["good play"]


def test_adam_steps_as_torch_does():
    gradients = np.random.default_rng(0).normal(size=(5, 2, 3))
    point = torch.zeros(2, 3, dtype=torch.float64)
    theirs, ours = torch.optim.Adam([point], lr=0.1), Adam((2, 3), 0.1)
    for gradient in gradients:
        point.grad = torch.tensor(gradient)
        theirs.step()
    np.testing.assert_allclose(sum(map(ours.step, gradients)), point, atol=1e-9)


@pytest.mark.parametrize("anchor", ["projected", "original"])
@pytest.mark.parametrize("cap", [Cap(), Cap(words=1)])
def test_the_descent_finds_the_one_swap_that_crosses_the_boundary(attack, anchor, cap):
    toy = recipe(SWAPS, EmbeddingDescent(rate=0.005, anchor=anchor), cap=cap)
    row = only(attack(Bag(), ["film good film"], attack=toy))
    assert row.adversarial == ["film odd film"]


def test_steps_that_stay_on_one_text_are_free(attack):
    toy = recipe({"film": ["movie"]}, EmbeddingDescent(steps=100))
    row = only(attack(Bag(), ["good film"], attack=toy))
    assert (row.outcome, row.queries) == ("survived", 2 * (1 + 3))


def test_a_rule_for_flips_sees_nothing_else_and_can_refuse_them(attack):
    class Never(Constraint):
        flips_only = True

        def allows(self, variant):
            seen.append(variant.fields[0])
            return False

    seen = []
    toy = recipe(SWAPS, EmbeddingDescent(rate=0.005), constraints=[Never()])
    assert only(attack(Bag(), ["good film"], attack=toy)).outcome == "survived"
    assert seen
    assert all("odd" in text for text in seen)


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_a_word_of_several_pieces_is_their_mean(architecture):
    network, tokenizer = tiny(architecture)
    ids = tokenizer(" xyzw", add_special_tokens=False).input_ids
    expected = network.get_input_embeddings().weight[ids].mean(dim=0).detach()
    found = load_model((network, tokenizer)).word_embeddings(["warm", "xyzw"])
    assert len(ids) > 1
    np.testing.assert_allclose(found[1], expected, atol=1e-6)


def test_typos_are_the_papers_three():
    assert (set(neighbouring_keys("s")), set(neighbouring_keys("p"))) == (set("weadzx"), set("ol"))
    found = {typo for seed in range(300) for typo in typos("Plain", Random(seed))}
    assert {typo for typo in found if len(typo) == 4} == {"Pain", "Plin", "Plan"}
    assert {t for t in found if sorted(t) == sorted("Plain")} == {"Palin", "Pialn", "Plian"}
    assert {"Olain", "P1ain", "Pl4in", "Plaim"} < found
    assert list(typos("so", Random(0))) == list(typos("1984", Random(0))) == []


def test_knowledge_follows_the_part_of_speech_and_the_inflection():
    assert "movies" in fitting_synonyms("films", "NNS")
    assert "shoots" not in fitting_synonyms("films", "NNS")
    assert "shoots" in fitting_synonyms("films", "VBZ")


def test_the_papers_counts_are_scaled_to_the_index():
    def line(*places):
        return np.array([[place, 0] for place in places], dtype=np.float32)

    words = ["near"] * 4 + ["edge"] * 4 + ["far"] * 4
    clusters = ContextIndex(words, line(0, 1, 2, 3, 5, 30, 31, 32, 60, 61, 62, 63))
    assert clusters.density == 4
    # 125 of 100 rows a word are 5 of 4; one row of four is 25 votes in 100.
    assert clusters.near(line(0, 70), 125, 25) == [["near", "edge"], ["far", "edge"]]
    assert clusters.near(line(0), 125, 26) == [["near"]]


def test_the_index_takes_a_few_rows_of_each_content_word():
    passages = choose_passages([f"the warm sea of Rome {n}" for n in range(20)], 10**6)
    assert [passage.words() for passage in passages] == [["warm", "sea"]] * ROWS_PER_WORD
    assert len(choose_passages(["warm sea", "cold sea", "deep sea"], most_words=4)) == 2


@pytest.mark.parametrize("architecture", ["bert", "distilbert"])
def test_contextual_vectors_are_the_last_layers(architecture):
    network, tokenizer = tiny(architecture, kind=transformers.AutoModel)
    encoder = ContextEncoder(save((network, tokenizer), "bert"), "cpu")
    passages = [Passage(SENTENCES[0], ((0, 1),)), Passage("a xyz film", ((2, 5), (6, 10)))]
    last = network(**tokenizer("a xyz film", return_tensors="pt"))[0][0].detach()
    expected = torch.stack([last[2:5].mean(dim=0), last[5]])
    np.testing.assert_allclose(encoder.encode(passages)[1], expected, atol=0.15)  # in bfloat16


@pytest.mark.parametrize(
    ("space", "kind"), [("typo", "typo"), ("knowledge", "synonym"), ("context", "context")]
)
def test_each_space_runs_alone_and_all_break_no_fewer_rows(attack, helpers, space, kind):
    def run(**parameters):
        parameters = {"semattack": {"bert": helpers["bert"], **parameters}}
        victim = tiny("distilbert", seed=3)
        return attack(victim, SENTENCES[:8], attack="semattack", set=parameters, precision="full")

    alone = run(spaces=space)
    assert list(alone.summary.by_kind) == [kind]
    assert {row.index for row in alone.successes()} <= {row.index for row in run().successes()}


def test_the_index_is_cached_by_its_corpus_and_named(attack, helpers, capsys):
    def run(**options):
        parameters = {"semattack": {"bert": helpers["bert"], "spaces": "context"}}
        result = attack(
            tiny(), ["one new quiet text"], attack="semattack", set=parameters, **options
        )
        return result.run, "Indexing more.txt" in capsys.readouterr().err

    Path("more.txt").write_text("a warm film\nthin plots\n")
    (own, _), (first, built), (second, again) = run(), *(run(unlabeled="more.txt") for _ in "12")
    assert (built, again) == (True, False)
    assert own.resources["contextual index"].endswith("WordNet's examples and the data")
    assert first.resources["contextual index"].endswith("WordNet's examples and more.txt")
    assert own.fingerprints.edit_set != first.fingerprints.edit_set == second.fingerprints.edit_set


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": "semattack.spaces=typos"}, "Did you mean 'typo'"),
        ({"set": "semattack.space=typo"}, "Did you mean 'semattack.spaces'"),
        ({"set": "semattack.spaces=typo", "unlabeled": "more.txt"}, "not used by semattack"),
        ({"unlabeled": "absent.txt"}, "no file absent.txt"),
    ],
)
def test_bad_input_is_refused(attack, options, message):
    Path("more.txt").write_text("a warm film\n")
    with pytest.raises(InputError, match=message):
        attack(tiny(), ["a text"], attack="semattack", **options)
