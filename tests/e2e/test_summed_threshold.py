"""Flips that split the probability between positive labels, and `--threshold A+B=P`."""

from pathlib import Path

import numpy as np
import pytest
import torch

import robustkit
from robustkit.attacks.engine.referee import AttackInstance
from robustkit.models import load_model
from tests import toys

LABELS = ["clean", "insult", "threat"]
SUM = "insult+threat"
SCORES = {
    "rude": [0.1, 0.8, 0.1],
    "mixed": [0.4, 0.31, 0.29],
    "curt": [0.2, 0.1, 0.7],
    "kind": [0.9, 0.05, 0.05],
    "even": [0.5, 0.2, 0.3],
}
SWAPS = {"rude": ["mixed"], "curt": ["kind"]}
ROWS = [("rude", "insult"), ("curt", "threat"), ("mixed", "clean"), ("kind", "clean")]


def moderator(texts):
    return [SCORES.get(text.split()[0] if text.split() else "", SCORES["kind"]) for text in texts]


@pytest.fixture
def detect(attack):
    def run(model=moderator, data=ROWS, **options):
        usual = {"labels": LABELS, "positive": "insult,threat", "attack": toys.recipe(SWAPS)}
        return attack(model, data, **usual | options)

    return run


def shown(result):
    return " ".join(str(result).split())


def test_the_summary_counts_the_split_flips_and_names_the_option(detect):
    result = detect()
    split = result.summary.split_flips
    assert (split.threshold, split.rate.count, split.rate.total) == (0.5, 1, 2)
    for text in (shown(result), robustkit.report(result, out="r.html").read_text()):
        assert "1 of 2 flips" in text
        assert f"give --threshold {SUM}=0.5." in text


@pytest.mark.parametrize(
    ("threshold", "tested", "split"), [(0.35, 0.35, 1), (0.65, 0.65, 0), ("insult=0.35", 0.5, 1)]
)
def test_the_sum_is_tested_against_the_highest_threshold(detect, threshold, tested, split):
    result = detect(threshold=threshold)
    found = result.summary.split_flips
    assert (found.threshold, found.rate.count) == (tested, split)
    assert ("Split between labels" in shown(result)) == bool(split)


def test_nothing_is_counted_where_there_is_no_sum(detect):
    assert detect(positive="insult").summary.split_flips is None
    assert detect(outputs="multilabel").summary.split_flips is None


@pytest.mark.parametrize("key", [SUM, "Threat + INSULT", "1+2"])
def test_a_sum_decides_flips_proofs_false_positives_and_replays(detect, key):
    Path("swaps.tsv").write_text("rude\tmixed\ncurt\tkind\n")
    options = {"attack": "standard", "synonyms": "swaps.tsv", "max_edit_rate": 1}
    result = detect(threshold=f"{key}=0.5", **options)
    assert [row.outcome for row in result.rows()][:2] == ["proved", "fooled"]
    assert result.summary.false_positive_rate.count == 1
    assert result.summary.split_flips is None
    assert [row.scores_before for row in result.rows()] == [SCORES[text] for text, _ in ROWS]
    assert robustkit.verify(result, moderator).passed
    replay = robustkit.verify(detect(**options), moderator, threshold=f"{key}=0.5")
    assert [each.index for each in replay.mismatches] == [0]


def test_a_sum_at_its_threshold_fires_as_its_likeliest_label():
    model = load_model(moderator, labels=LABELS, threshold={SUM: 0.5})
    texts = [(word,) for word in SCORES]
    assert model.predict(texts) == ["insult", "insult", "threat", "clean", "threat"]
    np.testing.assert_allclose(model.probabilities(texts), list(SCORES.values()))


