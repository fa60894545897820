import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import robustkit
from robustkit import InputError, RobustkitError
from robustkit.models import load_model
from robustkit.runs.session import Interrupted
from robustkit.runs.train import Schedule
from robustkit.training import loop, model_init
from robustkit.training.splits import Example, hold_out
from robustkit.training.task import TrainingTask
from tests import toys

ROWS, DEV = toys.reviews(96), toys.reviews(24, seed=1)


def train(model, rows=ROWS, out="model", **options):
    usual = {"dev": DEV, "epochs": 2, "progress": False}
    usual |= {"vectors": "random"} if model in ("bilstm", "cnn", "average") else {}
    return robustkit.train(model, rows, out=out, **usual | options)


def weights(result):
    return load_file(result.folder / "model.safetensors")


def same(a, b):
    return all(torch.equal(value, b[name]) for name, value in a.items())


def at_step(monkeypatch, number, act):
    """`act` replaces the loss at one step."""
    step, calls = TrainingTask.step, iter(range(1, 10**6))

    def stepping(*arguments):
        loss = step(*arguments)
        return act() if next(calls) == number else loss

    monkeypatch.setattr(TrainingTask, "step", stepping)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("encoder", ["bilstm", "cnn", "average"])
def test_each_of_the_papers_models_learns_and_can_be_attacked_and_probed(encoder, attack, probe):
    result = train(encoder, epochs=4, set={"train.learning_rate": 0.01})
    assert result.summary.dev.accuracy > 0.9
    assert result.run.model.classes == ("negative", "positive")
    swap = toys.recipe({"good": ["awful"]})
    assert toys.only(attack(result, text="a good film", attack=swap)).adversarial == [
        "a awful film"
    ]
    rows = probe("explain", result, ["a good film", "a awful film"]).rows()
    both = [a + b for a, b in zip(*(row.scores["leave-one-out"] for row in rows), strict=True)]
    assert max(both) == both[1] > 0


@pytest.mark.parametrize("name", ["geometry", "a2t"])
def test_gradient_attacks_run_on_the_papers_models(name, bilstm, attack):
    result = attack(bilstm, DEV[:4], attack=name, threat="typo")
    assert result.summary.outcomes["error"] == 0
    assert result.summary.queries > 4


