"""A detector's default attack, and the figures after a fix."""

import re

import pytest

import robustkit
from robustkit import InputError
from robustkit.defenses.tricked import Tricked
from tests import toys
from tests.attacks.test_tricks import CHINESE, DATA, HAM, detector, letters

QUIET = {"positive": 1, "no_judge": True, "progress": False}
OWN = ("tricks", "append")


def line_of(result):
    page = robustkit.report(result.folder, out="page.html").read_text()
    return page.split("This command reproduces the run.")[1].split("</code>")[0]


def only_gaps_work(texts):
    """Fires on every text but the harmless ones and those without a space."""
    return [0.9 if text not in HAM and " " in text else 0.1 for text in texts]


@pytest.mark.checkpoint
def test_the_default_holds_every_attack_and_a_threat_narrows_it():
    whole = robustkit.attack(only_gaps_work, DATA, fail_under=0.1, out="whole", **QUIET)
    assert tuple(whole.summary.by_attack) == (*OWN, "standard")
    assert whole.summary.robust_recall.value == 0
    assert not whole.summary.passed
    assert "--attack" not in line_of(whole)
    narrow = robustkit.attack(only_gaps_work, DATA, threat="typo", out="narrow", **QUIET)
    assert (tuple(narrow.summary.by_attack), narrow.summary.robust_recall.value) == (
        ("standard",),
        1,
    )
    assert "the attacks tricks, transforms, append" in " ".join(str(narrow).split())
    old = robustkit.attack(only_gaps_work, DATA, attack="standard", budget=20, out="old", **QUIET)
    assert "--attack standard" in line_of(old)
    with pytest.raises(InputError, match="Make a new baseline, or give --attack standard"):
        robustkit.attack(only_gaps_work, DATA, baseline="old", budget=20, out="new", **QUIET)


def test_a_detector_that_added_words_do_not_move_can_pass_a_gate():
    model = detector(lambda text: text not in HAM)
    result = robustkit.attack(model, DATA, attack=OWN, fail_under=0.5, **QUIET)
    assert result.summary.outcomes["survived"] == 8
    assert result.summary.passed


def test_a_baseline_catches_a_hole_in_one_class():
    def gate(fires, **options):
        return robustkit.attack(detector(fires), DATA, attack="tricks", **QUIET | options)

    gate(lambda text: "prize" in letters(text), out="base")
    assert gate(lambda text: "prize" in letters(text), baseline="base", out="same").summary.passed
    worse = gate(lambda text: "prize" in letters(text[:999]), baseline="base", out="worse")
    assert re.search("(surround|overflow) in tricks", worse.summary.gates[0].message)


def test_append_takes_a_chinese_detectors_words_from_its_harmless_rows():
    data = [*CHINESE, ("晚上一起吃饭", 0)]
    model = detector(lambda text: "大奖" in text and "吃饭" not in text)
    result = robustkit.attack(model, data, attack="append", **QUIET)
    assert result.summary.robust_recall.value == 0


def test_the_repair_of_a_detector_is_never_measured_on_its_own_edits_alone():
    model = detector(lambda text: "congratulations" in text)
    data = [(text.replace("prize", "congratulations"), label) for text, label in DATA]
    result = robustkit.audit(model, data, parts="typo,repair", out="audit", **QUIET)
    repaired = result.summary.repaired
    assert repaired.by_attack["typo"].value > 0.5
    assert repaired.headline.value == repaired.by_attack["tricks"].value == 0
    assert "tricks (forms drawn afresh)" in " ".join(str(result).split())


def test_hardens_headline_is_the_worst_case_with_attacks_that_it_never_met():
    model = detector(lambda text: "prize" in text)
    train = [(f"{text} {n}", label) for text, label in DATA for n in ("now", "then")]
    result = robustkit.harden(model, train, dev=DATA, positive=1, threat="unicode", progress=False)
    found = result.summary.evaluation
    assert found.unseen_attack == "tricks,append"
    assert (found.after.robust_recall.value, found.after.worst_case.value) == (1, 0)
    assert "which it was not trained on, is 0.0% as deployed" in " ".join(str(result).split())
    assert robustkit.load(result.folder / "after-unseen").run.settings.seed == 1


@pytest.mark.checkpoint
@pytest.mark.parametrize(
    ("options", "is_added"),
    [
        ({}, True),
        ({"threat": "typo"}, True),
        ({"defense": "freelb"}, False),
        ({"set": "tricks.share=0"}, False),
    ],
)
def test_a_detector_is_trained_on_every_class(checkpoint, monkeypatch, options, is_added):
    epochs, more = {}, Tricked.more
    monkeypatch.setattr(Tricked, "more", lambda own, n: epochs.setdefault(n, more(own, n)))
    rows = toys.reviews(200)
    robustkit.harden(checkpoint, rows, positive="negative", epochs=2, progress=False, **options)
    assert any(epochs.values()) == is_added
    if is_added:
        first, second = ({each.fields[0] for each in epochs[n]} for n in (0, 1))
        assert len(first - second - {text for text, _ in rows}) > 0.7 * len(epochs[0])
        labels = [each.label for each in epochs[0]]
        assert labels.count(0) == labels.count(1)
