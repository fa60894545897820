import json
from pathlib import Path

import numpy as np
import pytest
import torch
from captum.attr import LayerGradientXActivation, LayerIntegratedGradients
from rich.console import Console

import robustkit
from robustkit import InputError
from robustkit.models import Ability, Model, load_model
from robustkit.models.base import Embedded
from robustkit.probes.attribution.methods import DEFAULT_METHODS, rollout
from robustkit.probes.inputs import Subject
from robustkit.text import Text
from tests import toys
from tests.models.test_attention_override import MODERN
from tests.toys import only

ALONE = {"methods": "leave-one-out"}
GRADIENTS = {"methods": "gradient,integrated-gradients"}


class Bag(Model):
    """A word's embedding is its length, and class 1's logit is `curve` of their sum."""

    classes, abilities = ("a", "b"), frozenset({Ability.SCORES, Ability.GRADIENTS})

    def __init__(self, curve):
        self.curve = curve

    def embedded(self, texts, scorer=None):
        words = [Text(text).words for text in texts]
        lengths = [torch.tensor([float(len(word.text)) for word in each]) for each in words]
        vectors = torch.nn.utils.rnn.pad_sequence(lengths, batch_first=True)[..., None]

        def logits(given):
            return torch.nn.functional.pad(self.curve(given.sum(dim=2)), (1, 0))

        return Embedded([[w[:3] for w in each] for each in words], vectors, 0 * vectors, logits)

    def logits(self, texts):
        embedded = self.embedded(texts)
        return embedded.logits(embedded.vectors[None])[0].double().numpy()


def test_on_a_linear_model_every_signed_method_is_exact(probe):
    methods = {"methods": "gradient,integrated-gradients,leave-one-out"}
    for row in probe("explain", Bag(lambda x: -x / 2), ["a bb, cccc", "ddd"], methods).rows():
        assert row.prediction == "a"
        assert row.converged
        for scores in row.scores.values():
            assert scores == pytest.approx([len(word.text) / 2 for word in row.words], abs=1e-5)


def test_a_saturated_model_with_four_steps_is_flagged(probe):
    model = Bag(lambda x: 5 * torch.tanh(9 * x))
    result = probe("explain", model, ["a bb cccc"], GRADIENTS | {"steps": 4})
    assert only(result).convergence_error == pytest.approx(5, abs=0.1)
    assert result.summary.counts["unconverged"] == 1
    assert "not converged" in str(result)
    assert "from a text of zeros" in str(result)
    assert only(probe("explain", model, ["a bb cccc"], GRADIENTS | {"steps": 200})).converged


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "modernbert", "bilstm"])
def test_batches_give_what_captum_gives_row_by_row(architecture, probe, bilstm):
    config = MODERN if architecture == "modernbert" else {}
    source = bilstm if architecture == "bilstm" else toys.tiny(architecture, **config)
    model = load_model(source, device="cpu")
    network, texts = model.network, ["Unwatchably dull, isn't it?", "a good film", "so so"]
    for row in probe("explain", model, texts, GRADIENTS | {"steps": 12}).rows():
        batch, own = (
            model.tokenizer.raw(row.original, return_tensors="pt"),
            model.classes.index(row.prediction),
        )
        ids, table = batch["input_ids"], network.get_input_embeddings()

        def odds(ids, own=own):
            logits = network(input_ids=ids, attention_mask=torch.ones_like(ids)).logits
            return logits[:, own] - logits[:, 1 - own]

        baseline = torch.cat([ids[:, :1], 0 * ids[:, 1:-1], ids[:, -1:]], dim=1)
        if architecture == "roberta":  # RoBERTa derives positions from the token ids.
            baseline = ids.where(baseline > 0, 1)
            table.weight.data[1] = table.weight.data[0]
        integral, delta = LayerIntegratedGradients(odds, table).attribute(
            ids, baseline, n_steps=12, return_convergence_delta=True
        )
        product = LayerGradientXActivation(odds, table).attribute(ids)
        assert row.convergence_error == pytest.approx(abs(delta.item()), abs=1e-3)
        for method, by_token in (("gradient", product), ("integrated-gradients", integral)):
            tokens = [
                {batch.char_to_token(c) for c in range(w.start, w.end)} - {None} for w in row.words
            ]
            expected = [by_token[0, list(each)].sum().item() for each in tokens]
            assert row.scores[method] == pytest.approx(expected, abs=1e-3)


def test_rollout_by_hand():
    swap, second = [[0, 1], [1, 0]], [[0, 1], [0, 1]]
    assert rollout(np.array([second, swap])).tolist() == [[0.25, 0.75], [0.25, 0.75]]


