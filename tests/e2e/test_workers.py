"""`--workers`, whose processes talk on loopback."""

import os
from pathlib import Path

import pytest

import robustkit
from robustkit import InputError, RobustkitError
from robustkit.attacks.running.exchange import RowExchange
from robustkit.attacks.running.plan import plan_attack
from robustkit.core.distributed import ProcessGroup, joined
from tests import toys
from tests.e2e.test_distributed import outcomes

OPTIONS = {"labels": "negative,positive", "progress": False}


def noting_its_process(fails=False):
    """A closure, which only a copy of its code can bring to another process."""
    first, model = os.getpid(), toys.Keywords({"good": 1, "warm": 1, "fine": 1})

    def predict(texts):
        Path(f"process-{os.getpid()}").touch()
        if fails and os.getpid() != first:
            raise ValueError("no licence for a second process")
        return model(texts)

    return predict


def processes():
    return {int(path.name.partition("-")[2]) for path in Path().glob("process-*")}


def test_workers_share_an_audit_and_its_repair_and_find_the_same():
    options = OPTIONS | {"parts": "typo,transforms,repair,explain"}
    one = robustkit.audit(noting_its_process(), toys.reviews(12), out="one", **options)
    two = robustkit.audit(noting_its_process(), toys.reviews(12), out="two", workers=2, **options)
    (worker,) = processes() - {os.getpid()}
    for folder in ("", "typo", "repair/transforms"):
        assert outcomes(f"two/{folder}") == outcomes(f"one/{folder}")
    assert two.run.repaired == one.run.repaired
    assert two.summary.texts_sent >= two.summary.queries == one.summary.queries
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


@pytest.mark.slow
def test_a_worker_that_fails_is_quoted_and_the_next_call_has_workers_again():
    options = OPTIONS | {"attack": "deepwordbug", "workers": 3}
    with pytest.raises(RobustkitError, match=r"Worker \d failed.*no licence"):
        robustkit.attack(noting_its_process(True), toys.reviews(8), out="bad", **options)
    assert (
        robustkit.attack(noting_its_process(), iter(toys.reviews(8)), **options).summary.rows == 8
    )


@pytest.mark.slow
def test_workers_on_the_command_line_resume_and_refuse_a_limit(cli, victim_file):
    Path("rows.csv").write_text("text,label\n" + "".join(f"{t},{y}\n" for t, y in toys.reviews(20)))
    command = ["attack", victim_file, "rows.csv", "--labels=negative,positive", "--threat=typo"]
    cli(*command, "--out=one")
    cli(*command, "--out=two", "--workers=2")
    assert outcomes("two") == outcomes("one")
    assert "need one process" in cli(*command, "--workers=2", "--max-queries=99", exits=2).output


def test_a_model_that_cannot_be_copied_is_refused():
    with Path("log").open("w") as log, pytest.raises(InputError, match=r"as file\.py:name"):
        robustkit.attack(lambda texts: [log.write("") for _ in texts], ["a b"], workers=2)


def test_each_process_gets_as_many_of_a_detectors_positive_rows():
    options = {"labels": "negative,positive", "positive": "positive", "threat": "typo", "limit": 8}
    plan = plan_attack(toys.Keywords({"good": 1}), toys.reviews(40), options)
    shares = []
    for rank in range(2):
        with joined(ProcessGroup(rank, 2)):
            shares.append(RowExchange(plan, plan.rows)._own)
    assert sorted(row.index for own in shares for row in own) == sorted(r.index for r in plan.rows)
    assert [sum(row.label == "positive" for row in own) for own in shares] == [4, 4]
