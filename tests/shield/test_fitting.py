"""A shield from `harden`, deployed and measured."""

import importlib
import inspect
import json
import subprocess
import sys
from pathlib import Path
from random import Random

import joblib
import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import robustkit
from robustkit import InputError
from robustkit.auditing import run
from robustkit.core.errors import IncompatibleError
from robustkit.models import load_model
from robustkit.models.options import import_reference
from robustkit.reports.pages.deployment import deployment
from robustkit.tasks.detector.shield.calibration import CLEARANCE, Draft, Rows, Workbench
from tests import toys
from tests.shield.toys import DEV, HAM, ROWS, SPAM, TRAIN, WATCHED, score, spam_filter

QUIET = {"positive": "spam", "progress": False}
LIGHT = {"evaluation.rows": 3, "evaluation.unseen": "append", "evaluation.budget": 300}
HIDDEN = f"{' '.join(HAM[:5])} c.l.a.i.m your pr1ze before dinner {' '.join(HAM[5:10])}"


def harden(model=spam_filter, data=TRAIN, dev=DEV, **options):
    options = {"out": "fixed", "set": LIGHT, "threat": "typo" if dev else None} | options
    return robustkit.harden(model, data, dev=dev, **QUIET | options)


def fires(result, text, **names):
    """Run the printed lines."""
    *lines, last = deployment(result.run.as_deployed(), result.folder).line.split("\n")
    path, names = list(sys.path), names | {"text": text}
    importlib.invalidate_caches()  # another test had a folder of that name
    try:
        exec("\n".join(lines), names)
        return eval(last, names)
    finally:
        sys.path[:] = path
        sys.modules.pop("shield", None)


def test_a_function_gets_a_shield_that_is_measured_and_runs_alone():
    result = harden()
    fit, found = result.summary.shield, result.summary.evaluation
    assert set(import_reference("fixed/shield.py:WATCHED")[:4]) == set(WATCHED)
    assert fit.shielded.false_positive_rate.count == fit.unseen_shielded.count == 0
    assert (fit.proved.value, fit.has_proofs) == (1, True)
    assert (found.before.unseen.robust.value, found.shielded.unseen.proved_accuracy.value) == (0, 1)
    assert "With the shield" in str(result)
    assert score([HIDDEN])[0] < 0.5
    assert fires(result, HIDDEN, score=score)
    assert not fires(result, " ".join(HAM), score=score)

    Path("alone").mkdir()
    Path("fixed/shield.py").rename("alone/shield.py")
    code = (
        "import math, re, sys; sys.path.insert(0, 'alone'); from shield import Shield\n"
        f"WATCHED = {WATCHED}\n{inspect.getsource(score)}\n"
        f"print(Shield(score).check([{HIDDEN!r}])[0].fires)"
    )
    ran = subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("True\n", "")


def test_the_flag_measures_the_file_as_it_stands():
    harden(dev=None, data=ROWS + [(f"{text} ok", "ham") for text in HAM])
    options = QUIET | {"attack": "append", "no_judge": True, "shield": "fixed", "limit": 4}
    first = robustkit.attack(spam_filter, DEV, out="first", **options)
    assert first.summary.outcomes["proved"] == 4
    assert robustkit.verify(first, spam_filter, shield="fixed").passed
    file = Path("fixed/shield.py")
    file.write_text(
        file.read_text("utf-8") + "Shield.calibration = Calibration(0.5, ['raw'])\n", "utf-8"
    )
    second = robustkit.attack(spam_filter, DEV, out="second", **options)
    assert second.summary.robust_recall.value == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": lambda texts: spam_filter([f"{t} prize" for t in texts])}, "another model"),
        ({"positive": None}, "--shield is for a detector"),
        ({"threshold": 0.7, "windows": True}, "Leave out --threshold and --windows"),
        ({"shield": "nowhere"}, "There is no nowhere"),
        ({"data": [(text, text, label) for text, label in DEV]}, "single texts"),
        ({"model": "fixed"}, "with --shield fixed"),
    ],
)
def test_a_shield_that_does_not_fit_is_refused(options, message, fitted):
    Path("fixed").mkdir()
    Path("fixed/shield.py").write_bytes(fitted)
    options = {"model": spam_filter, "data": DEV, "shield": "fixed", "attack": "append"} | options
    with pytest.raises(InputError, match=message):
        robustkit.attack(
            options.pop("model"), options.pop("data"), no_judge=True, **QUIET | options
        )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shield")
    harden(dev=None, data=ROWS + [(f"{text} ok", "ham") for text in HAM], out=folder / "fixed")
    return (folder / "fixed/shield.py").read_bytes()