def test_attention_is_the_pooled_row_summed_into_words(probe):
    model = load_model(toys.tiny())
    row = only(probe("explain", model, ["zq film!"], {"methods": "attention"}))
    first, z, q, film, mark, last = (
        model.attention([("zq film!",)])[0].values[-1, :, 0].mean(dim=0).tolist()
    )
    assert row.scores["attention"] == pytest.approx(
        [(z + q) / (z + q + film), film / (z + q + film)]
    )
    assert row.outside["attention"] == pytest.approx(first + mark + last)


@pytest.mark.parametrize(
    ("text", "dropped", "left"),
    [
        ("A fine, warm film.", [0], "fine, warm film."),
        ("A fine, warm film.", [1, 3], "A, warm."),
        ("A fine film", [0, 1], "film"),
        ("is 很好吃 so", [1], "is 好吃 so"),
    ],
)
def test_a_deleted_word_takes_one_space_with_it(text, dropped, left):
    model = load_model(toys.Keywords({}))
    model.prepare([(text,)])
    (case,) = Subject(model, []).cases([(text,)])
    assert case.without(dropped) == (left,)


def test_a_function_needs_the_method_that_it_can_give(probe):
    model = toys.Keywords({"good": 2, "dull": -0.25})
    with pytest.raises(InputError, match=r"explain needs gradients, attention.*leave-one-out"):
        probe("explain", model, own={"methods": DEFAULT_METHODS}, text="good but dull")
    row = only(probe("explain", model, [("good but", "dull", 1)], ALONE))
    assert row.scores["leave-one-out"] == pytest.approx([2, 0, -0.25])
    assert [(word.field, word.start) for word in row.words] == [(0, 0), (0, 5), (1, 0)]


def test_words_past_the_length_limit_are_marked_and_change_no_score(probe, checkpoint):
    own = {"methods": DEFAULT_METHODS}
    result = probe("explain", checkpoint, ["the film is a warm story too"], own, max_length=5)
    cut, short = only(result), only(probe("explain", checkpoint, ["the film is"], own))
    assert cut.truncated
    for method in DEFAULT_METHODS:
        assert cut.scores[method][3:] == [None] * 4
        assert cut.scores[method][:3] == pytest.approx(short.scores[method], abs=1e-4)
    assert "4 cut off" in " ".join(str(result).split())


def test_the_heat_map_has_colour_and_users_text_stays_text(probe):
    result = probe("explain", toys.Keywords({"good": 2}), ["[red]good\x1b[2J <b>"], ALONE)
    console = Console(force_terminal=True, color_system="truecolor", width=100)
    with console.capture() as shown:
        console.print(result)
    assert "48;2;90;160;230mgood" in shown.get()
    assert "\x1b[2J" not in shown.get()
    assert "[red]good\\x1b[2J <b>" in str(result)
    assert "<b>" not in result._repr_html_()


def test_an_attacks_shift_by_hand(attack, probe):
    model = toys.Keywords({"good": 3, "plot": 1, "really": 1, "poor": -6}, bias=0)
    run = attack(model, ["no flip", "a good plot"], attack=toys.recipe({"good": ["really poor"]}))
    result = probe("explain", model, run, ALONE)
    row = only(result)
    assert (row.index, row.adversarial.text) == (1, ["a really poor plot"])
    assert row.adversarial.scores["leave-one-out"] == pytest.approx([0, -1, 6, -1])
    shift = row.shift["leave-one-out"]
    assert (shift.edited_before, shift.edited_after) == pytest.approx((3 / 4, 7 / 8))
    assert (shift.tvd, shift.tau) == pytest.approx((1 / 8, 1))
    assert shift.shuffled_tvd > 0.3
    assert result.summary.figures["leave-one-out shift"]["tvd"].value == shift.tvd


def test_the_commands_take_an_attacks_folder(cli, attack, bilstm):
    swaps = toys.recipe({"good": ["bad"], "bad": ["good"]})
    run = attack(bilstm, toys.reviews(12), attack=swaps)
    flips = run.summary.success_rate.count
    assert "After the attack" in cli("explain", bilstm, run.folder).stdout
    summary = json.loads(cli("probe", "agreement", bilstm, run.folder, "--json", "--out=a").stdout)
    assert summary["figures"]["attention shift"]["tvd"]["count"] == flips > 0
    assert "The attack moves" in summary["verdict"]
    assert robustkit.load("a").plot == Path("a/plot.png")
    assert (
        "Only explain and agreement"
        in cli("probe", "permutation", bilstm, run.folder, exits=2).stderr
    )
    assert "a run of train" in cli("explain", bilstm, bilstm, exits=2).stderr
    assert "a run of agreement" in cli("verify", "a", exits=2).stderr
    unbroken = attack(bilstm, ["a film"], attack=swaps)
    assert "no flip" in cli("explain", bilstm, unbroken.folder, exits=2).stderr


