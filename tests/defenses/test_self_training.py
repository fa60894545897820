"""Self-training, and the recipe that `--unlabeled` chooses."""

from collections import Counter
from types import SimpleNamespace

import pytest

import robustkit
from robustkit import InputError
from robustkit.attacks import Threat
from robustkit.defenses.self_training import SelfTraining
from robustkit.models import load_model
from robustkit.runs.train import Schedule
from robustkit.training.splits import Example, Splits
from tests import toys


def prepared(texts, **parameters):
    splits = Splits(("no", "yes"), [Example(("labelled",), 0)], [Example(("held out",), 1)])
    defense = SelfTraining(**parameters)
    defense.prepare(SimpleNamespace(material=splits, unlabeled=[(t,) for t in texts], seed=0))
    return defense


def test_each_class_keeps_its_surest_texts_and_each_is_seen_as_often():
    texts = ["up " * n for n in range(1, 5)] + ["down " * n for n in range(5, 13)]
    defense = prepared([*texts, "labelled", "held out", texts[0]], keep=0.5, passes=2)
    teacher = load_model(toys.Keywords({"up": 1, "down": -1}, bias=0))
    teacher.prepare([("up",), ("down",)])
    note = defense.learn_from(teacher, epochs=4)
    assert "6 of 12 unlabeled texts" in note
    assert "4 as no, 2 as yes" in note
    epochs = [defense.more(epoch) for epoch in range(4)]
    assert list(map(len, epochs)) == [3] * 4
    kept = [Example((text,), 1) for text in texts[2:4]] + [
        Example((text,), 0) for text in texts[8:]
    ]
    assert Counter(each for epoch in epochs for each in epoch) == dict.fromkeys(kept, 2)


def test_a_teacher_with_few_labels_gets_more_epochs():
    assert prepared(["a"], teacher_steps=7).teacher_schedule(Schedule()).epochs == 7
    assert prepared(["a"], teacher_steps=2).teacher_schedule(Schedule()).epochs == 3


@pytest.mark.parametrize(
    ("unlabeled", "message"),
    [(None, "Give --unlabeled FILE"), ([{"text": "a", "text_pair": "b"}], "holds pairs")],
)
def test_it_needs_other_texts_of_the_same_form(checkpoint, unlabeled, message):
    with pytest.raises(InputError, match=message):
        robustkit.harden(checkpoint, toys.reviews(24), defense="self-training", unlabeled=unlabeled)


def test_unlabeled_texts_choose_the_recipe_and_fresh_discards_the_teacher(checkpoint):
    options = {"threat": Threat("table", toys.Table({"good": ["funny"]})), "epochs": 1}
    options |= {"out": "model", "progress": False}
    texts, few = [text for text, _ in toys.reviews(30, 2)], {"self-training.teacher_steps": 2}
    result = robustkit.harden(checkpoint, toys.reviews(24), unlabeled=texts, set=few, **options)
    assert list(result.run.defenses) == ["moco", "self-training", "adversarial"]
    assert "Self-training added" in str(result)
    assert robustkit.load("model/teacher").summary.epochs == 2
    robustkit.harden(checkpoint, toys.reviews(24), fresh=True, **options)
    assert not (result.folder / "teacher").exists()