def test_the_threshold_rises_until_the_false_positives_are_the_bare_models():
    """The bare model fires on the first of these, and only another reading on the second."""
    awkward = ["did you claim it", "ask them about the pr1ze for it"]
    result = harden(dev=DEV + [(text, "ham") for text in awkward])
    fit = result.summary.shield
    assert fit.bare.false_positive_rate.count == fit.shielded.false_positive_rate.count == 1
    assert "suspicious" in fit.readings
    assert fit.threshold > 0.5


def test_rows_that_newly_fire_are_listed_unless_text_is_redacted():
    only_bare, only_shield = ("did you claim it back then", "ham"), ("the pr1ze v0ucher", "ham")
    result = harden(dev=[*DEV, only_bare, only_shield])
    assert [each.text for each in result.summary.shield.newly_firing] == [only_shield[0]]
    assert "v0ucher" in robustkit.report("fixed", out="all.html").read_text()
    assert "v0ucher" not in robustkit.report("fixed", out="none.html", redact=True).read_text()


def test_a_model_with_only_labels_keeps_what_fits_its_false_positives():
    def labels(texts):
        return ["spam" if each > 0.5 else "ham" for each in score(texts)]

    whole = harden(labels).summary.shield
    assert (whole.scored_by, whole.threshold, len(whole.readings)) == ("label", 0.5, 5)
    assert whole.has_proofs
    awkward = ["the p.r.i.z.e day", "we will bring the milk and then claim it back from them"]
    less = harden(labels, dev=DEV + [(text, "ham") for text in awkward], out="less").summary.shield
    assert "suspicious" not in less.readings
    assert less.shielded.false_positive_rate.count == 0
    assert all(size > 6 for size, _ in less.windows)


@pytest.mark.slow
def test_a_costly_model_reads_at_most_four_times_the_words():
    result = harden(set=LIGHT | {"shield.windows": "overlapping"})
    assert 1 < result.summary.shield.cost <= 4
    assert not result.summary.shield.has_proofs
    assert "that is no proof" in " ".join(str(result).split())


@pytest.mark.parametrize(
    "head", [LogisticRegression(C=100), pytest.param(LinearSVC(), marks=pytest.mark.slow)]
)
def test_a_pipeline_is_fitted_again_and_the_given_one_stays(head):
    barely = [("hurry", "spam"), (" ".join(HAM[::9]), "ham"), ("hurry and", "ham")]
    pipeline = make_pipeline(TfidfVectorizer(), head).fit(*zip(*barely, strict=True))
    weights = pipeline[-1].coef_.copy()
    result = harden(pipeline)
    assert np.array_equal(pipeline[-1].coef_, weights)
    assert fires(result, HIDDEN)
    assert not fires(result, HAM[0])
    assert "--shield fixed --trust-remote-code" in " ".join(str(result).split())
    assert robustkit.verify("fixed/shielded", trust_remote_code=True).passed
    with pytest.raises(InputError, match="Give fixed as MODEL"):
        load_model(pipeline, positive=["spam"], shield="fixed").predict([(SPAM[0],)])


@pytest.mark.slow
def test_a_pipeline_that_gains_nothing_is_kept_as_it_was_given():
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=100))
    result = harden(pipeline.fit(*zip(*TRAIN, strict=True)), set=LIGHT | {"evaluation.rows": 1})
    assert np.array_equal(joblib.load("fixed/model.joblib")[-1].coef_, pipeline[-1].coef_)
    assert "was not clearly better" in " ".join(result.run.notes)


@pytest.mark.slow
def test_a_pipeline_that_is_kept_is_compared_with_itself():
    """A twin that lacks the held-out rows takes the bare model's place only beside a new fit."""
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=100))
    rows = [*ROWS, *((f"your word{n}", "ham") for n in range(12))]
    pipeline.fit(*zip(*rows, strict=True))
    tried, kept = (
        harden(pipeline, rows, None, defense=each, out=str(each)).summary.shield
        for each in (None, "none")
    )
    assert (tried.is_refitted, kept.is_refitted) == (True, False)
    assert (tried.bare, tried.threshold) == (kept.bare, kept.threshold)


def test_rows_that_the_model_knows_count_as_if_it_did_not():
    """Known rows score 2 lower here, so a reading that lifts two of them by 1 raises the limit."""
    unseen = {f"u{n}": -n / 10 - 0.5 for n in range(20)}
    known = {f"k{n}": -n / 10 - 2.5 for n in range(20)}

    class Bench(Workbench):
        def __init__(self):
            pass

        def odds(self, draft, texts):
            lifted = ("k0", "k1") if len(draft.readings) > 1 else ()
            return np.array([(unseen | known)[text] + (text in lifted) for text in texts])

    alone, bold = Rows([*unseen], 0, [*known], []), Draft(0.0, ("raw", "bold"))
    assert Bench().held(bold, alone).limit == 0
    rows = Bench().pooled(alone, 0.0)
    assert (rows.optimism, rows.more_allowed) == (pytest.approx(2), 0)
    assert Bench().held(bold, rows).limit == pytest.approx(0.5 + CLEARANCE)


