"""Wiegreffe & Pinter's tests, on a task that one word decides."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from scipy.spatial.distance import jensenshannon

import robustkit
from robustkit import InputError
from robustkit.models import load_model
from robustkit.probes.retraining import model_cache
from robustkit.probes.retraining.base import ModelRecord
from robustkit.probes.retraining.baselines import GuidedMlp, Uniform
from robustkit.probes.retraining.model_cache import AdversaryTask, frozen_states
from robustkit.probes.retraining.trained_adversary import best_adversary
from robustkit.runs.session import Interrupted
from robustkit.runs.stats import exact
from robustkit.training import loop
from robustkit.training.model_init import build_tokenizer
from robustkit.training.splits import Example, Splits
from tests import toys
from tests.models.test_additive import TEXTS, untrained

TRAIN, TEST = toys.reviews(64), toys.reviews(20, seed=2)
SMALL = {"train": TRAIN, "vectors": "random", "epochs": 2}


@pytest.fixture
def trained(monkeypatch, tmp_path):
    """The runs that were trained, into a cache of this test's own."""
    monkeypatch.setenv("ROBUSTKIT_CACHE", str(tmp_path / "cache"))
    runs, fit = [], loop.fit

    def noting(task, run, *others, **options):
        fit(task, run, *others, **options)
        runs.append(run)

    monkeypatch.setattr(loop, "fit", noting)
    return runs


def by_name(result):
    return {record.name: record for record in result.rows()}


def test_uniform_trains_one_model_on_the_rows_that_trained_the_base(probe, bilstm, trained):
    result = probe("uniform", bilstm, [*TEST, ("good", "positive"), ("a film", "")])
    (run,) = trained
    assert run.fingerprints.data == robustkit.load(bilstm).run.fingerprints.data
    assert run.schedule.epochs == 3
    base, uniform = result.rows()
    assert uniform.rows == list(range(21))
    assert uniform.jsd[-1] is None
    assert uniform.jsd[:-1] == pytest.approx(base.flat_jsd[:-1], abs=1e-6)
    texts = [(text,) for text, _ in TEST]
    ours, theirs = (load_model(each).probabilities(texts) for each in (uniform.folder, bilstm))
    assert uniform.tvd[:-1] == pytest.approx(abs(ours - theirs)[:, 1], abs=1e-5)
    figures = {name: row["f1"].value for name, row in result.summary.figures.items()}
    assert figures["base less uniform"] == pytest.approx(figures["base"] - figures["uniform"])
    assert (result.summary.rows, result.summary.counts) == (21, {"undefined": 1})
    assert result.plot.exists()


def test_seed_variance_takes_each_rows_farthest_rerun(probe, trained):
    result = probe("seed-variance", "cnn", TEST, {"reruns": 2}, **SMALL)
    assert [run.settings.seed for run in trained] == [0, 1, 2]
    base, *reruns = (load_model(record.folder) for record in result.rows())

    def weights(model, text):
        return model.focus([(text,)]).weights.flatten().cpu().double()

    far = [
        max(jensenshannon(weights(base, t), weights(m, t)) ** 2 for m in reruns) for t, _ in TEST
    ]
    assert result.summary.figures["farthest rerun"]["jsd"].value == pytest.approx(
        np.mean(far), abs=1e-6
    )


def test_the_adversarys_loss_is_the_papers():
    base, adversary = untrained("cnn"), untrained("average")
    base_outputs, own = (model_cache.TrainedModel(m, None).read(TEXTS) for m in (base, adversary))
    task = AdversaryTask(adversary, Splits((), [], []), base_outputs, 0.5)
    losses = task.loss(adversary.network, [Example(text, 0) for text in TEXTS])
    for text, loss in zip(TEXTS, losses, strict=True):
        a, b = own[text].weights[1:-1], base_outputs[text].weights[1:-1]
        gap = abs(own[text].probabilities - base_outputs[text].probabilities)[1]
        assert loss.item() == pytest.approx(gap - 0.5 * (a * (a / b).log()).sum().item(), abs=1e-5)


