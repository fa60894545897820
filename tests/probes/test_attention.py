"""The probes of a given model."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import special, stats
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import f1_score

import robustkit
from robustkit import InputError
from robustkit.models import load_model
from robustkit.probes.measures import jsd, kendall, kl, tvd
from robustkit.runs.session import Interrupted, RunSession
from robustkit.runs.stats import f1, f1_estimate, mean
from tests import toys
from tests.models.test_additive import untrained
from tests.models.test_attention_override import MODERN
from tests.toys import only

QUICK = {
    "explain": {"steps": 4},
    "agreement": {},
    "faithfulness": {"steps": 4},
    "permutation": {"shuffles": 5},
    "adversarial-attention": {"steps": 3},
}
TEXTS = ["a good film", "the plot is dull and the cast is bad", "fine", "it is a warm story"]


def numbers(value):
    if isinstance(value, dict | list):
        return [
            n
            for each in (value.values() if isinstance(value, dict) else value)
            for n in numbers(each)
        ]
    return [value]


def test_distances_against_their_definitions():
    a, b = np.array([0.7, 0.3, 0]), np.array([0.1, 0.5, 0.4])
    assert tvd(a, b) == pytest.approx(0.6)
    assert kl(a, b) == pytest.approx(stats.entropy(a, b))
    assert jsd(a, b) == pytest.approx(jensenshannon(a, b) ** 2)
    assert jsd(*torch.eye(2)).item() == pytest.approx(math.log(2))
    assert kendall(np.array([1.0, 2, 3]), np.array([1.0, 3, 2])).tau == pytest.approx(1 / 3)
    assert kendall(np.array([1, 1 + 1e-8]), np.array([1.0, 2])).tau is None


def test_estimates_against_the_libraries():
    values = [0.2, 0.5, 0.1, 0.9]
    found, expected = mean([*values, None]), stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high, found.count) == pytest.approx((*expected, 4))
    assert (mean([None]), mean([0.3]).low, mean(values, 0, 1).low) == (None, None, 0)
    labels, said = np.random.default_rng(0).integers(3, size=(2, 300))
    assert f1(labels, said, 3) == pytest.approx(f1_score(labels, said, average="macro"))
    labels, said = labels % 2, said % 2
    found = f1_estimate(labels, said, 2)
    assert found.value == pytest.approx(f1_score(labels, said))
    resampled = np.random.default_rng(1).integers(300, size=(2000, 300))
    scores = 2 * (labels & said)[resampled].sum(1) / (labels + said)[resampled].sum(1)
    assert [found.low, found.high] == pytest.approx(np.percentile(scores, [2.5, 97.5]), abs=0.015)
    assert f1_estimate(labels, said, 2, less=said).high == 0


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("kind", ["bilstm", "bert", "modernbert"])
def test_every_probe_gives_a_row_the_same_alone_and_in_a_batch(name, kind, probe, bilstm):
    config = MODERN | {"classifier_pooling": "mean"} if kind == "modernbert" else {}
    model = load_model(bilstm if kind == "bilstm" else toys.tiny(kind, **config))
    result = probe(name, model, [*TEXTS, "?!"], QUICK[name])
    alone = only(probe(name, model, TEXTS[:1], QUICK[name]))
    assert numbers(next(result.rows()).model_dump(exclude={"seconds"})) == pytest.approx(
        numbers(alone.model_dump(exclude={"seconds"})), abs=1e-4
    )
    assert [row.outcome for row in result.rows()] == ["measured"] * 4 + ["skipped"]
    assert result.summary.verdict in " ".join(str(robustkit.load(result.folder)).split())
    if name != "explain":
        assert result.summary.counts["undefined"] == 1  # the row of one word
        assert result.plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", [name for name in QUICK if name != "explain"])
def test_a_model_without_attention_is_refused_by_name(name, probe):
    with pytest.raises(InputError, match=rf"{name} needs .*attention"):
        probe(name, toys.Keywords({}), TEXTS)
    assert not Path("probe0").exists()


@pytest.mark.parametrize("name", ["agreement", "permutation"])
def test_constant_scores_give_null_and_are_counted(name, probe):
    result = probe(name, untrained("bilstm", "uniform"), TEXTS)
    assert result.summary.counts["undefined"] == 4
    assert None in next(iter(result.summary.figures.values())).values()
    assert "NaN" not in "".join(path.read_text() for path in result.folder.glob("*.json*"))


def test_agreement_follows_jain_and_wallace(probe, bilstm):
    model, text = load_model(bilstm, device="cpu"), TEXTS[1]
    network, words = model.network, text.split()
    ids = torch.tensor(model.tokenizer([(text,)])["input_ids"])
    embedded = network.embedding(ids).detach().requires_grad_()
    states = network.encoder(embedded, ids > 0)[0, 1:-1]
    attention = network.attention(states)[:, 0].softmax(0).detach()
    torch.sigmoid(network.classifier(attention @ states)).backward()
    gradient = (embedded * embedded.grad).sum(dim=2)[0, 1:-1].abs().detach()
    shorter = [(" ".join(words[:i] + words[i + 1 :]),) for i in range(len(words))]
    left_out = abs(model.probabilities(shorter) - model.probabilities([(text,)]))[:, 1]
    pairs = itertools.combinations((attention, gradient, left_out), 2)
    expected = [stats.kendalltau(*pair).statistic for pair in pairs]
    assert list(only(probe("agreement", model, [text])).tau.values()) == pytest.approx(expected)


def test_agreement_is_summarized_by_predicted_class(probe, bilstm):
    result = probe("agreement", bilstm, toys.reviews(10))
    taus = [row.tau["attention/gradient"] for row in result.rows() if row.prediction == "positive"]
    found = result.summary.by_class["positive"]["attention/gradient"]["tau"]
    assert (found.value, found.count) == pytest.approx((np.mean(taus), 5))
    assert "tau.attention/gradient" in result.to_pandas()


def test_faithfulness_by_hand(probe):
    model = toys.Keywords({"good": 2, "warm": 1, "dull": -0.5}, bias=0)
    result = probe(
        "faithfulness", model, ["a good warm dull"], {"methods": "leave-one-out", "draws": 400}
    )
    row, p = only(result), lambda odds: 1 / (1 + math.exp(-odds))
    # The top 1, 5, 10 and 20% of four words are one word, and 50% are two.
    assert row.comprehensiveness["leave-one-out"] == pytest.approx(
        p(2.5) - (4 * p(0.5) + p(-0.5)) / 5
    )
    assert row.sufficiency["leave-one-out"] == pytest.approx(p(2.5) - (4 * p(2) + p(3)) / 5)
    weights = (0, 2, 1, -0.5)
    one, two = ([p(2.5 - sum(c)) for c in itertools.combinations(weights, n)] for n in (1, 2))
    chance = p(2.5) - (4 * np.mean(one) + np.mean(two)) / 5
    assert row.comprehensiveness["random"] == pytest.approx(chance, abs=0.02)


def outputs(model, text, weights):
    """The probability of class 1 under each row of weights on the text's words."""
    padded = torch.nn.functional.pad(torch.as_tensor(weights, dtype=torch.float32), (1, 1))
    logits = model.focus([(text,)]).logits(padded[None, :, None, None].to(model.device))
    return logits[0].softmax(dim=1)[:, 1].numpy(force=True)


