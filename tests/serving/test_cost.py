"""`texts_sent`, `--max-queries`, and the answers that a run keeps."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from robustkit.models import Ability, Model
from tests import toys
from tests.serving import mocks
from tests.serving.conftest import ROWS, TYPOS, outcomes
from tests.serving.mocks import Refuse


@pytest.mark.parametrize("limit", [1, 20, 100, 180, 333])
def test_the_limit_holds_over_trial_calls_retries_and_further_starts(limit, serve, attack_served):
    def fault(number, texts):
        if number % 5 == 0:
            raise Refuse(503, "busy")

    mock, error = serve(fault=fault), robustkit.InputError if limit < 50 else robustkit.StoppedEarly
    with pytest.raises(error, match="Raise --max-queries"):
        attack_served(mock, max_queries=limit, out="run")
    if error is robustkit.StoppedEarly:
        assert robustkit.load("run").summary.texts_sent == len(mock.seen)
        for _ in range(3):
            with pytest.raises(robustkit.RobustkitError, match="Raise --max-queries"):
                attack_served(mock, max_queries=limit, out="run")
    assert limit - 32 < len(mock.seen) <= limit


def test_a_higher_limit_resumes_without_paying_twice(serve, cli, mail):
    whole, parts = serve(), serve()
    options = ["--api=tei", "--threat=typo", "--budget=60"]
    cli("attack", whole.url, mail, *options, "--out=whole")
    for _ in range(2):
        cli("attack", parts.url, mail, *options, "--max-queries=250", exits=(2, 3))
    assert len(parts.seen) <= 250
    cli("attack", parts.url, mail, *options, "--max-queries=2000")
    (folder,) = Path("runs").iterdir()
    result = robustkit.load(folder)
    assert outcomes(result) == outcomes(robustkit.load("whole"))
    assert result.summary.texts_sent == len(parts.seen)
    searched = [text for text, times in Counter(whole.seen).items() if times == 1]
    assert len(searched) > 200
    assert {parts.seen.count(text) for text in searched} == {1}
    assert not (folder / "answers.sqlite").exists()


def test_a_kill_loses_neither_the_count_nor_the_answers(serve, attack_served, mail):
    def fault(number, texts):
        if len(mock.seen) > 200 and process.returncode is None:
            os.kill(process.pid, signal.SIGKILL)

    mock = serve(fault=fault)
    options = ["--api=tei", "--threat=typo", "--budget=60", "--concurrency=1", "--out=run"]
    process = subprocess.Popen(
        [sys.executable, "-m", "robustkit", "attack", mock.url, mail, *options]
    )
    assert process.wait() == -signal.SIGKILL
    before = {text for text, times in Counter(mock.seen[:-32]).items() if times == 1}
    result = attack_served(mock, mail, out="run", no_judge=False)
    assert result.summary.texts_sent == len(mock.seen)
    flips = list(result.successes())
    assert sum(mock.seen.count(text) > 1 for text in before) <= len(flips) < len(before)


def test_kept_answers_are_dropped_if_the_model_has_changed(serve, attack, attack_served):
    def changed(text):
        return [0.4, mocks.logits(text)[1]]

    mock = serve()
    with pytest.raises(robustkit.StoppedEarly):
        attack_served(mock, ROWS[:4], max_queries=90, out="run")
    assert not list(robustkit.load("run").rows())
    mock.logits = changed
    own = attack(lambda texts: list(map(changed, texts)), ROWS[:4], labels="ham,spam", **TYPOS)
    resumed = attack_served(mock, ROWS[:4], out="run")
    assert [r.scores_before for r in resumed.rows()] == [r.scores_before for r in own.rows()]


def test_a_gate_never_rests_on_kept_answers(serve, attack_served):
    mock, gate = serve(), {"fail_under": 0.1, "out": "run"}
    with pytest.raises(robustkit.StoppedEarly, match="starts anew"):
        attack_served(mock, max_queries=200, **gate)
    assert not robustkit.load("run").summary.passed
    mock.seen.clear()
    again, other = attack_served(mock, **gate), serve()
    attack_served(other)
    assert again.summary.texts_sent == len(mock.seen) == len(other.seen)


def test_a_served_run_has_a_small_budget_and_says_what_it_may_send(serve, cli, mail):
    mock = serve()
    shown = cli("attack", mock.url, mail, "--api=tei", "--threat=typo,unicode", "--json", "--out=r")
    assert robustkit.load("r").run.budgets == {"standard": 400}
    most = 500 + 2 * 8 * (400 + 1)
    assert f"sends at most {most:,} texts" in " ".join(shown.stderr.split())
    assert json.loads(shown.stdout)["texts_sent"] == len(mock.seen) < most


def test_a_function_is_counted_and_limited_too(attack):
    model = toys.Keywords({"free": 2, "prize": 2})
    result = attack(model, ROWS, labels="ham,spam", **TYPOS)
    assert result.summary.texts_sent == len(model.seen) > result.summary.queries
    assert re.search(rf"{len(model.seen):,} texts sent", str(result))
    model.calls.clear()
    with pytest.raises(robustkit.StoppedEarly):
        attack(model, ROWS, labels="ham,spam", max_queries=100, **TYPOS)
    assert len(model.seen) <= 100


def test_an_estimator_and_a_users_model_are_counted(attack):
    seen = []

    def words(text):
        seen.append(text)
        return text.split()

    class Own(Model):
        classes, abilities = mocks.CLASSES, frozenset({Ability.SCORES})

        def logits(self, texts):
            seen.extend(texts)
            return [mocks.logits(text) for text in texts]

    pipeline = make_pipeline(CountVectorizer(analyzer=words), LogisticRegression())
    pipeline.fit(*zip(*ROWS, strict=True))
    seen.clear()
    assert attack(Own(), ROWS, **TYPOS).summary.texts_sent == len(seen)
    seen.clear()
    # A single text is transformed for `predict`, and again for `predict_proba`.
    assert 0.9 * len(seen) < attack(pipeline, ROWS, **TYPOS).summary.texts_sent <= len(seen)


def test_a_checkpoint_is_counted_without_its_helpers(attack, helpers):
    network, tokenizer = toys.tiny()
    rows = []
    network.register_forward_hook(lambda _, given, output: rows.append(len(output.logits)))
    options = {
        "attack": "bae",
        "set": {"bae.masked_lm": helpers["masked_lm"], "bae.encoder": helpers["encoder"]},
    }
    result = attack((network, tokenizer), toys.reviews(4), **options)
    assert result.summary.texts_sent == sum(rows) > result.summary.queries > 4