@pytest.mark.parametrize("name", ["explain", "agreement"])
def test_edits_that_flipped_another_model_are_reported_apart(attack, probe, name):
    swaps = toys.recipe({"good": ["okay"], "fine": ["fair"]})
    texts = ["a good plot", "the good plot", "a fine plot"]
    run = attack(toys.Keywords({"good": 1, "fine": 1}), texts, attack=swaps)
    other = toys.Keywords({"good": 2, "okay": 1, "fine": 2, "plot": 0.25})
    result = probe(name, other, run, {"methods": "leave-one-out,shapley"})
    assert [row.flipped for row in result.rows()] == [False, False, True]
    figures, verdict = result.summary.figures, result.summary.verdict
    assert figures["shapley shift"]["tvd"].count == 1
    assert figures["shapley shift, same answer"]["tvd"].value == pytest.approx(2 / 2.25 - 1 / 1.25)
    assert "On the 1 of 3 rows where the edits change" in verdict
    assert "On the 2 of 3 rows where this model's answer stays" in verdict


@pytest.mark.parametrize("threshold", [0.5, 0.7])
def test_a_multi_label_detector_is_explained_by_one_labels_own_logit(probe, threshold):
    def moderator(texts):
        logits = np.array([[4 * ("idiot" in t) - 1, 2 * ("kill" in t) - 3] for t in texts])
        return 1 / (1 + np.exp(-logits - [0, 2]))

    options = {"labels": "insult,threat", "positive": "insult,threat", "outputs": "multilabel"}
    options["threshold"] = threshold
    texts = ["idiot kill", "kill them"]
    both, one = probe("explain", moderator, texts, {"methods": "shapley"}, **options).rows()
    assert (both.prediction, one.prediction) == ("insult", "threat")
    assert both.scores["shapley"] == pytest.approx([4, 0], abs=1e-6)
    assert one.scores["shapley"] == pytest.approx([2, 0], abs=1e-6)
    assert both.bias["shapley"] == pytest.approx(-1)
    row = only(probe("faithfulness", moderator, texts[:1], ALONE, **options))
    assert row.sufficiency["leave-one-out"] == pytest.approx(0, abs=1e-6)


def test_so_is_a_multi_label_network_by_its_gradients(probe):
    pair = toys.tiny(problem_type="multi_label_classification", id2label=dict(enumerate("abc")))
    own, text = {"methods": "gradient,decomposition"}, ["a warm and clever film"]
    found = only(probe("explain", pair, text, own, positive="a,b,c", threshold=1e-3))
    alone = only(probe("explain", pair, text, own, positive=found.prediction, threshold=1e-3))
    for method, scores in alone.scores.items():
        assert found.scores[method] == pytest.approx(scores, abs=1e-5)


def test_explain_takes_the_studys_methods_that_fit_the_model(probe, checkpoint, bilstm):
    def methods(model):
        return list(next(probe("explain", model, text="a good film").rows()).scores)

    assert methods(checkpoint) == ["decomposition", "leave-one-out", "attention-gradient"]
    assert methods(bilstm)[:2] == ["integrated-gradients", "leave-one-out"]
    assert methods(toys.Keywords({"good": 1})) == ["leave-one-out"]


def test_a_target_is_explained_in_place_of_the_prediction(probe, checkpoint):
    def model(texts):
        return [[0.0, 3.0 * ("good" in text), -1.0 * ("film" in text)] for text in texts]

    options = {"text": "good film", "labels": "a,b,c", "outputs": "logits"}
    result = probe("explain", model, own={"target": "margin"}, target="c", **options)
    (row,) = result.rows()
    assert (row.prediction, row.target, row.scores) == ("b", "c", {"leave-one-out": [-3, -1]})
    assert "explained for c" in str(result)
    one, other = (
        next(probe("explain", checkpoint, text="a good film", target=n).rows()) for n in (0, 1)
    )
    assert one.scores["decomposition"] == pytest.approx([-s for s in other.scores["decomposition"]])
    with pytest.raises(robustkit.InputError, match="--target"):
        probe("explain", model, target="d", **options)
    with pytest.raises(robustkit.InputError, match="does not use --target"):
        probe("agreement", checkpoint, text="a", target=0)
