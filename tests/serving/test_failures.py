"""Servers that are busy, restart, fail, or are not what `--api` says."""

import threading
import time
from email.utils import formatdate
from pathlib import Path
from random import Random

import pytest

import robustkit
from robustkit.models.served import connection
from robustkit.models.served.connection import Throttle
from tests.serving import mocks
from tests.serving.conftest import ROWS, TYPOS, local, outcomes
from tests.serving.mocks import Refuse


@pytest.fixture
def expected(attack):
    return outcomes(attack(local, ROWS, labels="ham,spam", **TYPOS))


@pytest.mark.parametrize("kind", [mocks.Tei, mocks.Endpoint, mocks.Vllm, mocks.Triton])
def test_a_fifth_of_the_requests_fail(kind, serve, attack_served, expected):
    def fault(number, texts):
        if (draw := Random(number).random()) < 0.2:
            raise Refuse(429 if draw < 0.1 else 503, {"error": "overloaded"})

    mock = serve(kind, fault=fault)
    result = attack_served(mock)
    assert outcomes(result) == expected
    assert result.summary.texts_sent == len(mock.seen)


def test_the_server_restarts_midway(serve, attack_served, expected):
    def restart():
        mock.stop()
        time.sleep(0.2)
        mock.start()

    mock = serve(fault=lambda n, texts: n == 30 and threading.Thread(target=restart).start())
    result = attack_served(mock)
    assert len(mock.bodies) > 40
    assert outcomes(result) == expected
    assert result.summary.texts_sent >= len(mock.seen)  # a request may be lost on its way


def test_a_server_that_goes_down_stops_the_run_and_the_same_command_resumes(
    serve, cli, mail, expected, impatient
):
    def fault(number, texts):
        if len(mock.seen) > 300:
            raise Refuse(503, "upstream is gone")

    mock = serve(fault=fault)
    command = ["attack", mock.url, mail, "--api=tei", "--threat=typo", "--budget=60"]
    stopped = cli(*command, exits=3)
    assert "upstream is gone" in stopped.stderr
    assert "the same command resumes" in stopped.stderr
    mock.fault = None
    cli(*command)
    (folder,) = (robustkit.load(path) for path in Path("runs").iterdir())
    assert outcomes(folder) == expected
    assert folder.summary.texts_sent == len(mock.seen)


def test_a_key_that_expires_stops_the_run(serve, attack_served):
    def fault(number, texts):
        if number > 25:
            raise Refuse(401, {"error": "expired"})

    with pytest.raises(robustkit.StoppedEarly, match=r"401 Unauthorized.*Renew the key"):
        attack_served(serve(fault=fault))


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_text_that_the_server_refuses_fails_only_its_row(status, serve, attack_served, expected):
    def fault(number, texts):
        if any("train" in text for text in texts):
            raise Refuse(status, {"error": "cannot read that"})

    mock = serve(fault=fault)
    result = attack_served(mock)
    found, (failed,) = outcomes(result), (row for row in result.rows() if row.is_error)
    assert (failed.index, f"{status}" in failed.reason) == (5, True)
    assert found[:5] + found[6:] == expected[:5] + expected[6:]
    assert result.summary.texts_sent == len(mock.seen)


@pytest.mark.parametrize("kind", [mocks.Tei, mocks.Triton, mocks.Vllm])
def test_batches_keep_to_the_servers_limit(kind, serve, attack_served, expected):
    """TEI lists its limit, Triton names it in a refusal, and the third only refuses."""
    mock = serve(kind, most=3)
    assert outcomes(attack_served(mock, concurrency=1)) == expected
    sizes = [len(mock.texts(body)) for body in mock.bodies]
    assert sum(size > 3 for size in sizes) == {mocks.Tei: 0, mocks.Triton: 1, mocks.Vllm: 2}[kind]


def test_no_more_requests_are_under_way_than_concurrency_allows(serve, attack_served):
    mock = serve(mocks.Endpoint, delay=0.005)
    attack_served(mock, ROWS[:3], concurrency=3)
    assert mock.most_under_way == 3


def test_retry_after_holds_back_the_next_request(serve, attack_served):
    def fault(number, texts):
        if number == 5:
            raise Refuse(429, {}, {"Retry-After": "1"})

    mock = serve(fault=fault)
    attack_served(mock, ROWS[:2], concurrency=1)
    assert mock.times[5] - mock.times[4] >= 1


def test_the_forms_of_retry_after():
    assert connection.retry_after({"retry-after-ms": "250", "retry-after": "7"}) == 0.25
    assert connection.retry_after({"retry-after": "7"}) == 7
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    assert 3000 < connection.retry_after({"retry-after": in_an_hour}) <= 3600
    assert [connection.retry_after({"retry-after": x}) for x in ("soon", "-3", "nan")] == [0, 0, 0]


