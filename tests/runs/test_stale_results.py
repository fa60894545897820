"""A stored result is reused only if nothing that could change it has changed."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import robustkit
from robustkit import InputError
from robustkit.attacks import Threat
from robustkit.defenses import Data
from tests import toys

ROWS = [(f"a good film {n}", 1) for n in range(40)]
NORMALIZE = (
    "from robustkit.repair.tables import general_repair\nclean = general_repair('en').characters\n"
)
IDENTITY = "def clean(text): return text\n"
VICTIM = "def predict(texts): return [0.9 if 'good' in clean(t) else 0.2 for t in texts]\n"
GATED = ["--threat=unicode", "--fail-under=0.9"]


@pytest.fixture
def rows():
    Path("rows.csv").write_text("text,label\n" + "".join(f"{text},1\n" for text, _ in ROWS))
    return "rows.csv"


def rewrite(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def test_a_defense_that_is_taken_out_of_the_cleaning_step_fails_the_gate(cli, rows, victim_file):
    for step, code in ((NORMALIZE, 0), (IDENTITY, 1)):
        Path("step.py").write_text(step)
        cli("attack", victim_file, rows, "--preprocess=step.py:clean", *GATED, exits=code)


def test_so_does_one_that_is_taken_out_of_the_victims_file(cli, rows):
    for step, code in ((NORMALIZE, 0), (IDENTITY, 1)):
        Path("own.py").write_text(step + VICTIM)
        cli("attack", "own.py:predict", rows, *GATED, exits=code)


def test_the_modules_that_a_victims_file_imports_are_part_of_it(cli, rows):
    Path("steps").mkdir()
    Path("steps/__init__.py").write_text("from .stale_inner import clean\n")
    Path("steps/stale_inner.py").write_text(NORMALIZE)
    Path("own.py").write_text(f"from steps import clean\n{VICTIM}")
    cli("attack", "own.py:predict", rows, *GATED, "--out=run")
    Path("steps/stale_inner.py").write_text(IDENTITY)
    refusal = cli("attack", "own.py:predict", rows, *GATED, "--out=run", exits=2).stderr
    assert "code changed" in refusal


class Switched:
    """It scores the saved texts the same whether or not it is `sturdy`."""

    __name__, sturdy, texts_left = "model", True, 10**9

    def __call__(self, texts):
        self.texts_left -= len(texts)
        if self.texts_left < 0:
            self.texts_left = 10**9
            raise KeyboardInterrupt
        return [0.9 if self.sturdy or "good" in text else 0.2 for text in texts]


@pytest.mark.parametrize("verb", ["attack", "audit"])
def test_a_finished_run_of_a_function_is_never_shown_as_todays(verb):
    options = {"threat": "typo"} if verb == "attack" else {"parts": "typo"}
    model = Switched()
    for model.sturdy in (True, False):
        result = getattr(robustkit, verb)(model, ROWS, out="run", progress=False, **options)
        assert result.summary.robust_accuracy.value == model.sturdy


def test_a_gate_does_not_rest_on_the_rows_of_a_functions_earlier_start(attack):
    model, options = Switched(), {"attack": "standard", "threat": "typo", "out": "run"}
    attack(model, ROWS, **options | {"out": "whole"})
    model.texts_left = 10**9 - model.texts_left - 1  # it stops in its last batch
    with pytest.raises(KeyboardInterrupt):
        attack(model, ROWS, **options)
    assert robustkit.load("run").summary.outcomes["proved"] > 0
    model.sturdy = False
    assert attack(model, ROWS, fail_under=0.01, **options).summary.robust_accuracy.value == 0


def test_a_finished_probe_of_a_function_is_measured_again(probe):
    model, own = Switched(), {"methods": "leave-one-out"}
    for model.sturdy in (True, False):
        (row,) = probe("explain", model, ["good film"], own, out="run").rows()
        assert (row.scores["leave-one-out"][0] == 0) is model.sturdy


def test_a_users_own_threat_may_have_changed_behind_its_name(attack, checkpoint):
    class Own(toys.Suffix):
        def replacements(self, word, rng):
            return offered

    for offered in ([], ["dull"]):
        result = attack(checkpoint, ["a film"], threat=Threat("own", Own()), out="run")
        assert result.summary.coverage.count == len(offered)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("config.json", {"hidden_act": "relu"}),
        ("tokenizer_config.json", {"model_max_length": 5}),
        ("tokenizer_config.json", {"truncation_side": "left"}),
    ],
)
def test_a_checkpoint_is_more_than_its_weights(attack, probe, checkpoint, name, change):
    shutil.copytree(checkpoint, "model")
    commands = [
        lambda: attack("model", toys.SENTENCES[:2], attack="deepwordbug", out="run"),
        lambda: probe("permutation", "model", toys.SENTENCES[:2], out="probe"),
        lambda: robustkit.train("model", toys.reviews(24), epochs=1, out="tuned", progress=False),
    ]
    for command in commands:
        command()
    rewrite(f"model/{name}", **change)
    for command in commands:
        with pytest.raises(InputError, match="the model's config, tokenizer or code changed"):
            command()
    assert not robustkit.verify("run").passed


def test_a_network_with_a_hook_is_attacked_again(attack):
    network, tokenizer = toys.tiny()
    state = {}

    def hook(module, given, options, output):
        """Longer texts than the original are negative, once the network is fragile."""
        turned = (options["attention_mask"].sum(dim=1) > 4) * state["fragile"]
        output.logits = output.logits * 0 + torch.stack([2.0 * turned, turned * 0 + 1.0], dim=1)

    network.register_forward_hook(hook, with_kwargs=True)
    for state["fragile"] in (False, True):
        result = attack((network, tokenizer), [("a film", 1)], attack="deepwordbug", out="run")
        assert result.summary.success_rate.value == state["fragile"]


def test_a_helper_model_that_changed_is_noticed(attack, helpers):
    shutil.copytree(helpers["masked_lm"], "mlm")
    parts = {"bae.masked_lm": "mlm", "bae.encoder": helpers["encoder"]}
    attack(toys.tiny(), ["a film"], attack="bae", set=parts, out="run")
    rewrite("mlm/config.json", hidden_act="relu")
    with pytest.raises(InputError, match="a helper model changed"):
        attack(toys.tiny(), ["a film"], attack="bae", set=parts, out="run")


def test_rows_from_other_versions_of_the_libraries_are_measured_again(attack, checkpoint, capsys):
    first = attack(checkpoint, ["a film"], out="run").run
    rewrite("run/run.json", versions=first.versions | {"transformers": "3.0.0"})
    attack(checkpoint, ["a film"], out="run", progress=True)
    assert "measured with transformers 3.0.0" in " ".join(capsys.readouterr().err.split())


def test_a_users_defense_that_was_rewritten_does_not_pass_for_the_earlier_one():
    def harden(extra):
        names = {"Data": Data, "__name__": "notebook"}
        exec(f"class Own(Data):\n name = 'own'\n def more(self, epoch): return {extra}", names)
        options = {"vectors": "random", "epochs": 1, "out": "model", "progress": False}
        return robustkit.harden("average", toys.reviews(24), defense=names["Own"](), **options)

    assert harden("[]").run.started == harden("[]").run.started
    with pytest.raises(InputError, match="holds another run"):
        harden("list()")


def test_a_training_run_does_not_claim_files_that_are_gone_or_changed(cli, rows):
    Path("rows.csv").write_text("text,y\n" + "".join(f"{t},{y}\n" for t, y in toys.reviews(24)))
    command = ["train", "average", rows, "--label-column=y", "--vectors=random", "--out=model"]
    cli(*command)
    Path("model/model.safetensors").write_bytes(b"other weights")
    assert "model.safetensors changed after" in cli(*command, exits=2).stderr
    Path("model/model.safetensors").unlink()
    assert "lacks model.safetensors" in cli(*command, exits=2).stderr
    assert "Saved in" not in str(robustkit.load("model"))
    assert "lacks model.safetensors" in robustkit.report("model", out="r.md").read_text()
    assert "Saved in" in cli(*command, "--fresh").stdout