def test_permutation_against_every_order(probe, bilstm):
    model, text = load_model(bilstm), "the film is a bad plot"
    own = model.focus([(text,)]).weights.flatten()[1:-1].tolist()
    changes = abs(
        outputs(model, text, list(itertools.permutations(own))) - outputs(model, text, [own])
    )
    row = only(probe("permutation", model, [text], {"shuffles": 2000}))
    assert np.quantile(changes, 0.45) <= row.change <= np.quantile(changes, 0.55)
    assert row.peak == pytest.approx(max(own))
    assert row.removed == pytest.approx(abs(np.diff(outputs(model, text, [own, [0] * 6]))[0]))


def test_the_adversary_keeps_the_output_and_nears_the_best_of_a_grid(probe, bilstm):
    model, text = load_model(bilstm), "good film warm"
    row = only(probe("adversarial-attention", model, [text], {"candidates": 40}))
    own, found = np.array(row.attention), np.array(row.adversary)
    assert row.jsd == pytest.approx(jensenshannon(own, found) ** 2, abs=1e-5)
    assert row.change == pytest.approx(
        abs(np.diff(outputs(model, text, [row.attention, row.adversary]))[0]), abs=1e-5
    )
    assert row.change <= 0.05
    grid = np.array([(a, b, 50 - a - b) for a in range(51) for b in range(51 - a)]) / 50
    near = grid[abs(outputs(model, text, grid) - outputs(model, text, [row.attention])) <= 0.01]
    assert row.jsd >= 0.8 * jsd(near, own).max() > 0


def test_with_no_tolerance_the_adversary_finds_nothing(probe, bilstm):
    row = only(probe("adversarial-attention", bilstm, TEXTS[:1], {"steps": 2, "tolerance": 0}))
    assert (row.jsd, row.adversary) == (0, pytest.approx(row.attention))