def test_no_word_of_a_single_row_is_deployed():
    secret = [(f"claim your prize zorblaxian {n}", "spam") for n in range(2)]
    harden(
        lambda texts: spam_filter([t.replace("zorblaxian", "prize") for t in texts]), TRAIN + secret
    )
    assert "zorblaxian" not in Path("fixed/shield.py").read_text("utf-8")


@pytest.mark.slow
def test_a_model_that_allows_no_shield_keeps_its_repair_and_is_told_why():
    rng = Random(0)
    noisy = harden(
        lambda texts: spam_filter([t + " a" * rng.randrange(3) for t in texts]),
        dev=None,
        data=ROWS * 2 + [(f"{text} ok", "ham") for text in HAM],
    )
    assert "answers alike every time" in " ".join(noisy.run.notes)
    few = harden(data=[*ROWS[:9], *ROWS[-3:]], dev=None, out="few")
    assert "at least 4 different harmless rows" in " ".join(few.run.notes)
    assert few.run.files == ["repair.jsonl.gz", "repair.py"]


@pytest.mark.slow
def test_a_checkpoint_is_trained_for_its_shield_and_attacked_through_it():
    toys.save(toys.tiny(), "bert")
    rows = toys.reviews(160)
    options = {"positive": "negative", "epochs": 2, "threat": "typo", "progress": False}
    result = robustkit.harden("bert", rows[:100], dev=rows[100:], out="net", set=LIGHT, **options)
    fit = json.loads(Path("net/run.json").read_text())["shield"]
    assert (
        fit["shielded"]["false_positive_rate"]["count"]
        <= fit["bare"]["false_positive_rate"]["count"]
    )
    assert fit["cost"] <= 4
    model = load_model("net", positive=["negative"], shield="net")
    texts = [text for text, _ in rows[:6]]
    assert [fires(result, t) for t in texts] == [
        y == "negative" for y in model.predict([(t,) for t in texts])
    ]
    ((spans, _),) = model.gradients([("a g.o.o.d film",)], lambda logits: logits[:, 0])
    assert max(span[2] for span in spans if span) == len("a g.o.o.d film")


@pytest.mark.slow
def test_an_audit_shows_what_a_shield_wins_back_and_leads_to_one():
    options = {"parts": "append,Shield", "limit": 3, "no_judge": True, "set": {"tricks.draws": 20}}
    result = robustkit.audit(spam_filter, ROWS, out="audit", **QUIET | options)
    found, text = result.summary.shielded, " ".join(str(result).split())
    assert (
        result.parts["append"].summary.robust_recall.value,
        found.by_attack["append"].value,
    ) == (0, 1)
    assert found.false_positive_rate.count == 0
    assert "Behind a shield" in text
    assert "--shield audit-hardened" in robustkit.report(result, out="page.html").read_text()
    again = robustkit.audit(spam_filter, ROWS, out="audit", fresh=True, **QUIET | options)
    assert again.summary.shielded == found


def test_an_audits_shield_learns_no_word_from_the_rows_that_it_is_attacked_on(monkeypatch):
    from robustkit.auditing import shield
    from robustkit.tasks.detector.bound import BoundDetector

    orders = []

    def refuse(task, order):
        orders.append(order)
        raise IncompatibleError("That is all.")

    monkeypatch.setattr(shield, "SAMPLE", 3)
    monkeypatch.setattr(run, "BUILT_IN", {n: run.BUILT_IN[n] for n in ("transforms", "shield")})
    monkeypatch.setattr(BoundDetector, "fit_shield", refuse)
    monkeypatch.setattr(BoundDetector, "is_cheap", lambda task, texts: True)
    robustkit.audit(spam_filter, ROWS, out="many", limit=12, **QUIET)
    monkeypatch.setattr(BoundDetector, "is_cheap", lambda task, texts: False)
    few = robustkit.audit(spam_filter, ROWS, out="few", limit=3, **QUIET)
    (order,) = orders
    attacked = {tuple(row.original) for row in few.rows() if row.outcome.counts}
    assert len(attacked) == 3
    assert attacked.isdisjoint(text for text, _ in order.train)
    assert "--parts shield" in next(p.note for p in few.run.parts if p.name == "shield")
