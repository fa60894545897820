"""Small victims and random options, against a search of every allowed text."""

import itertools
import random
import unicodedata
import zlib

import numpy as np
import pytest
from scipy.special import softmax

import robustkit
from robustkit.attacks import Cap, Threat
from robustkit.auditing.auditor import AuditSession
from tests.toys import Table, tiny

WORDS = ["aa", "bb", "cc", "dd", "ee", "ff", "it", "so"]
TABLES = [
    {word: [word + "x", word + "y"] for word in WORDS[:4]},
    {word: [word + "z"] for word in WORDS[2:6]},
]


class Victim:
    """Each word adds to each class's logit, and a hash of the whole text adds what no search can
    follow. `form` is how it answers."""

    def __init__(self, rng, form, scale=1):
        self.form, self.scale, self.classes = form, scale, rng.choice([2, 3])
        self.ruggedness = rng.choice([0, 0.3, 1])
        self.weights = {w: np.array([rng.gauss(0, 1) for _ in range(self.classes)]) for w in WORDS}
        drift = rng.choice([0.1, 0.5])
        for word, suffix in itertools.product(WORDS, "xyz"):
            shift = [rng.gauss(0, drift) for _ in range(self.classes)]
            self.weights[word + suffix] = self.weights[word] + shift

    def logits(self, text):
        rng = random.Random(zlib.crc32(text.encode()))
        noise = [self.ruggedness * rng.random() for _ in range(self.classes)]
        return self.scale * (
            sum(self.weights.get(word, 0) for word in text.split()) + np.array(noise)
        )

    def answer(self, text):
        return int(self.logits(text).argmax())

    def __call__(self, texts):
        logits = np.array([self.logits(text) for text in texts])
        if self.form == "labels":
            return logits.argmax(axis=1)
        return logits if self.form == "logits" else softmax(logits, axis=1).astype(np.float32)


def scenario(seed, scale=1):
    rng = random.Random(seed)
    victim = Victim(rng, rng.choice(["logits", "probabilities", "labels"]), scale)
    texts = [" ".join(rng.choices(WORDS, k=rng.randint(1, 5))) for _ in range(rng.choice([8, 32]))]
    rows = [(t, victim.answer(t) if rng.random() < 0.9 else 0) for t in texts]
    tables, cap = rng.choice([TABLES[:1], TABLES[1:], TABLES]), rng.randint(1, 3)
    threats = [
        Threat(f"table{n}", Table(table), cap=Cap(words=cap)) for n, table in enumerate(tables)
    ]
    options = {
        "threat": threats if len(threats) > 1 else threats[0],
        "attack": rng.choice(["standard", "standard", "hard-label", "hard-label,standard"]),
        "budget": rng.choice([None, None, 3, 12, 40]),
        "labels": list(range(victim.classes)),
        "seed": rng.randrange(9),
    }
    if victim.form != "labels" and rng.random() < 0.2:
        options["attack"] = "pwws"
    return victim, rows, options, [truly_holds(victim, *row, tables, cap) for row in rows]


def truly_holds(victim, text, label, tables, cap):
    words = text.split()
    choices = [[word, *(new for table in tables for new in table.get(word, ()))] for word in words]
    texts = (
        each for each in itertools.product(*choices) if sum(map(str.__ne__, each, words)) <= cap
    )
    return all(victim.answer(" ".join(each)) == label for each in texts)


@pytest.mark.parametrize("seed", range(60))
def test_a_gate_never_passes_where_exhaustive_search_fails_it(attack, seed):
    victim, rows, options, truth = scenario(seed)
    just_too_high = min(np.mean(truth) + 1e-6, 1)
    result = attack(victim, rows, fail_under=just_too_high, **options)
    assert all(truth) or not result.summary.passed
    for row in result.rows():
        assert row.outcome != ("fooled" if truth[row.index] else "proved")


def test_the_gate_of_those_scenarios_can_pass(attack):
    scenarios = [scenario(seed) for seed in range(12)]
    passed = [attack(v, rows, fail_under=0.2, **o).summary.passed for v, rows, o, _ in scenarios]
    assert sum(passed) >= 3


@pytest.mark.parametrize("seed", range(100, 140))
def test_multiplying_the_logits_by_100_never_raises_robust_accuracy(attack, seed):
    def robust(scale):
        victim, rows, options, _ = scenario(seed, scale)
        # Probabilities that round to 0 and 1 leave a small budget blind: see the next test.
        budget = options["budget"] if victim.form != "probabilities" else None
        options |= {"attack": "standard", "budget": budget}
        return attack(victim, rows, **options).summary.robust_accuracy.value

    assert robust(100) <= robust(1)


