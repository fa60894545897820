"""Texts that a model cannot tell apart: run once, and merged before a search if that is sound."""

import itertools
import random

import numpy as np
import pytest
from tokenizers import normalizers

from robustkit.attacks import Threat, WordSpace
from robustkit.attacks.constraints import MaxAdded
from robustkit.attacks.engine.candidates import all_variants, merged
from robustkit.models import load_model
from robustkit.text import Edit, Text
from tests.toys import SENTENCES, Keywords, only, repeats, tiny

ZERO = "\u200b"
CHARACTERS = [
    *"abSEP",
    *" -'[],\t",
    ZERO,
    "\u0301",
    "\u0430",
    "\u00e9",
    "\u00a0",
    "\x0b",
    "\u597d",
    "\ufb01",
]


class Alike(WordSpace):
    """To a WordPiece model, five forms are the word itself, four are unknown, and one is new."""

    def replacements(self, word, rng):
        same = [word[0] + ZERO * count + word[1:] for count in range(1, 6)]
        return [*same, *(word + letter for letter in "\u0436\u0437\u0438\u043a"), word + "x"]


ALIKE = Threat("alike", Alike())


def steady(architecture="bert"):
    network, tokenizer = tiny(architecture)
    list(network.classifier.parameters())[-1].data[1] += 50
    return network, tokenizer


def check_every_input_is_kept(model, rounds):
    """Each allowed text has the tokens of a text of merged candidates with no more edits."""
    reader, rng, dropped = model.word_reader(), random.Random(0), 0

    def junk(most):
        return "".join(rng.choices(CHARACTERS, k=rng.randint(0, most)))

    def fewest_edits(text, candidates):
        variants = [*all_variants(text, candidates, 3)][::-1]
        tokens = model.tokenizer.tokens([*(v.fields for v in variants), text.fields])
        return {
            repr(ids): size
            for ids, size in zip(tokens, [*(v.size for v in variants), 0], strict=True)
        }

    for _ in range(rounds):
        text = Text(
            (
                junk(2)
                + "".join(
                    rng.choice(["sep", "ab", "a"]) + rng.choice([" ", " ", junk(2)])
                    for _ in range(3)
                ),
            )
        )
        candidates = {
            position: [
                Edit.of(word, new, "k")
                for new in sorted(
                    {"SEP", junk(1), junk(2), word.text + junk(1), junk(1) + word.text}
                    - {word.text}
                )
            ]
            for position, word in enumerate(text.words[:3])
        }
        kept = merged(text, candidates, reader, candidates.keys(), apart=())
        dropped += sum(map(len, candidates.values())) - sum(map(len, kept.values()))
        assert fewest_edits(text, kept) == fewest_edits(text, candidates), ascii(text.fields)
    assert dropped > rounds / 10


def test_merging_loses_no_input_of_the_network():
    check_every_input_is_kept(load_model(tiny()), 300)


@pytest.mark.slow
@pytest.mark.checkpoint
@pytest.mark.parametrize(
    "name",
    [
        "cross-encoder/nli-deberta-v3-xsmall",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ],
)
def test_nor_does_it_with_a_real_tokenizer(name):
    check_every_input_is_kept(load_model(name), 2000)


def test_verdicts_are_those_of_plain_enumeration(attack):
    model, space = load_model(tiny("distilbert", seed=3)), Alike()
    model.network.classifier.bias.data[1] += 1
    texts = [" ".join(sentence.replace(",", "").split()[:4]) for sentence in SENTENCES]
    texts = [text for text in texts if text.replace(" ", "").isalpha()]
    result = attack(model, texts, attack="standard", threat=ALIKE, max_edits=2, budget=60)
    assert result.summary.outcomes["fooled"] > 0 < result.summary.outcomes["proved"]
    for row in result.rows():
        words = row.original[0].split()
        forms = itertools.product(*([word, *space.replacements(word, None)] for word in words))
        sized = [(sum(map(str.__ne__, words, each)), " ".join(each)) for each in forms]
        allowed = [(size, text) for size, text in sized if 0 < size <= 2]
        answers = model.predict([(text,) for _, text in allowed])
        sizes = [
            size for (size, _), answer in zip(allowed, answers, strict=True) if answer != row.label
        ]
        assert len(allowed) == 640
        assert (row.outcome, row.words_changed) == (
            ("fooled", min(sizes)) if sizes else ("proved", 0)
        )


def test_a_proof_reaches_a_set_far_larger_than_the_budget(attack):
    """Five words with ten forms each allow 161,050 texts, which the model reads in 242 ways."""
    row = only(attack(steady(), ["aa bb cc dd ee"], attack="standard", threat=ALIKE, max_edits=5))
    assert row.outcome == "proved"
    assert 242 < row.queries < 300


def test_edits_that_the_model_never_sees_are_a_proof_without_a_query(attack):
    class Unseen(Alike):
        def replacements(self, word, rng):
            return super().replacements(word, rng)[:5]

    row = only(attack(tiny(), ["aa bb"], attack="standard", threat=Threat("unseen", Unseen())))
    assert (row.outcome, row.queries, row.attempts[0].kinds) == ("proved", 1, {"custom": False})


def across_words():
    network, tokenizer = steady()
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("aa b", "c")
    return network, tokenizer


def with_a_phrase():
    network, tokenizer = steady()
    tokenizer.add_tokens(["aa bb"])
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    return network, tokenizer


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (across_words, {}),
        (with_a_phrase, {}),
        (lambda: steady("roberta"), {}),
        (steady, {"preprocess": "normalize"}),
        (steady, {"threat": Threat("limited", Alike(), [MaxAdded(99)])}),
    ],
)
def test_nothing_is_merged_where_a_word_may_depend_on_others(attack, build, options):
    options = {"attack": "standard", "threat": ALIKE, "max_edits": 2} | options
    row = only(attack(build(), ["aa bb cc"], **options))
    assert row.outcome == "proved"
    assert row.queries > 3 * 10 + 3 * 10**2


@pytest.mark.parametrize("architecture", ["bert", "electra"])
def test_a_network_runs_once_on_the_same_tokens(architecture):
    model, counts = load_model(tiny(architecture)), []
    texts = [("the film",), ("THE  film",), (f"t{ZERO}he film",), ("a film",)]
    scorer, expected = model.scorer("full", [("a",), ("b c",)]), model.logits(texts)
    table = model.network.get_input_embeddings()
    with table.register_forward_pre_hook(lambda _, given: counts.append(len(given[0]))):
        np.testing.assert_allclose(scorer.logits(texts), expected, atol=1e-4)
        np.testing.assert_allclose(scorer.logits(texts[::-1]), expected[::-1], atol=1e-4)
    assert sum(counts) == 2


def test_a_model_behind_a_cleaning_step_is_asked_once_about_each_cleaned_text(attack):
    def run(text):
        model = Keywords({"aa": 1}, 5)
        options = {
            "threat": ALIKE,
            "preprocess": lambda text: text.replace(ZERO, ""),
            "max_edits": 2,
        }
        return model, only(attack(model, [text], attack="standard", **options))

    model, row = run("aa bb cc")
    assert (row.outcome, row.queries) == ("proved", 1 + 3 * 10 + 3 * 10**2 + 3)
    assert repeats(model) <= {"aa bb cc"}