def test_an_interrupted_probe_resumes_to_the_same_rows(probe, bilstm, monkeypatch):
    rows, append, calls = toys.reviews(9), RunSession.append, itertools.count()
    whole = probe("permutation", bilstm, rows, batch_size=1)

    def stop_once(self, record):
        if next(calls) == 4:
            raise KeyboardInterrupt
        append(self, record)

    monkeypatch.setattr(RunSession, "append", stop_once)
    with pytest.raises(Interrupted):
        probe("permutation", bilstm, rows, out="run", batch_size=1)
    Path("run/summary.json").unlink()  # as after a kill
    assert "Unfinished: 4 of 9 rows" in str(robustkit.load("run"))
    assert list(probe("permutation", bilstm, rows, out="run", batch_size=1).rows()) == list(
        whole.rows()
    )
    assert next(calls) == 10
    with pytest.raises(InputError, match="--seed was 0, now 1"):
        probe("permutation", bilstm, rows, out="run", seed=1)


def test_a_row_that_raises_costs_no_other_and_is_tried_again(cli):
    Path("m.py").write_text(
        "import os\n"
        "def f(texts):\n"
        "    assert os.path.exists('mended') or 'bomb' not in texts, 'boom'\n"
        "    return [[0, len(t) / 9 + os.path.exists('changed') + 2] for t in texts]\n"
    )
    Path("rows.txt").write_text("a bomb\nfine film\n")
    command = ("explain", "m.py:f", "rows.txt", "--set=explain.methods=leave-one-out", "--out=run")
    assert "Row 0 ended in error" in cli(*command, exits=3).stdout
    assert [row.outcome for row in robustkit.load("run").rows()] == ["error", "measured"]
    Path("mended").touch()
    assert json.loads(cli(*command, "--json").stdout)["counts"]["error"] == 0
    Path("changed").touch()
    assert "scores the saved rows differently" in cli(*command, exits=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["agrement", "MODEL"], "Did you mean 'agreement'"),
        (["agreement", "bilstm"], "needs a trained model"),
        (["agreement", "MODEL", "--epochs=2"], "does not use --epochs"),
        (["agreement", "MODEL", "--set=agreement.methods=attention"], "at least 2"),
        (["explain", "MODEL", "--set=explain.methods=atention"], "Did you mean 'attention'"),
        (["permutation", "MODEL", "--set=permutation.shuffles=0"], "greater than or equal to 1"),
        (["permutation", "MODEL", "--set=permutation.layer=0"], "a layer's number from 1"),
        (["permutation", "MODEL", "--set=permutation.layer=2"], "has 1 layer of"),
        (["explain", "MODEL", "--set=explain.permutations=5"], "multiple of 2"),
        (["uniform", "bilstm", "--train=rows.csv"], "does not use --text"),
    ],
)
def test_bad_arguments_are_named(arguments, message, cli, bilstm):
    arguments = [bilstm if each == "MODEL" else each for each in arguments]
    assert message in cli("probe", *arguments, "--text=a film", exits=2).stderr
    assert not Path("runs").exists()


def scaled(factor, classes):
    network, tokenizer = toys.tiny(id2label=dict(enumerate("abc"[:classes])))
    for weights in network.classifier.parameters():
        weights.data *= factor
    return network, tokenizer


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", list(QUICK)[1:])
def test_no_verdict_depends_on_the_scale_of_the_logits(name, classes, probe):
    own = QUICK[name] | ({"methods": "leave-one-out"} if name == "faithfulness" else {})
    sure, unsure = (
        probe(name, scaled(factor, classes), toys.SENTENCES[:6], own).summary
        for factor in (4, 1 / 16)
    )
    assert sure.verdict == unsure.verdict
    assert sure.figures != unsure.figures  # the paper's measures do


def test_nor_does_that_on_an_attacks_flips(attack, probe):
    swaps = toys.recipe({"the": ["a"]})
    run = attack(toys.Keywords({"the": 1}), ["the plot is dull", "the film is warm"], attack=swaps)
    own = {"methods": "leave-one-out", "target": "probability"}
    assert len({probe("explain", scaled(f, 3), run, own).summary.verdict for f in (4, 1 / 16)}) == 1


def test_the_margins_change_by_hand(probe, bilstm):
    model, text = load_model(bilstm), "bad plot"
    own = model.focus([(text,)]).weights.flatten()[1:-1].tolist()
    before, swapped, removed = special.logit(outputs(model, text, [own, own[::-1], [0, 0]]))
    rows = [only(probe("permutation", model, [text], {"shuffles": 1}, seed=s)) for s in range(4)]
    moved = max(rows, key=lambda row: row.margin_change)
    assert moved.margin_change == pytest.approx(min(abs(swapped / before - 1), 1), abs=1e-3)
    assert moved.margin_removed == pytest.approx(min(abs(removed / before - 1), 1), abs=1e-3)
    assert moved.flips == (swapped / before < 0)


def test_rows_of_an_earlier_format_are_measured_again(probe, bilstm):
    folder = probe("permutation", bilstm, TEXTS, out="run").folder
    header, results = folder / "run.json", folder / "results.jsonl"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 2}))
    results.write_text(results.read_text().replace('"margin_change"', '"unknown"'))
    assert "barely changes" in probe("permutation", bilstm, TEXTS, out="run").summary.verdict
