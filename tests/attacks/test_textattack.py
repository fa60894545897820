"""Against the real TextAttack, where it is installed. Its downloads are all turned off."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import nltk
import numpy as np
import pytest

import robustkit
from robustkit import InputError
from robustkit.attacks import textattack_wrapper
from robustkit.models import Ability, load_model
from tests.toys import SENTENCES, Keywords, repeats, tiny


def test_without_the_extra_its_name_is_given(cli, victim_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "textattack", None)
    result = cli("attack", victim_file, "--text", "good", "--attack", "textattack:pwws", exits=2)
    assert "pip install 'robustkit[textattack]'" in result.stderr


@pytest.fixture(scope="module")
def textattack(tmp_path_factory):
    if find_spec("textattack") is None:
        pytest.skip("TextAttack is not installed")
    home = tmp_path_factory.mktemp("textattack")
    (home / "post_install_check_3").touch()  # its mark that the first import's downloads are done
    (home / "corpora/stopwords").mkdir(parents=True)
    (home / "corpora/stopwords/english").write_text("a\nthe\nis\n")

    def refuse(url, *_):
        raise ConnectionError(f"Could not reach {url}.")

    with (
        mock.patch("nltk.download"),
        mock.patch.object(nltk.data, "path", [str(home)]),
    ):
        with mock.patch.dict(os.environ, TA_CACHE_DIR=str(home)):
            import textattack
        with mock.patch("textattack.shared.utils.install.http_get", refuse):
            yield textattack


def test_its_recipe_runs_under_our_referee(textattack, attack):
    model = Keywords({"good": 1})
    data = [("The  film is good, isn't it?", 1), ("A plain film", 0)]
    result = attack(model, data, attack="textattack:deepwordbug")
    fooled, survived = result.rows()
    assert [(edit.old, edit.start, edit.kind) for edit in fooled.edits] == [
        ("good", 13, "textattack")
    ]
    assert fooled.adversarial == [f"The  film is {fooled.edits[0].new}, isn't it?"]
    assert (survived.outcome, fooled.attack) == ("survived", "textattack:deepwordbug")
    assert result.summary.queries == len(set(model.seen))
    # Originals and flips are asked again, to notice a random model.
    again = repeats(model) - {text for text, _ in data}
    assert all(text.startswith("The") and model.margin(text) < 0 for text in again)
    assert robustkit.verify(result, model).passed


def test_it_repeats_itself_and_leaves_the_global_generators_alone(textattack, attack):
    def found():
        result = attack(tiny(), SENTENCES[:4], attack="textattack:deepwordbug", precision="full")
        return [row.attempts for row in result.rows()]

    first = found()
    np.random.seed(5)
    assert found() == first
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_it_keeps_our_budget_cap_column_and_target(textattack, attack):
    def model(pairs):
        return [
            [2, 1.5 + 2 * ("good" not in b), 2.5 - a.count("x") - b.count("z")] for a, b in pairs
        ]

    def row(**options):
        data = [{"premise": "xx one", "hypothesis": "good lazy"}]
        (found,) = attack(model, data, attack="textattack:deepwordbug", **options).rows()
        return found

    assert (row(budget=3).outcome, row(budget=3).queries) == ("out_of_budget", 3)
    assert [edit.old for edit in row(target="1", max_edits=1).edits] == ["good"]
    assert row(target="1", edit_column="premise").outcome == "survived"


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("textfooler", "cannot load WordSwapEmbedding.*word_embeddings/paragramcf"),
        ("pwws", "cannot load WordSwapWordNet.*python -m nltk.downloader wordnet"),
        ("input-reduction", "does not try to flip a classifier"),
        ("deepwordbugs", "Did you mean 'deepwordbug'"),
    ],
)
def test_a_recipe_that_cannot_run_says_why(textattack, attack, recipe, message):
    with pytest.raises(InputError, match=message):
        attack(Keywords({}), ["a text"], attack=f"textattack:{recipe}", out="run")
    assert not Path("run").exists()


def test_our_model_is_one_of_its_wrappers(textattack):
    network, tokenizer = tiny()
    ours = textattack_wrapper((network, tokenizer))
    expected = network(**tokenizer(SENTENCES[:2], padding=True, return_tensors="pt")).logits
    np.testing.assert_allclose(ours(SENTENCES[:2]), expected.softmax(1).detach(), atol=1e-5)
    assert ours.get_grad("a warm xyzw")["gradient"].shape == (3, 32)

    by_gradient = textattack.Attack(
        textattack.goal_functions.UntargetedClassification(ours),
        [],
        textattack.transformations.WordSwapNeighboringCharacterSwap(random_one=False),
        textattack.search_methods.GreedyWordSwapWIR("gradient"),
    )
    result = by_gradient.attack(SENTENCES[0], int(ours(SENTENCES[:1]).argmax()))
    assert result.perturbed_result.score > result.original_result.score


def test_its_wrappers_are_our_models(textattack, attack):
    wrappers = textattack.models.wrappers

    class Cleaning(wrappers.HuggingFaceModelWrapper):
        def __call__(self, texts):
            return Keywords({"good": 1})(texts)

    network, tokenizer = tiny()
    assert (
        Ability.GRADIENTS
        in load_model(wrappers.HuggingFaceModelWrapper(network, tokenizer)).abilities
    )
    (row,) = attack(Cleaning(network, tokenizer), ["a good film"], attack="deepwordbug").rows()
    assert [edit.old for edit in row.edits] == ["good"]