def test_one_batch_moves_the_weights_as_a_plain_loop_does():
    network, tokenizer = toys.tiny(hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    before = copy.deepcopy(network.state_dict())
    schedule = {"learning_rate": 1e-3, "weight_decay": 0, "warmup": 0, "clip": 0.5}
    result = train(
        (network, tokenizer), ROWS[:8], epochs=1, precision="full", set={"train": schedule}
    )
    assert same(before, network.state_dict())

    batch = tokenizer([text for text, _ in ROWS[:8]], padding=True, return_tensors="pt")
    loss = network(**batch, labels=torch.tensor([0, 1] * 4)).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
    torch.optim.Adam(network.parameters(), 1e-3).step()
    assert next(result.rows()).loss == pytest.approx(loss.item(), rel=1e-5)
    for name in ("classifier.weight", "bert.embeddings.word_embeddings.weight"):
        torch.testing.assert_close(
            weights(result)[name], network.state_dict()[name], atol=2e-5, rtol=0
        )


def test_the_rate_rises_and_falls():
    schedule = Schedule(learning_rate=6, warmup=0.4)
    assert [loop.learning_rate(schedule, step, 5) for step in range(5)] == [2, 4, 6, 4, 2]


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_an_encoder_gets_a_head_and_plain_transformers_loads_the_result(architecture):
    folder = toys.save(toys.tiny(architecture, kind=transformers.AutoModel), "encoder")
    rows = [(text, ("Ham", "spam", "other")[i % 3]) for i, (text, _) in enumerate(ROWS[:30])]
    result = train(folder, rows, dev=None, epochs=1, set={"train.learning_rate": 1e-9})
    network = transformers.AutoModelForSequenceClassification.from_pretrained("model")
    assert network.config.id2label == {0: "Ham", 1: "other", 2: "spam"}
    start = transformers.AutoModel.from_pretrained(folder).get_input_embeddings().weight
    torch.testing.assert_close(network.get_input_embeddings().weight, start)
    assert (result.run.train_rows, result.run.dev_rows) == (27, 3)
    assert json.loads(Path("model/tokenizer.json").read_text())["padding"] is None


def test_the_best_epoch_is_kept_and_patience_ends_the_run():
    contrary = [(text, "negative" if label == "positive" else "positive") for text, label in DEV]
    schedule = {"select": "loss", "patience": 2, "learning_rate": 0.01}
    result = train("average", dev=contrary, epochs=9, set={"train": schedule})
    # The first epoch is the least wrong, but the papers never keep it.
    assert [epoch.best for epoch in result.rows()] == [True, True, False, False]
    assert result.summary.best_epoch == 2
    scores = load_model("model").probabilities([(text,) for text, _ in contrary])
    right = torch.tensor(scores[range(24), [1, 0] * 12])
    assert -right.log().mean().item() == pytest.approx(result.summary.dev.loss, rel=1e-4)


def test_a_seed_fixes_the_weights_and_leaves_torchs_own_generator_alone():
    state = torch.get_rng_state()
    first, again, other = (train("cnn", out=f"m{i}", seed=s) for i, s in enumerate((1, 1, 2)))
    assert same(weights(first), weights(again))
    assert not same(weights(first), weights(other))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("model", ["bilstm", "transformer"])
def test_a_run_resumed_inside_an_epoch_equals_an_uninterrupted_one(model, checkpoint, monkeypatch):
    model = checkpoint if model == "transformer" else model
    whole = train(model, out="whole", epochs=3)
    monkeypatch.setattr(loop, "_SAVE_EVERY", 0)
    at_step(monkeypatch, 5, interrupt)
    with pytest.raises(Interrupted) as stop:
        train(model, epochs=3)
    assert robustkit.load(stop.value.folder).summary.epochs == 1
    assert "Unfinished: 1 of 3 epochs" in str(robustkit.load(stop.value.folder))
    at_step(monkeypatch, 6, interrupt)  # five steps are left
    resumed = train(model, epochs=3)
    assert list(resumed.rows()) == list(whole.rows())
    assert same(weights(resumed), weights(whole))
    assert not Path("model/resume.safetensors").exists()


KILLED = """
import os, signal, robustkit
from robustkit.training import loop
from tests.training.test_training import train

save = loop.save_state
def die(folder, network, optimizer, place):
    if place.epoch == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    save(folder, network, optimizer, place)

loop.save_state = die
train("average", epochs=3)
"""


@pytest.mark.slow
def test_a_killed_run_keeps_a_checkpoint_and_resumes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -9
    assert load_model("model").classes == ("negative", "positive")
    resumed, whole = train("average", epochs=3), train("average", out="whole", epochs=3)
    assert list(resumed.rows()) == list(whole.rows())
    assert same(weights(resumed), weights(whole))


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(monkeypatch):
    at_step(monkeypatch, 4, lambda: float("nan"))
    with pytest.raises(RobustkitError, match=r"nan at step 1 of epoch 2\. The best checkpoint"):
        train("average")
    assert robustkit.load("model").run.status == "failed"
    assert load_model("model").predict([("good",)])


def test_bfloat16_trains_float32_weights(checkpoint, monkeypatch):
    full = train(checkpoint, ROWS[:8], "full", epochs=1, precision="full")
    monkeypatch.setattr(model_init, "training_precision", lambda *_: "bfloat16")
    half = train(checkpoint, ROWS[:8], epochs=1)
    # A GPU draws other dropout in each precision, so only the dev losses are close.
    assert next(half.rows()).loss != next(full.rows()).loss
    assert half.summary.dev.loss == pytest.approx(full.summary.dev.loss, abs=0.02)
    assert {value.dtype for value in weights(half).values()} == {torch.float32}


def test_other_settings_are_refused_until_fresh(attack):
    first = weights(train("average"))
    assert same(first, weights(train("average")))
    with pytest.raises(InputError, match="--batch-size was not given, now 8"):
        train("average", batch_size=8)
    with pytest.raises(InputError, match="holds a run of train"):
        attack("model", DEV, out="model", fresh=True)
    assert not same(first, weights(train("average", batch_size=8, fresh=True)))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["10", "2.0", "2", "-1"], ("2", "10")), (["Spam", "ham ", "SPAM", "Spam"], ("ham", "Spam"))],
)
def test_classes_are_found_however_labels_are_spelled(labels, classes):
    rows = [(text, labels[i % 4]) for i, (text, _) in enumerate(ROWS)]
    assert train("average", rows, dev=None, epochs=1).run.model.classes == classes


