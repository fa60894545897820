"""A default audit spares later attacks the rows that earlier ones have flipped."""

from pathlib import Path

import pytest

import robustkit
from robustkit.auditing import run
from tests import toys

SAMPLE = 6
ROWS = [
    (f"the {'fine' if n % 3 == 2 else 'good'} film number{'s' * n} is here", "positive")
    for n in range(18)
] + [(f"the dull film{'s' * n}", "negative") for n in range(18)]


def brittle(texts):
    """Any edit hides `good`, and none hides `fine`, which the tests protect."""
    return [[0.1, 0.9] if {"good", "fine"} & {*t.split()} else [0.9, 0.1] for t in texts]


def typo_proof(texts):
    """It also knows `good` after any typo."""
    heard = (any(w[0] == "g" and w[-1] == "d" and w.isascii() for w in t.split()) for t in texts)
    return [[0.1, 0.9] if own else other for own, other in zip(heard, brittle(texts), strict=True)]


@pytest.fixture
def audit(monkeypatch):
    """A default audit that has only `transforms` and `typo`."""
    monkeypatch.setattr(run, "SAMPLE", SAMPLE)
    monkeypatch.setattr(run, "BUILT_IN", {n: run.BUILT_IN[n] for n in ("typo", "transforms")})

    def call(model, out, **options):
        usual = {"labels": "negative,positive", "positive": "positive", "protect": "fine"}
        usual |= {"set": {"transforms.kinds": "homoglyph"}, "progress": False}
        return robustkit.audit(model, ROWS, out=out, **usual | options)

    return call


def outcomes(result):
    return {row.index: row.outcome.flipped for row in result.rows()}


def test_the_headline_is_that_of_every_attack_on_every_row(audit):
    quick, whole = audit(brittle, "quick"), audit(brittle, "whole", parts="typo,transforms")
    assert outcomes(quick) == outcomes(whole)
    assert (quick.summary.robust_recall.count, quick.summary.robust_recall.total) == (6, 18)
    assert quick.summary.false_positive_rate == whole.summary.false_positive_rate
    assert quick.summary.queries < whole.summary.queries
    assert (quick.summary.sample, whole.summary.sample) == (SAMPLE, None)


def test_an_attack_searches_the_sample_and_the_rows_that_hold_and_counts_the_sample(audit):
    result = audit(brittle, "quick")
    typo = robustkit.load("quick/typo")
    rows = [row for row in typo.rows() if row.label == "positive"]
    sample = [row for row in rows if not row.beyond_sample]
    assert all(bool(row.attempts) == (row in sample or "fine" in row.original[0]) for row in rows)
    own = typo.summary.robust_recall
    assert (own.count, own.total) == (sum("fine" in row.original[0] for row in sample), SAMPLE)
    totals = {name: each.success_rate.total for name, each in result.summary.by_attack.items()}
    assert totals == {"typo": SAMPLE, "transforms": SAMPLE}
    assert result.summary.by_kind["typo"] == typo.summary.success_rate
    assert "The first 6 rows got every attack" in Path("quick/report.html").read_text()
    assert "skipped" not in str(result)
    assert robustkit.verify("quick", brittle, labels="negative,positive").successes == 12


def test_the_sample_is_the_first_rows_drawn_and_not_the_first_of_the_file(audit):
    audit(brittle, "quick", limit=16)
    drawn = {row.index for row in audit(brittle, "few", limit=SAMPLE).rows() if row.attempts}
    for part in ("typo", "transforms"):
        rows = robustkit.load(f"quick/{part}").rows()
        assert {row.index for row in rows if row.attempts and not row.beyond_sample} == drawn


def test_a_row_that_only_a_later_attack_flips_counts_wherever_it_stands(audit):
    def folding(texts):
        return brittle(["".join(c if c.isascii() else "?" for c in t) for t in texts])

    def unmoved_by_homoglyphs(texts):
        scores = zip(texts, folding(texts), strict=True)
        return [[0.1, 0.9] if "ss" in t and not t.isascii() else own for t, own in scores]

    assert audit(unmoved_by_homoglyphs, "quick").summary.robust_recall.count == 6


@pytest.mark.parametrize("parts", [None, "typo,transforms"])
def test_a_baseline_catches_a_fall_under_an_attack_that_the_headline_hides(
    audit, parts, monkeypatch
):
    monkeypatch.setattr(run, "SAMPLE", 12)
    before = audit(typo_proof, "before", parts=parts)
    assert audit(typo_proof, "same", baseline="before").summary.passed
    after = audit(brittle, "after", baseline="before")
    assert after.summary.robust_recall == before.summary.robust_recall
    assert "under typo" in after.summary.gates[0].message
    assert not after.summary.passed
    (typo,) = (each for each in after.run.comparison.scopes if each.name == "typo")
    assert after.run.sample == (None if parts else 12)
    assert typo.newly_failed == robustkit.load("after/typo").summary.success_rate.count


def test_a_sample_of_one_class_raises_no_flag_that_all_rows_would_not(audit):
    rows = [*ROWS[:18], ROWS[-1], ("no label here", ""), ("nor here", "")]
    options = {"labels": "negative,positive", "progress": False}
    for seed in range(4):
        result = robustkit.audit(brittle, rows, out=f"run{seed}", sample_seed=seed, **options)
        assert (result.summary.sample, result.summary.flags) == (SAMPLE, [])


def test_the_verdict_is_told_as_soon_as_it_stands(audit, capsys):
    audit(brittle, "quick", progress=True)
    said = " ".join(capsys.readouterr().err.split())
    assert said.index("transforms") < said.index("So far, edits cut") < said.index("2 of 2: typo")
    assert "from 100.0% to 33.3%" in said


def test_a_detector_gets_only_the_probes_that_bear_on_it():
    def probes(**options):
        parts = run._chosen(run.AuditSettings(**options))
        return [part.name for part in parts if part.kind == "probe"]

    assert probes(positive="spam") == ["shortcuts", "explain"]
    assert probes(positive="spam", parts="typo,probes") == probes()
    assert "agreement" in probes()


def test_the_parts_share_one_trial_of_the_fast_path(checkpoint, monkeypatch):
    from robustkit.models import fast

    trials, own = [], fast._Trial.run
    monkeypatch.setattr(fast._Trial, "run", lambda *given: trials.append(given[2]) or own(*given))
    parts = "typo,transforms,repair"
    result = robustkit.audit(checkpoint, toys.reviews(6), parts=parts, out="out", progress=False)
    assert result.run.repaired
    assert trials.count("auto") == 1