def test_sums_beside_other_thresholds_follow_the_rule_and_keep_the_scores():
    scores = np.random.default_rng(0).dirichlet(np.ones(7), 300)
    model = load_model(
        lambda texts: scores[list(map(int, texts))],
        positive=["2", "3", "4", "5", "6"],
        threshold={"": 0.3, "2+3": 0.5, "4+5": 0.4},
    )
    texts = [(str(row),) for row in range(300)]
    fires = scores[:, 2:4].sum(1) >= 0.5
    fires |= (scores[:, 4:6].sum(1) >= 0.4) | (scores[:, 6] >= 0.3)
    answers = np.array(list(map(int, model.predict(texts))))
    np.testing.assert_array_equal(answers >= 2, fires)
    np.testing.assert_array_equal(answers[~fires], scores[~fires, :2].argmax(1))
    np.testing.assert_allclose(model.probabilities(texts), scores, atol=1e-9)


def test_a_search_follows_the_sum_and_its_gradient(detect, monkeypatch):
    goals, build = [], AttackInstance.__init__

    def spy(self, text, goal, *rest):
        goals.append(goal)
        build(self, text, goal, *rest)

    monkeypatch.setattr(AttackInstance, "__init__", spy)
    pair, texts = toys.tiny(id2label=dict(enumerate(LABELS))), [(t,) for t in toys.SENTENCES]
    plain = load_model(pair)
    sums = plain.probabilities(texts)[:, 1:].sum(1)
    mark = float(np.quantile(sums, 0.3))
    rows = [(text, "insult") for text in toys.SENTENCES[:8]]
    result = detect(pair, rows, threshold={SUM: mark}, attack="standard", threat="typo", budget=100)
    flips = [tuple(row.adversarial) for row in result.successes()]
    assert (plain.probabilities(flips)[:, 1:].sum(1) < mark).all()
    assert any(row.attempts[0].stages == ["gradient"] for row in result.successes())

    model, goal = load_model(pair, threshold={SUM: mark}), goals[0]
    logits = model.logits(texts)
    odds = np.log(sums / (1 - sums)) - np.log(mark / (1 - mark))
    np.testing.assert_allclose(goal.objective(logits), -odds, atol=1e-4)
    slope = torch.tensor(goal.gradient(logits[:1]))
    (ours,) = model.gradients(texts[:1], lambda x: (x * slope).sum(1))
    (theirs,) = plain.gradients(texts[:1], lambda x: x[:, 0] - x[:, 1:].logsumexp(1))
    torch.testing.assert_close(ours.values, theirs.values, atol=1e-4, rtol=1e-3)


def test_a_class_with_a_plus_in_its_name_is_no_sum(detect):
    names, rows = ["C", "C++", "C+Go"], [("rude", 1), ("curt", 2)]
    model = load_model(moderator, labels=names, threshold={"C++": 0.3, "C+Go": 0.9})
    assert model.predict([("mixed",), ("curt",)]) == ["C++", "C"]
    assert "--threshold 1+2=0.5" in shown(detect(data=rows, labels=names, positive=names[1:]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--threshold insult+thraet=0.5", "Did you mean 'threat'"),
        ("--threshold insult+=0.5", "an empty label"),
        ("--threshold insult+insult=0.5", "names insult twice"),
        (f"--threshold {SUM}=0.5,threat=0.3", "names threat twice"),
        (f"--threshold clean+{SUM}=0.5", "only some are positive"),
        (f"--threshold {SUM}=0.5,clean=0.5", "covers every class"),
        (f"--threshold {SUM}=1.5", "--threshold cannot be"),
        (f"--threshold {SUM}", "--threshold cannot be"),
        (f"--threshold {SUM}=0.5 --outputs multilabel", "their sum is not a probability"),
    ],
)
def test_a_sum_that_cannot_be_meant_exits_2(cli, options, message):
    Path("m.py").write_text("def predict(texts):\n    return [[0.2, 0.5, 0.3] for _ in texts]\n")
    common = ["--text=rude", f"--labels={','.join(LABELS)}", "--positive=insult,threat"]
    done = cli("attack", "m.py:predict", *common, "--threat=typo", *options.split(), exits=2)
    assert message in " ".join(done.stderr.split())
