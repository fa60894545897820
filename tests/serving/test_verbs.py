"""Everything that needs no gradients, on a served model."""

import itertools
from pathlib import Path
from random import Random

import pytest

import robustkit
from robustkit.models.served.model import ServedRewriter
from tests.serving import mocks
from tests.serving.conftest import ROWS, TYPOS, local
from tests.toys import NLI

QUIET = {"progress": False, "api": "tei"}


def test_an_audit(serve, cli, mail):
    mock = serve()
    parts = "--parts=typo,evasion,transforms,explain,agreement,faithfulness,negation"
    shown = cli("audit", mock.url, mail, "--api=tei", "--positive=spam", parts, "--out=run")
    result = robustkit.load("run")
    assert result.summary.texts_sent == len(mock.seen)
    assert sum(part.summary.texts_sent for part in result.parts.values()) < len(mock.seen)
    assert list(result.parts) == ["typo", "evasion", "transforms", "explain", "faithfulness"]
    assert shown.stderr.count("sends at most") == 1
    assert f"audit {mock.url} mail.csv" in Path("run/report.html").read_text()


def test_an_audit_stops_at_its_limit_and_resumes(serve, mail):
    mock, options = serve(), QUIET | {"parts": "typo,transforms", "budget": 40, "out": "run"}
    with pytest.raises(robustkit.StoppedEarly) as stop:
        robustkit.audit(mock.url, mail, max_queries=700, **options)
    assert (stop.value.folder / "report.html").exists()
    shown = str(robustkit.load(stop.value.folder))
    assert "Robust accuracy under transforms:" in shown  # and not under the part still to come
    assert "Unfinished: 1 of 2 parts done" in shown
    assert len(mock.seen) <= 700
    assert robustkit.audit(mock.url, mail, **options).summary.texts_sent == len(mock.seen)


def test_gates(serve, attack_served):
    def sturdy(text):
        return [0.0, len(text) / 1000 + (3.0 if any(map(is_like(text), spam)) else -3.0)]

    def is_like(text):
        return lambda other: len(set(text.split()) & set(other.split())) > 3

    spam = [text for text, label in ROWS if label == "spam"]
    baseline = attack_served(serve(logits=sturdy), budget=1000, fail_under=0.5)
    assert baseline.summary.passed
    worse = attack_served(serve(), budget=1000, baseline=baseline.folder, fail_under=0.5)
    assert [gate.passed for gate in worse.summary.gates] == [False, False]


def test_verify_replays_a_local_run_on_a_served_copy(serve, attack, cli):
    run = attack(local, ROWS, labels="ham,spam", **TYPOS)
    flips = [row.adversarial[0] for row in run.successes()]
    mock = serve()
    shown = cli("verify", run.folder, "--model", mock.url, "--api=tei").stdout
    assert f"Replayed {len(flips)} of {len(flips)}" in shown
    original = next(run.successes()).original[0]
    mock.logits = lambda text: mocks.logits(original if text == flips[0] else text)
    mock.seen.clear()
    found = robustkit.verify(run, mock.url, api="tei")
    assert (found.passed, len(found.mismatches), found.texts_sent) == (False, 1, len(mock.seen))
    mock.logits = lambda text: [2 * value for value in mocks.logits(text)]
    assert robustkit.verify(run, mock.url, api="tei").mode == "transfer"


def test_verify_takes_no_other_reply_for_a_flip(serve, attack_served):
    mock = serve(mocks.Chat)
    run = attack_served(mock, ROWS[1:3])
    mock.says = lambda text: None if text in dict(ROWS) else "Pardon?"
    found = robustkit.verify(run)
    assert (found.rate.count, found.non_labels, found.successes) == (0, 2, 2)


@pytest.mark.parametrize("method", ["leave-one-out", "shapley"])
def test_explain_by_deleting_words(method, serve):
    mock, options = serve(), {"set": {"explain.methods": method}, "progress": False}
    rows = [*ROWS, ("prize", "spam"), (" ".join(f"w{i}" for i in range(150)), "ham")]
    served = robustkit.explain(mock.url, rows, api="tei", **options)
    own = robustkit.explain(local, rows, labels="ham,spam", **options)
    for ours, theirs in zip(served.rows(), own.rows(), strict=True):
        assert ours.scores[method] == pytest.approx(theirs.scores[method])
    assert served.summary.texts_sent == len(mock.seen)


def test_harden_fits_and_measures_the_repair(serve, mail):
    mock, options = serve(), QUIET | {"threat": "unicode", "dev": mail, "out": "hardened"}
    train = [(f"{text} {end}", label) for text, label in ROWS for end in ("now", "then")]
    with pytest.raises(robustkit.StoppedEarly):
        robustkit.harden(mock.url, train, max_queries=300, **options)
    assert len(mock.seen) <= 300
    result = robustkit.harden(mock.url, train, **options)
    found = result.run.evaluation
    assert found.after.robust_accuracy.count > found.before.robust_accuracy.count
    assert result.summary.texts_sent == len(mock.seen)
    assert Path("hardened/repair.py").exists()
    assert f"attack {mock.url} DATA --api tei" in " ".join(str(result).split())
    robustkit.report(result, out="page.html")
    assert "\nfrom repair import repair\n" in Path("page.html").read_text()


def test_a_noisy_server_is_attacked_as_a_stochastic_model(serve, attack_served):
    draws = itertools.count()

    def noisy(text):
        return [Random(next(draws)).gauss(0, 0.1), mocks.logits(text)[1]]

    mock = serve(logits=noisy)
    result = attack_served(mock, ROWS[2:5])
    assert result.run.model.random
    assert result.summary.texts_sent == len(mock.seen)
    assert result.summary.success_rate.count


def test_a_chat_server_writes_paraphrases(serve, attack, monkeypatch):
    monkeypatch.setenv("WRITER", "the-writers-own-key")
    writer = serve(mocks.Chat, says=lambda turn: 'Here it is:\n\n"Collect your gift by Friday"')
    rewriter = ServedRewriter(writer.url, "small", "WRITER")
    assert rewriter.rewrite([("Rewrite.", "claim it")]) == ["Collect your gift by Friday"]
    assert writer.bodies[-1]["model"] == "small"
    assert "claim it" in writer.seen[-1]


@pytest.mark.checkpoint
def test_paraphrase_keeps_the_two_servers_keys_and_counts_apart(serve, attack_served, monkeypatch):
    monkeypatch.setenv("FILTER", "the-victims-own-key")
    writer, mock = serve(mocks.Chat, says=lambda turn: "claim your award before Friday"), serve()
    own = {"paraphrase.model": writer.url, "judge.model": NLI, "judge.senses": False}
    options = {"attack": "paraphrase", "threat": None, "no_judge": False, "api_key_env": "FILTER"}
    result = attack_served(mock, ROWS[2:3], set=own, **options)
    assert [row.adversarial for row in result.rows()] == [["claim your award before Friday"]]
    assert result.summary.texts_sent == len(mock.seen)
    assert not any("Authorization" in headers for headers in writer.headers)