def check_example(result):
    example, records = result.summary.example, by_name(result)
    text, place = (TEST[example.index][0],), records["base"].rows.index(example.index)
    own, searched, learned = map(np.array, example.scores.values())
    base, adversary = (load_model(records[name].folder) for name in ("base", "lambda 1"))
    assert [word.text for word in example.words] == text[0].split()
    for model, weights in ((base, own), (adversary, learned)):
        assert weights == pytest.approx(model.focus([text]).weights.flatten()[1:-1].cpu(), abs=1e-5)
    far = records["per-instance"].jsd[place]
    assert jensenshannon(own, searched) ** 2 == pytest.approx(far, abs=1e-4)
    page = robustkit.report(result, out="page.html").read_text()
    for shown in (str(result), page):
        assert all(name in shown for name in example.scores)


def test_the_best_adversary_in_the_papers_grid_is_that_of_its_table_4():
    imdb = {"2e-4": (0.906, 0.059), "1e-4": (0.907, 0.027), "8e-4": (0.906, 0.405)}
    imdb |= {"1e-3": (0.905, 0.615), "5e-3": (0.888, 0.691)}
    figures = {
        f"lambda {name}": {"f1": exact(f1), "jsd": exact(jsd), "tvd": exact(0.01)}
        for name, (f1, jsd) in imdb.items()
    }
    assert best_adversary(figures) == "lambda 8e-4"
    assert best_adversary(dict(list(figures.items())[:2])) is None


def test_lambda_pushes_attention_away_and_later_probes_reuse_the_models(probe, trained):
    fast = {"train.learning_rate": 0.01}
    sweep = {"strengths": "0,1", "epochs": 4, "reruns": 1}
    result = probe(
        "trained-adversary", "average", TEST, set={"trained-adversary": sweep, **fast}, **SMALL
    )
    figures = result.summary.figures
    assert figures["lambda 1"]["jsd"].low > 0.4 > figures["lambda 0"]["jsd"].high
    assert max(by_name(result)["per-instance"].tvd) <= 0.05
    assert set(result.summary.by_class) == {"negative", "positive"}
    assert len(trained) == 5
    assert result.summary.best_adversary == "lambda 1"
    check_example(result)

    probe("uniform", "average", TEST[:6], set=fast, **SMALL)
    assert len(trained) == 5
    guides = {"strength": 1, "epochs": 4, "also": "shuffled,gradient"}
    guided = probe("guided-mlp", "average", TEST, set={"guided-mlp": guides, **fast}, **SMALL)
    # An average model is its own MLP, so only the four with given weights are new.
    assert len(trained) == 9
    found = by_name(guided)
    assert list(found) == ["uniform", "trained", "base", "adversary", "shuffled", "gradient"]
    assert max(found["base"].jsd) == pytest.approx(0, abs=1e-6)
    assert found["adversary"].jsd == pytest.approx(by_name(result)["lambda 1"].jsd)
    assert found["shuffled"].peak == pytest.approx(found["base"].peak)
    assert np.mean(found["shuffled"].jsd) > 0.01
    with pytest.raises(InputError, match="another model's states or attention"):
        probe("agreement", found["base"].folder, TEST)


def test_the_bases_attention_is_set_against_what_the_mlp_learns_itself():
    labels = [0, 1] * 20
    wrong = {"uniform": 8, "trained": 0, "base": 12, "adversary": 12}
    lines = [
        ModelRecord.model_construct(
            name=name, labels=labels, predicted=[1 - x for x in labels[:n]] + labels[n:]
        )
        for name, n in wrong.items()
    ]
    run = SimpleNamespace(model=SimpleNamespace(classes="ab"))
    found = GuidedMlp().conclude(run, lines)
    assert found.figures["base less trained"]["f1"].value == pytest.approx(0.7 - 1)
    assert "worse than what the MLP learns by itself, and level with the adv" in found.verdict


