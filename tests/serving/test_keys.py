"""A key goes to the given server alone, and is never stored or shown."""

from pathlib import Path

import pytest

import robustkit
from robustkit.models.served.connection import Connection
from tests.serving import mocks
from tests.serving.conftest import manual_template
from tests.serving.mocks import Refuse

KEY = "plain/words+that_no-pattern.knows"


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    monkeypatch.setenv("FILTER", f"{KEY}\n")
    for usual in ("OPENAI_API_KEY", "HF_TOKEN"):
        monkeypatch.setenv(usual, "must-never-be-sent")


def test_no_key_is_sent_unless_it_is_named(serve, attack_served, monkeypatch):
    Path("netrc").write_text("default login me password must-never-be-sent")
    monkeypatch.setenv("NETRC", "netrc")
    attack_served(mock := serve(mocks.Moderation), positive="spam")
    assert not any("Authorization" in headers for headers in mock.headers)


def test_a_key_is_sent_but_never_stored_or_printed(serve, cli, mail, monkeypatch):
    def fault(number, texts):
        if any("train" in text for text in texts):
            escaped = KEY.replace("/", "\\/"), KEY.replace("+", "%2B")
            raise Refuse(400, f"The holder of {KEY} or {' or '.join(escaped)} may not ask that")

    monkeypatch.setenv("ROBUSTKIT_DEBUG", "1")
    mock = serve(key=KEY, fault=fault)
    options = ["--api=tei", "--api-key-env=FILTER", "--parts=typo", "--budget=20", "--out=run"]
    shown = cli("audit", mock.url, mail, *options, exits=3).output
    assert "The holder of *** or *** or ***" in " ".join(shown.split())
    saved = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"<html" in saved
    assert "no-pattern" not in shown + saved.decode(errors="replace")


def test_a_refused_key_is_not_repeated(serve, cli, mail):
    mock = serve(key="another")
    shown = cli("attack", mock.url, mail, "--api=tei", "--api-key-env=FILTER", exits=2).output
    assert "Invalid: ***" in shown
    assert "Check the key" in shown


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("http://me:hunter2hunter2@127.0.0.1:1", None),
        ("http://127.0.0.1:1/?api_key=hunter2hunter2", None),
        ("http://127.0.0.1:1", "hunter2hunter2"),
        ("http://127.0.0.1:1", "BROKEN"),
    ],
)
def test_a_key_in_the_wrong_place_is_refused_unseen(url, variable, cli, mail, monkeypatch):
    monkeypatch.setenv("BROKEN", "hunter2\nhunter2")
    named = [f"--api-key-env={variable}"] * bool(variable)
    shown = cli("attack", url, mail, "--api=tei", *named, exits=2).output
    assert "--api-key-env" in shown
    assert "hunter2" not in shown


@pytest.mark.parametrize("host", ["example.invalid", "127.0.0.1.example.invalid", "192.0.2.1"])
def test_a_key_never_goes_over_plain_http(host):
    """Making a connection sends nothing."""
    with pytest.raises(robustkit.InputError, match="unencrypted"):
        Connection(f"http://{host}", "FILTER")
    assert Connection(f"https://{host}", "FILTER").has_key


def test_no_redirect_is_followed(serve, attack_served):
    other = serve()

    def fault(number, texts):
        raise Refuse(307, "", {"Location": f"{other.url}/predict"})

    with pytest.raises(robustkit.InputError, match=f"redirects to {other.url}"):
        attack_served(serve(fault=fault), api_key_env="FILTER")
    assert other.headers == []


def test_a_key_for_loopback_bypasses_any_proxy(serve, attack_served, monkeypatch):
    proxy, mock = serve(), serve(key=KEY)
    for name in ("HTTP_PROXY", "ALL_PROXY", "http_proxy"):
        monkeypatch.setenv(name, proxy.url)
    monkeypatch.delenv("NO_PROXY", raising=False)
    assert attack_served(mock, api_key_env="FILTER").summary.queries
    assert proxy.headers == []


def test_a_saved_run_cannot_choose_the_key_that_verify_sends(serve, attack_served):
    mock = serve(key=KEY)
    result = attack_served(mock, api_key_env="FILTER")
    with pytest.raises(robustkit.InputError, match="give --api-key-env"):
        robustkit.verify(result)
    assert robustkit.verify(result, api_key_env="FILTER").passed


def test_a_template_names_the_keys_header(serve, attack_served):
    Path("api.toml").write_text(manual_template())
    attack_served(mock := serve(mocks.HomeMade), api="api.toml", api_key_env="FILTER")
    assert {(h["X-API-Key"], "Authorization" in h) for h in mock.headers} == {(KEY, False)}
