"""`compare` with `--defense`, and the configs of the study."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import robustkit
from robustkit.attacks import Threat
from robustkit.comparing.methods import Methods
from robustkit.core.errors import IncompatibleError
from robustkit.defenses import Data
from robustkit.inputs.options import gather
from tests import toys
from tests.comparing.conftest import table, write_rows

THREAT = Threat("table", toys.Table({"good": ["funny"], "bad": ["slow"], "dull": ["flat"]}))
CONFIGS = sorted((Path(__file__).parents[2] / "defenses/configs").glob("*.toml"))


def same(a, b):
    ours, theirs = (load_file(Path(each) / "model.safetensors") for each in (a, b))
    return all(torch.equal(value, theirs[name]) for name, value in ours.items())


def trained(result):
    cells = (cell for cell in result.rows() if cell.method == "training")
    return {(cell.model, cell.seed): result.folder / cell.folder for cell in cells}


def test_each_defense_is_trained_as_harden_would_and_paired_with_its_seeds_control(
    compare, checkpoint
):
    train = write_rows("train.csv", toys.reviews(24))
    options = {"threat": THREAT, "epochs": 1, "set": {"freelb.steps": 2}}
    defenses = ["freelb", "adversarial", "adversarial+repair"]
    result = compare(
        checkpoint, toys.reviews(6, 1), train=train, defense=defenses, seeds=2, **options
    )
    folders = trained(result)
    assert folders.keys() == {(name, n) for name in ("none", *defenses[:2]) for n in (0, 1)}
    options |= {"threat": None, "seed": 1, "progress": False}
    assert same(
        robustkit.harden(checkpoint, train, defense="freelb", **options), folders["freelb", 1]
    )
    assert not same(folders["freelb", 0], folders["freelb", 1])
    rows = table("run/table.csv", timed=True)
    for name in defenses:
        change = rows[name, "standard", "robust_accuracy_difference"]
        assert (change["against"], change["seeds"]) == ("none", "2")
        assert float(rows[name, "cost", "training_seconds"]["value"]) > 0
    behind = (result.folder / c.folder for c in result.rows() if c.model == "adversarial+repair")
    assert all("repair.py" in robustkit.load(each).run.settings.preprocess for each in behind)


def test_defenses_share_one_pretraining_and_each_counts_its_time(compare, checkpoint):
    train, more = (
        write_rows("train.csv", toys.reviews(24)),
        write_rows("more.csv", toys.reviews(30, 2)),
    )
    options = {"threat": THREAT, "epochs": 1, "unlabeled": more}
    defenses = ["moco", "moco,self-training,adversarial"]
    result = compare(checkpoint, toys.reviews(4, 1), train=train, defense=defenses, **options)
    (stage,) = Path("run/models/pretraining").glob("*/run.json")
    alone = robustkit.harden(checkpoint, train, defense=defenses[1], progress=False, **options)
    assert same(alone, trained(result)[defenses[1], 0])
    for name in defenses:
        run = robustkit.load(trained(result)[name, 0]).run
        assert run.training_seconds > robustkit.load(stage.parent).run.seconds


def test_a_defense_that_does_not_fit_leaves_its_line_marked(compare):
    options = {"train": write_rows("train.csv", toys.reviews(24)), "epochs": 1, "threat": THREAT}
    result = compare(toys.tiny(), toys.reviews(4, 1), defense=[Unfit()], **options)
    own = [entry for entry in result.summary.table if entry.model == "unfit"]
    assert {entry.estimate for entry in own} == {None}
    assert "This defense never fits." in {entry.note for entry in own}


class Unfit(Data):
    name = "unfit"

    def prepare(self, kit):
        raise IncompatibleError("This defense never fits.")

    def more(self, epoch):
        return []


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_the_studys_configs_name_real_methods_and_options(config):
    given = {"train": "train.csv", "unlabeled": "train.csv" if "few" in config.stem else None}
    methods = Methods("model", gather(config, given))
    assert [each.name for each in methods.hardenings] == ["none", *methods.settings.defense]