@pytest.mark.parametrize("seed", range(100, 120))
def test_under_any_budget_it_never_helps_a_row_that_can_be_flipped_through_the_gate(attack, seed):
    victim, rows, options, truth = scenario(seed, 100)
    result = attack(victim, rows, **options | {"attack": "standard", "budget": 3 + seed % 20})
    assert all(truth[row.index] for row in result.rows() if row.outcome in ("survived", "proved"))


@pytest.mark.parametrize("seed", range(3))
def test_nor_does_it_in_a_network_whose_texts_are_too_many_to_list(attack, seed):
    def robust(scale):
        network, tokenizer = tiny("distilbert", seed=seed)
        for weights in network.classifier.parameters():
            weights.data *= scale
        texts = ["a warm and clever film about friendship and family", "the plot drags badly"]
        rows = [(text, label) for text in texts for label in (0, 1)]
        options = {"attack": "standard", "threat": "typo", "max_edits": 3}
        return attack((network, tokenizer), rows, **options).summary.robust_accuracy.value

    assert robust(100) <= robust(1)


KEYWORD = "lottery"
MAIL = [(f"{word} {n}", word == KEYWORD) for n in range(12) for word in (KEYWORD, "tea")]
KINDS = ("homoglyph", "zero-width", "leetspeak", "spacing")


def kind_of(text):
    """The kind of edit that was made to the keyword, told from the text alone."""
    word = text.rpartition(" ")[0]
    signs = {
        "zero-width": any(unicodedata.category(c) == "Cf" for c in word),
        "homoglyph": not word.isascii(),
        "leetspeak": not word.replace(" ", "").isalpha(),
        "spacing": " " in word,
        "typo": word != KEYWORD,
    }
    return next((kind for kind, is_there in signs.items() if is_there), None)


def filter_with(weak):
    """A filter that each kind of edit evades on the rows that `weak` lists for it."""

    def fires(text):
        word, _, number = text.rpartition(" ")
        return word != "tea" and number not in map(str, weak.get(kind_of(text), ()))

    return lambda texts: [0.9 if fires(text) else 0.1 for text in texts]


def audit(weak, out, **options):
    options |= {"parts": "typo,transforms", "set": {"transforms.kinds": ",".join(KINDS)}}
    return robustkit.audit(
        filter_with(weak), MAIL, positive="1", out=out, progress=False, **options
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_gate_never_passes_a_model_that_is_clearly_worse_under_any_one_attack(seed, monkeypatch):
    """Another kind already breaks every row, and all but the fallen kind may get better."""
    monkeypatch.setattr(AuditSession, "on_finish", lambda session: None)  # the page is slow
    rng, kinds = random.Random(seed), ("typo", *KINDS)
    fallen = kinds[seed]
    masking = rng.choice([kind for kind in kinds if kind != fallen])
    before = {kind: set(rng.sample(range(12), rng.randint(0, 12))) for kind in kinds}
    before |= {masking: set(range(12)), fallen: set(rng.sample(range(12), 2))}
    better = {kind: {n for n in rows if rng.random() < 0.7} for kind, rows in before.items()}
    worse = better | {masking: before[masking], fallen: set(range(12)) - {rng.randrange(12)}}
    assert audit(before, "before").summary.robust_recall.count == 0
    (gate,) = audit(worse, "worse", baseline="before").summary.gates
    assert (gate.passed, f"under {fallen}" in gate.message) == (False, True)
    assert audit(better, "better", baseline="before").summary.passed


def test_in_a_union_a_later_threat_does_not_hide_the_fall_of_an_earlier_one(attack):
    def run(weak, **options):
        options |= {"attack": "standard", "threat": "typo,unicode", "positive": "1"}
        return attack(filter_with(dict.fromkeys(weak, range(12))), MAIL, **options)

    baseline = run(["homoglyph"]).folder
    worse = run(["homoglyph", "typo"], baseline=baseline)
    (typo,) = (each for each in worse.run.comparison.scopes if each.kind == "typo")
    assert (worse.summary.passed, typo.rows, typo.newly_failed) == (False, 12, 12)
    assert run(["zero-width"], baseline=baseline).summary.passed
