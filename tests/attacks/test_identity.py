"""The strings by which run folders know each attack and threat. They are stored data."""

import dataclasses
import inspect
import json
from pathlib import Path

import pytest

import robustkit
from robustkit.attacks import Cap, Constraint, Recipe, WordSpace
from robustkit.attacks.parts import Part, identity
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.spaces.typos import Misspellings
from robustkit.attacks.threats import THREATS, listed, union

PINNED = json.loads(
    (Path(robustkit.__file__).parents[1] / "tests/released/identities.json").read_bytes()
)


def threats():
    found = {name: THREATS[name]() for name in THREATS}
    both = union([found["synonym"], found["typo"]])
    return found | {
        "synonym,typo": both,
        "listed": listed("a file", {"good": ["fine"]}),
        "for training": dataclasses.replace(both, space=both.space.widened()),
    }


def test_each_attack_keeps_its_identity():
    now = {name: ATTACKS[name]().identity() for name in ATTACKS if name != "standard"}
    assert now == PINNED["attacks"]


def test_each_threat_keeps_its_identity():
    standard = [ATTACKS["standard"]()]
    now = {name: threat.impose(standard)[0].identity() for name, threat in threats().items()}
    assert now == PINNED["threats"]


@pytest.mark.checkpoint
def test_the_prepared_synonym_threat_keeps_its_identity(attack):
    result = attack(
        lambda texts: [0.9] * len(texts), ["a fine film"], attack="standard", threat="synonym"
    )
    assert result.run.recipes["standard"].startswith(
        "Cascade(revision=2) over CarefulSynonyms(evidence=0.0, model=None, weights=_Weights(model="
        "'distilbert/distilbert-base-uncased', bias=-6.4, forward=0.8, backward=0.4, cosine=10.0, "
        "fit=0.27, split=-1.0), fingerprint='"
    )


def subclasses(kind):
    for each in kind.__subclasses__():
        yield each
        yield from subclasses(each)


def test_every_built_in_part_spells_an_identity_with_all_its_fields():
    parts = [
        kind
        for kind in subclasses(Part)
        if kind.__module__.startswith("robustkit.")
        and not (inspect.isabstract(kind) or kind is Constraint)
    ]
    assert len(parts) > 30
    for kind in parts:
        template = vars(kind).get("IDENTITY")
        assert template, kind
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        assert [f.name for f in fields if f.repr and f"{{{f.name}}}" not in template] == [], kind


def test_renaming_a_built_in_part_leaves_its_identity():
    name, Misspellings.__name__ = Misspellings.__name__, "Other"
    try:
        assert (repr(Misspellings()), identity(Misspellings())) == ("Other()", "Misspellings()")
    finally:
        Misspellings.__name__ = name


def test_a_subclass_does_not_pass_for_its_parent():
    class Fewer(Misspellings):
        pass

    assert identity(Fewer()) == "Fewer()"


def test_a_users_own_part_is_known_by_its_repr():
    @dataclasses.dataclass
    class Repeat(WordSpace):
        times: int

        def replacements(self, word, rng):
            return [word * self.times]

    recipe = Recipe("repeat", Repeat(2), ATTACKS["standard"]().search, cap=Cap(words=1))
    assert recipe.edit_set() == f"{Repeat(2)!r}, Cap(rate=None, words=1, least=1)"
