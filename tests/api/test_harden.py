"""The `harden` verb: what it saves, what it reports and what it refuses."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import robustkit
from robustkit import InputError, RobustkitError
from robustkit.attacks import Threat
from robustkit.defenses import Step
from robustkit.defenses.registry import DEFENSES
from robustkit.runs.session import Interrupted
from robustkit.training import loop
from tests import toys

ROWS, DEV = toys.reviews(24), toys.reviews(12, seed=1)
SWAPS = {"good": ["funny"], "warm": ["clever"], "fine": ["moving"]}
SWAPS |= {"bad": ["slow"], "dull": ["flat"], "awful": ["tired"]}
THREAT = Threat("table", toys.Table(SWAPS))


def harden(model, rows=ROWS, out="model", **options):
    return robustkit.harden(model, rows, out=out, **{"epochs": 1, "progress": False} | options)


def weights(folder):
    return load_file(next(Path(folder).glob("model*.safetensors")))


def same(a, b):
    return all(torch.equal(value, weights(b)[name]) for name, value in weights(a).items())


@pytest.mark.parametrize(
    "defense",
    [
        name
        for name in DEFENSES
        if name not in ("ranmask", "safer", "counterexamples", "self-training")
    ],
)
def test_every_defense_saves_a_checkpoint_that_plain_transformers_loads(defense, checkpoint):
    uses_threat = defense in ("adversarial", "noise", "augment", "moco", "in-batch")
    result = harden(checkpoint, defense=defense, threat=THREAT if uses_threat else None)
    assert transformers.pipeline("text-classification", "model")("a film")[0]["label"] in (
        result.run.model.classes
    )
    plain = robustkit.train(checkpoint, ROWS, epochs=1, progress=False)
    assert same(result, plain) == (defense == "none")
    assert f"with {defense}" in str(robustkit.load("model"))


def test_adversarial_training_mends_what_plain_training_leaves_open():
    rows, dev = toys.reviews(96), toys.reviews(40, seed=1)
    rows += [(" ".join(SWAPS[w][0] for w in ("good", "warm", "fine")), "negative")] * 2
    rows += [(" ".join(SWAPS[w][0] for w in ("bad", "dull", "awful")), "positive")] * 2
    options = {"vectors": "random", "epochs": 5, "set": {"train.learning_rate": 0.01}}
    result = harden("average", rows, dev=dev, threat=THREAT, **options)
    found = result.summary.evaluation
    assert found.before.model == str(Path("model/plain"))
    assert found.before.robust_accuracy.value < 0.5 < 0.9 < found.after.robust_accuracy.value
    assert found.robust.broken == 0
    assert found.robust.p == pytest.approx(2 * 0.5**found.robust.fixed)
    assert found.robust.difference.value == pytest.approx(found.robust.fixed / 40)
    assert "harder to fool" in str(result)
    assert "threat=THREAT" in " ".join(str(result).split())
    assert robustkit.verify("model/before").passed


def test_before_is_the_given_model_and_shared_rows_are_named(checkpoint, cli):
    for name, rows in {"train": ROWS, "dev": [*DEV[:4], ROWS[0]]}.items():
        Path(f"{name}.csv").write_text("text,label\n" + "".join(f"{t},{c}\n" for t, c in rows))
    Path("swaps.json").write_text(json.dumps(SWAPS))
    flags = ["--dev=dev.csv", "--synonyms=swaps.json", "--epochs=1", "--out=model", "--json"]
    done = cli("harden", checkpoint, "train.csv", "--defense=moco,augment,freelb", *flags)
    assert "Left out of --dev: 1 row whose text is in DATA too" in done.stderr
    found = json.loads(done.stdout)["evaluation"]
    assert (found["before"]["model"], found["robust"]["rows"]) == (checkpoint, 4)
    cli("harden", checkpoint, "train.csv", "--defense=freelb", *flags, exits=2)
    cli("harden", checkpoint, "train.csv", "--defense=freelb", *flags, "--fresh")
    assert not Path("model/pretraining").exists()
    assert "attack model DATA --synonyms swaps.json" in " ".join(
        str(robustkit.load("model")).split()
    )


def test_without_labels_the_pretrained_encoder_is_saved(checkpoint):
    texts = [text for text, _ in ROWS]
    options = {"defense": "moco", "threat": THREAT, "set": {"train.batch_size": 4}}
    alone = harden(checkpoint, texts, epochs=None, **options)
    assert type(transformers.AutoModel.from_pretrained("model")).__name__ == "BertModel"
    assert not any("classifier" in name for name in weights(alone))
    assert "robustkit train" in str(alone)
    both = harden(checkpoint, ROWS[:12], out="both", unlabeled=texts, **options)
    assert same(alone, both.folder / "pretraining")
    with pytest.raises(InputError, match="needs labels"):
        harden(checkpoint, texts, defense="moco,freelb")


@pytest.mark.parametrize("stop", [2, 5])
def test_a_resumed_run_ends_with_the_same_weights(stop, checkpoint, monkeypatch):
    options = {"defense": "moco,augment,adversarial,ranmask", "threat": THREAT, "batch_size": 8}
    whole = harden(checkpoint, out="whole", **options)
    step, steps = loop._Loop._step, iter(range(100))

    def stopping(*arguments):
        if next(steps) == stop:
            raise KeyboardInterrupt
        step(*arguments)

    monkeypatch.setattr(loop, "_SAVE_EVERY", 0)
    monkeypatch.setattr(loop._Loop, "_step", stopping)
    with pytest.raises(Interrupted):
        harden(checkpoint, **options)
    assert same(whole, harden(checkpoint, **options))
    assert next(steps) == 9 + 6 + 1


def test_augment_adds_an_attacks_flips_but_not_those_of_dev_rows(checkpoint, attack):
    victim = toys.Keywords({"good": 1, "warm": 1, "fine": 1})
    run = attack(victim, ROWS + DEV, attack=toys.recipe(SWAPS), labels="negative,positive")
    result = harden(
        checkpoint, dev=DEV, defense="augment", set={"augment.run": run.folder}, threat=THREAT
    )
    assert result.run.notes[-1].endswith("12. Left out as dev rows: 6.")


@dataclass
class Breaking(Step):
    name = "breaking"

    def step(self, task, network, batch, backward):
        loss = task.loss(network, batch).mean()
        backward(loss * (torch.nan if Path("model/config.json").exists() else 1))
        return loss.item()


def test_a_gradient_that_is_not_finite_keeps_the_last_good_checkpoint(checkpoint):
    with pytest.raises(RobustkitError, match=r"gradient is nan at step 1 of epoch 2\. .* is kept"):
        harden(checkpoint, defense=Breaking(), epochs=2)
    assert all(value.isfinite().all() for value in weights("model").values())


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS[::2], {}, "only the class 'negative'"),
        ([*ROWS, ("so so", "mixed")], {}, "labels that the model lacks"),
        (ROWS, {"defense": "freelb,adversarial"}, "both replace the training step"),
        (ROWS, {"defense": "moco,in-batch"}, "both pretrain"),
        (ROWS, {"defense": "none,pgd"}, "cannot be combined"),
        (ROWS, {"defense": "freeLP"}, "Did you mean 'freelb'"),
        (ROWS, {"defense": "freelb", "unlabeled": ["a"]}, "--unlabeled is for self-training, moco"),
        (ROWS, {"defense": "freelb", "threat": "typo"}, "use no threat"),
        (ROWS, {"defense": "freelb", "set": "freelb.steps=0"}, "freelb.steps cannot be"),
        (ROWS, {"defense": "freelb", "dev": DEV, "language": "de"}, "The attack on --dev needs"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(rows, options, message, checkpoint):
    with pytest.raises(InputError, match=message):
        harden(checkpoint, rows, **options)
    assert not Path("model").exists()


def test_the_source_checkpoint_is_never_overwritten(checkpoint):
    with pytest.raises(InputError, match="holds the checkpoint to start from"):
        harden(checkpoint, out=checkpoint)


@pytest.mark.parametrize("verb", [robustkit.train, robustkit.harden])
def test_a_model_that_gives_one_answer_is_not_passed_off_as_robust(verb, checkpoint):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint)
    network.classifier.bias.data[0] = 50
    model = (network, transformers.AutoTokenizer.from_pretrained(checkpoint))
    options = {"defense": "freelb"} if verb is robustkit.harden else {}
    result = verb(model, ROWS, out="model", epochs=1, progress=False, **options)
    robustkit.report("model", out="report.md")
    assert "learnt nothing" in str(result)
    assert "learnt nothing" in Path("report.md").read_text()


@dataclass
class Idle(Step):
    """A defense that only does plain training."""

    name = "idle"

    def step(self, task, network, batch, backward):
        loss = task.loss(network, batch)
        backward(task.total(loss))
        return loss.mean().item()


@pytest.mark.parametrize(
    ("defense", "verdict"), [("none", "No defense was used"), (Idle(), "do not show that the def")]
)
def test_plain_training_is_not_credited_to_the_defense(checkpoint, defense, verdict):
    options = {"epochs": 6, "set": {"train.learning_rate": 0.003}, "batch_size": 16}
    threat = Threat("filler", toys.Table({"film": ["story"], "the": ["a"], "is": ["and"]}))
    dev = toys.reviews(60, seed=1)
    result = harden(
        checkpoint, toys.reviews(96), dev=dev, defense=defense, threat=threat, **options
    )
    gain, said = result.summary.evaluation.robust, " ".join(str(result).split())
    assert (gain.fixed > gain.broken, gain.p < 0.05) == (True, True)
    assert verdict in said
    assert "harder to fool" not in said


def test_dev_rows_that_training_saw_take_no_part_in_the_verdict(checkpoint):
    result = harden(checkpoint, dev=[*DEV[:4], *ROWS[:3]], threat=THREAT)
    found = result.summary.evaluation
    assert {each.rows for each in (found.defense, found.robust, found.repair)} == {4}
    assert {side.clean.total for side in found.sides.values()} == {4}
    assert not found.on_seen_rows


def test_no_dev_figure_rests_on_a_text_that_was_trained_on(checkpoint):
    options = {"vectors": "random", "epochs": 1, "progress": False}
    trained = robustkit.train("average", ROWS, dev=[*DEV[:4], *ROWS[:3]], **options)
    assert trained.summary.dev_accuracy.total == 4
    assert "is right on" not in str(robustkit.train("average", ROWS, dev=ROWS, **options))

    options = {"dev": DEV[:2], "defense": "moco", "threat": THREAT, "set": "evaluation.budget=1"}
    texts = [text for text, _ in ROWS]
    mixed = harden(checkpoint, unlabeled=[*texts, DEV[0][0]], **options)
    apart = harden(checkpoint, unlabeled=texts, out="apart", **options)
    assert same(mixed, apart)


def test_held_out_rows_count_only_if_the_model_held_them_out_too(checkpoint):
    def page(result):
        return robustkit.report(result, out="page.md").read_text()

    options = {"epochs": 1, "progress": False}
    tuned = robustkit.train(checkpoint, ROWS, **options)
    for result in (tuned, harden(tuned, defense="none")):
        assert "is right on" not in str(result) + page(result)
        assert "never saw" in " ".join(str(result).split())
    assert "Accuracy" not in str(result)
    own = robustkit.train("average", ROWS, vectors="random", max_length=9, **options)
    assert "--max-length 9" in str(own)
    assert "is right on" in page(harden(own, defense="none", out="same"))
    assert "is right on" not in page(harden(own, defense="none", out="other", sample_seed=1))