def test_a_long_retry_after_stops_the_run(serve, attack_served):
    def fault(number, texts):
        if number > 25:
            raise Refuse(429, {}, {"Retry-After": "3600"})

    with pytest.raises(robustkit.StoppedEarly, match="a wait of 60 minutes"):
        attack_served(serve(fault=fault))


def test_the_server_may_forbid_a_retry(serve, attack_served):
    def fault(number, texts):
        raise Refuse(429, {"error": "no quota"}, {"x-should-retry": "false"})

    mock = serve(fault=fault)
    with pytest.raises(robustkit.InputError, match="no quota"):
        attack_served(mock)
    assert len(mock.seen) == 1


def test_refusals_that_come_together_halve_the_concurrency_once():
    throttle, before = Throttle(16), time.monotonic()
    for _ in range(3):
        throttle.slow_down(before)
    assert throttle.allowed == 8
    throttle.slow_down(time.monotonic())
    assert throttle.allowed == 4
    for _ in range(200):
        throttle.speed_up()
    assert throttle.allowed == 16


def replying(status, body, headers=None):
    def fault(number, texts):
        raise Refuse(status, body, headers)

    return {"fault": fault}


@pytest.mark.parametrize(
    ("kind", "own", "api", "parts"),
    [
        (mocks.Tei, {"key": "right-key"}, "tei", ["401 Unauthorized", "give --api-key-env"]),
        (
            mocks.Endpoint,
            replying(200, "<!DOCTYPE html><h1>Login"),
            "huggingface",
            ["200 OK: <!DOCTYPE", "web page"],
        ),
        (mocks.Endpoint, replying(502, "<html>Bad gateway"), "huggingface", ["502", "web page"]),
        (
            mocks.Endpoint,
            replying(200, {"predictions": [1]}),
            "huggingface",
            ['{"predictions', "likely --api mlflow"],
        ),
        (
            mocks.Tei,
            replying(200, [[{"label": "a", "score": None}]]),
            "tei",
            ["None in place of a score"],
        ),
        (mocks.Tei, replying(200, "[" * 100_000), "tei", ["not JSON"]),
        (mocks.Tei, replying(200, "x" * (17 * 2**20)), "tei", ["200 OK with over 16 MB: xxx"]),
        (mocks.Tei, {}, "mlflow", ["404 Not Found", "likely --api tei."]),
        (mocks.Triton, {}, "tei", ["404", "likely --api kserve."]),
        (mocks.Chat, {}, "vllm", ["404", "likely --api openai-chat."]),
        (mocks.Tei, {}, None, ["Say which format", "likely --api tei."]),
        (mocks.Tei, {}, "teii", ["Did you mean 'tei'"]),
    ],
    ids=lambda value: value[0][:20] if isinstance(value, list) else "",
)
def test_a_failed_trial_call(kind, own, api, parts, serve, cli, mail, impatient):
    mock = serve(kind, **own)
    message = cli("attack", mock.url, mail, *[f"--api={api}"] * bool(api), exits=2).stderr
    assert [part for part in parts if part not in message] == []
    assert len(message) < 900
    assert not Path("runs").exists()


def test_a_refused_connection(serve, cli, mail):
    (mock := serve()).stop()
    message = cli("audit", f"{mock.url}/predict", mail, "--api=tei", exits=2).stderr
    assert "Connection refused" in message
    assert "likely --api tei, as given" in message


def test_a_slow_server_times_out(serve, attack_served):
    with pytest.raises(robustkit.InputError, match=r"none within 0.05 s.*--api-timeout"):
        attack_served(serve(mocks.Mlflow, delay=0.5), api_timeout=0.05)


def test_a_servers_reply_cannot_control_the_terminal(serve, cli, mail):
    mock = serve(**replying(400, "\x1b[2J[bold]oops"))
    message = cli("attack", mock.url, mail, "--api=tei", exits=2).stderr
    assert "\x1b" not in message
    assert "[bold]oops" in message


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("127.0.0.1:8080", {"api": "tei"}, "with http:// or https://"),
        ("http://127.0.0.1:port", {"api": "tei"}, "malformed"),
        ("http://127.0.0.1:1", {"api": "tei", "max_length": 8}, "a server does that"),
        ("http://127.0.0.1:1", {"api": "openai-chat"}, "needs --prompt"),
        ("http://127.0.0.1:1", {"api": "kserve"}, "--api-model"),
        ("http://127.0.0.1:1", {"api": "tei", "prompt": "{text}"}, "is for --api openai-chat"),
        ("http://127.0.0.1:1", {"api": "tei", "concurrency": 0}, "--concurrency cannot be 0"),
    ],
)
def test_options_that_are_refused_before_anything_is_sent(model, options, message, attack):
    with pytest.raises(robustkit.InputError, match=message):
        attack(model, ROWS, **options)