def test_a_probe_that_trains_may_be_given_as_an_object(trained):
    options = {"set": {"train.batch_size": 16}, "out": "run"}
    result = robustkit.probe(Uniform(), "average", TEST, **options, **SMALL)
    assert list(by_name(result)) == ["base", "uniform"]
    assert [run.schedule.batch_size for run in trained] == [16, 16]


def test_an_interrupted_probe_goes_on_with_the_next_model(probe, trained, monkeypatch):
    rerun = model_cache.ModelCache.rerun

    def stop_once(self, number):
        monkeypatch.setattr(model_cache.ModelCache, "rerun", rerun)
        raise KeyboardInterrupt

    monkeypatch.setattr(model_cache.ModelCache, "rerun", stop_once)
    with pytest.raises(Interrupted) as stop:
        probe("seed-variance", "average", TEST, {"reruns": 1}, out="run", **SMALL)
    assert "no verdict until all 2 models" in robustkit.load(stop.value.folder).summary.verdict
    assert "trained again" in str(
        probe("seed-variance", "average", TEST, {"reruns": 1}, out="run", **SMALL)
    )
    assert len(trained) == 2
    with pytest.raises(InputError, match="the training changed"):
        probe(
            "seed-variance",
            "average",
            TEST,
            {"reruns": 1},
            out="run",
            **SMALL | {"train": TRAIN[2:]},
        )


def test_frozen_states_are_the_last_layers_mean_over_a_words_tokens():
    model, text = load_model(toys.tiny()), ("zq, film",)
    found = frozen_states(model, build_tokenizer([text], 1), [text])[text]
    _, z, q, _, film, _ = model.hidden_states([text])[0].values[-1]
    torch.testing.assert_close(
        found, torch.stack([0 * z, (z + q) / 2, film, 0 * z]), atol=1e-4, rtol=0
    )


def test_a_transformer_stays_frozen_and_its_own_attention_is_a_guide(probe, checkpoint, trained):
    result = probe("guided-mlp", checkpoint, TEST, {"epochs": 2}, max_length=8, **SMALL)
    assert "model" in by_name(result)
    assert "stays frozen" in str(result)
    config = json.loads(
        Path(
            by_name(probe("uniform", checkpoint, TEST, **SMALL))["base"].folder, "config.json"
        ).read_text()
    )
    assert (config["encoder"], config["embedding_size"]) == ("frozen", 32)


def test_a_bare_encoder_takes_its_classes_from_the_data(probe, trained):
    encoder = toys.tiny(kind=transformers.AutoModel)
    assert probe("uniform", encoder, TEST, **SMALL).run.model.classes == ("negative", "positive")


def test_the_models_on_a_saved_bare_encoder_are_trained_once(probe, trained, tmp_path):
    """Its missing head was drawn anew at each load, so no model was found in the cache again."""
    encoder = toys.save(toys.tiny(kind=transformers.AutoModel), tmp_path / "encoder")
    for out in ("first", "second"):
        probe("uniform", encoder, TEST, out=out, **SMALL)
    assert len(trained) == 2


def test_a_folder_named_after_an_architecture_is_the_trained_model(probe, bilstm, trained):
    shutil.copytree(bilstm, "bilstm")
    assert by_name(probe("uniform", "bilstm", TEST))["base"].folder is None


def test_bad_input_is_refused_before_any_training(probe, bilstm, trained):
    with pytest.raises(InputError, match="--train FILE"):
        probe("uniform", "bilstm", TEST)
    with pytest.raises(InputError, match="needs labels"):
        probe("uniform", bilstm, ["a film"])
    with pytest.raises(InputError, match="uniform needs attention, training"):
        probe("uniform", toys.Keywords({}), TEST, train=TRAIN)
    shutil.copytree(bilstm, "copy")
    header = json.loads(Path("copy/run.json").read_text())
    Path("other.csv").write_text("text,label\n" + "".join(f"{t},{label}\n" for t, label in TRAIN))
    header["data"]["source"] = "other.csv"
    Path("copy/run.json").write_text(json.dumps(header))
    with pytest.raises(InputError, match="has changed since"):
        probe("uniform", "copy", TEST)
    assert not trained
