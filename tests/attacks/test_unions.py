"""Several threats as one: what is allowed, what it costs, and what the headline says."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

import robustkit
from robustkit import InputError
from robustkit.attacks import Cap, Constraint, Threat
from robustkit.attacks.constraints import MaxDistance
from tests import toys
from tests.toys import Keywords, Table, only


@pytest.fixture
def standard(attack):
    return lambda *given, **options: attack(*given, **{"attack": "standard"} | options)


@dataclass
class Keep(Constraint):
    word: str

    def protects(self, word):
        return word.text == self.word


class Swaps(Table):
    """Word swaps, which count as costly. It lists the texts that it is asked about."""

    kind = "synonym"

    def __init__(self, table):
        self.table, self.swaps, self.asked = table, frozenset({"synonym"}), []

    def replacements(self, word, rng):
        return self.table.get(word, [])

    def costly(self, text, positions):
        return positions

    def propose(self, text, positions, rng):
        self.asked += text.fields
        return super().propose(text, positions, rng)


def test_the_allowed_texts_take_any_members_edit_under_one_cap(standard):
    one = Threat("one", toys.Suffix(), [Keep("aa")])
    other = Threat("other", Swaps({"aa": ["zz"], "bb": ["yy"], "cc": ["ww"]}), [Keep("cc")])
    model = Keywords({}, bias=1)
    row = only(standard(model, ["aa bb cc"], threat=[one, other], max_edits=2))
    choices = [["aa", "zz"], ["bb", "bbx", "bby", "yy"], ["cc", "ccx", "ccy"]]
    allowed = {
        " ".join(words)
        for words in itertools.product(*choices)
        if sum(word not in ("aa", "bb", "cc") for word in words) <= 2
    }
    assert (row.outcome, set(model.seen)) == ("proved", allowed)


@pytest.mark.parametrize("filler", [0, 12], ids=["listed", "searched"])
def test_a_flip_that_needs_two_members_is_found(standard, filler):
    model = Keywords({"warm": 1, "clever": 1, "smart": -0.1, "balmy": 1}, bias=0.05)
    text = " ".join(["warm clever", *["story"] * filler])
    swaps = Threat("swaps", Swaps({"clever": ["smart"]}))
    outcomes = [
        only(standard(model, [(text, 1)], threat=threat, max_edits=2))
        for threat in ("typo", swaps, ["typo", swaps])
    ]
    assert [row.outcome.flipped for row in outcomes] == [False, False, True]
    assert {edit.kind for edit in outcomes[2].edits} == {"typo", "synonym"}


def test_costly_candidates_are_made_only_for_rows_that_cheap_edits_leave_standing(standard):
    space = Swaps({"it": ["awful"]})
    model = Keywords({"good": 1, "it": 1, "awful": -9})
    result = standard(model, ["good film", "it works"], threat=[Threat("swaps", space), "typo"])
    assert space.asked == ["it works"]
    assert [row.edits[0].kind for row in result.rows()] == ["typo", "synonym"]


def test_a_union_breaks_every_row_that_a_member_breaks_alone(standard):
    def broken(threat):
        result = standard(toys.tiny("distilbert", seed=3), toys.SENTENCES[:10], threat=threat)
        return {row.index for row in result.successes()}

    typo, unicode = broken("typo"), broken("unicode")
    assert typo
    assert typo | unicode <= broken("typo,unicode")


@pytest.mark.parametrize(("budget", "most"), [(None, 2000), (50, 50), (1200, 1200)])
def test_a_budget_holds_for_the_whole_union(standard, budget, most):
    model = Keywords({}, bias=1)
    row = only(standard(model, ["wonderful " * 30], threat="typo,unicode", budget=budget))
    assert most / 2 < row.queries == len(set(model.seen)) <= most


def test_a_union_has_one_identity_however_it_is_spelled(standard):
    runs = [
        standard(Keywords({}), ["good"], threat=threat).run
        for threat in ("typo,unicode", " Unicode, typo,typo", ["unicode", "typo"])
    ]
    assert len({json.dumps(run.identity()) for run in runs}) == 1


def test_a_table_of_synonyms_joins_in_place_of_the_built_in_ones(standard):
    Path("s.json").write_text('{"it": ["awful"]}')
    options = {"synonyms": "s.json", "threat": "synonym,typo"}
    result = standard(Keywords({"it": 1}), ["it works"], **options)
    assert (result.run.threat.name, only(result).adversarial) == ("s.json,typo", ["awful works"])


@pytest.mark.parametrize(
    ("threat", "message"),
    [
        ("typo,unicod", "Did you mean 'unicode'"),
        (["typo", Threat("own", Table(), cap=Cap(0.5))], "different caps"),
        (["typo", Threat("own", Table(), [MaxDistance(3)])], "judges whole texts"),
    ],
)
def test_threats_that_cannot_be_joined_are_refused(standard, threat, message):
    with pytest.raises(InputError, match=message):
        standard(Keywords({}), ["good"], threat=threat)


def test_the_headline_names_its_threat_what_broke_it_and_what_was_not_tried(standard):
    result = standard(Keywords({"good": 1}), [("good", 1), ("bad", 0)], threat="typo,unicode")
    for said in (str(result), robustkit.report(result, out="r.md").read_text()):
        said = " ".join(said.split())
        assert "under typo,unicode" in said
        assert "Broken by: typo (1 of 2)." in said or "What gets through typo (1 of 2)" in said
        assert all(name in said.partition("Not tried")[2] for name in result.run.untried)
    assert result.run.untried[:4] == ("synonym", "wordnet", "evasion", "tricks")


@pytest.mark.checkpoint
def test_the_default_is_synonyms_and_typos_for_attack_and_harden(standard, checkpoint):
    result = standard(Keywords({"wonderful": 1}), [("a wonderful film", 1)])
    assert (result.run.threat.name, only(result).edits[0].kind) == ("synonym,typo", "typo")
    options = {"dev": toys.reviews(2, 1), "epochs": 1, "progress": False}
    hardened = robustkit.harden(checkpoint, toys.reviews(8), **options)
    assert hardened.summary.evaluation.threat.name == "synonym,typo"
    assert robustkit.load(hardened.folder / "after").run.untried[:2] == ("wordnet", "unicode")


def test_a_baseline_on_one_member_is_refused_with_the_option_that_fits(standard):
    baseline = standard(Keywords({}), ["good"], threat="typo")
    with pytest.raises(InputError, match="Give --threat typo to compare with it"):
        standard(Keywords({}), ["good"], threat="typo,unicode", baseline=baseline.folder)