def test_rows_left_out_and_shared_with_dev_are_named():
    notes = train("average", [*ROWS, ("", "positive"), ("a", ""), DEV[0]], epochs=1).run.notes
    assert "2 rows without a text or a label, the first at row 96" in notes[0]
    assert "--dev: 1 row whose text is in DATA too" in notes[1]


def test_held_out_rows_have_every_class_and_no_training_text():
    examples = [Example((f"text {i % 40}",), int(i % 40 < 3)) for i in range(80)]
    kept, dev = hold_out(examples, 0)
    assert sorted(each.label for each in dev) == [0] * 8 + [1] * 2
    assert len(kept) == 70
    assert not {*kept} & {*dev}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("average", {"rows": ROWS[::2]}, "only the class 'negative'"),
        ("average", {"rows": ["a", "b"]}, "needs labels"),
        ("average", {"rows": ROWS[:2], "dev": None}, "too few texts"),
        ("average", {"rows": [(t, t) for t, _ in ROWS]}, "different labels in 96 rows"),
        ("average", {"rows": [*ROWS, ("a", "postive")]}, "row 96: the label 'postive' is on no"),
        ("average", {"rows": [("a", 0), ("b", 1), ("c", "n/a")] * 3}, "'n/a' is not a number"),
        ("average", {"dev": [("a", "neutral")]}, "neutral"),
        ("average", {"dev": [("a", "b", "negative")]}, "holds pairs"),
        ("average", {"set": {"train.learning_rate": 0}}, "greater than 0"),
        ("checkpoint", {"rows": [("a", "x"), ("b", "y")]}, "labels that the model lacks"),
        ("checkpoint", {"vectors": "random"}, "--vectors is for bilstm"),
        (toys.Keywords({}), {}, "Cannot fine-tune .* not a transformers model"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(model, options, message, checkpoint):
    with pytest.raises(InputError, match=message):
        train(checkpoint if model == "checkpoint" else model, **options)
    assert not Path("model").exists()


def test_the_source_checkpoint_is_never_overwritten():
    train("average")
    with pytest.raises(InputError, match="holds the checkpoint to start from"):
        train("./model", fresh=True)
    assert (
        train("./model", out="further").summary.dev.loss < robustkit.load("model").summary.dev.loss
    )


def test_the_command(cli):
    Path("rows.csv").write_text("text,label\n" + "".join(f"{t},{label}\n" for t, label in ROWS))
    command = ("train", "cnn", "rows.csv", "--out=model", "--vectors=random", "--epochs=2")
    first = cli(*command)
    assert "Epoch 2 of 2" in first.stderr
    assert "robustkit attack model DATA" in first.stdout
    assert json.loads(cli(*command, "--json").stdout)["best_epoch"] == 2


def test_training_never_drops_the_class_minus_one_unasked():
    rows = [(text, number % 3 - 1) for number, (text, _) in enumerate(ROWS)]
    with pytest.raises(InputError, match=r"give --labels=-1,0,1\. .*give --labels 0,1\."):
        train("average", rows, dev=None)
    for labels in ("-1,0,1", "0,1"):
        result = train("average", rows, dev=None, epochs=1, labels=labels, fresh=True)
        assert ",".join(result.run.model.classes) == labels


def test_a_new_head_of_many_classes_learns_at_a_higher_rate(helpers):
    """Adam's first step moves each weight by exactly its rate."""
    rows = [(text, f"class{n % 5}") for n, (text, _) in enumerate(toys.reviews(20))]
    schedule = {"train": {"warmup": 0, "weight_decay": 0, "learning_rate": 1e-3}}
    options = {"dev": rows, "epochs": 1, "precision": "full", "set": schedule}
    new = train(helpers["bert"], rows, "new", **options)
    assert weights(new)["classifier.bias"].abs().tolist() == pytest.approx([4e-3] * 5, rel=1e-3)
    assert train(new.folder, rows, "again", **options).run.schedule.head_rate == 1
    assert train(helpers["bert"], out="two", epochs=1).run.schedule.head_rate == 1
