"""Requests to one server: its URL and key, time-outs, retries, and how many go at once."""

import ipaddress
import json
import os
import re
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, urlsplit

import httpx
import tenacity

from robustkit.core import __version__
from robustkit.core.errors import InputError, RobustkitError, describe
from robustkit.core.files import REPLY_BYTES
from robustkit.core.metering import Meter, StopRun, active_meter
from robustkit.core.redaction import MASK, SHORTEST_SECRET, names_a_secret, shown


class Throttle:
    """Halves on a 429, and grows by one for each round of replies, up to `most`."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.allowed = float(most)
        self._under_way = 0
        self._halved_at = self._paused_until = 0.0
        self._changed = threading.Condition()
        self.closing = threading.Event()
        """Set while the requests that are still waiting should give up."""

    @contextmanager
    def turn(self) -> Iterator[float]:
        """Wait until a request may start, and give the time of its start."""
        with self._changed:
            while not self.closing.is_set():
                pause = self._paused_until - time.monotonic()
                if pause <= 0 and self._under_way < int(self.allowed):
                    break
                self._changed.wait(pause if pause > 0 else None)
            self._under_way += 1
        try:
            yield time.monotonic()
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()

    def speed_up(self) -> None:
        with self._changed:
            self.allowed = min(self.allowed + 1 / self.allowed, self._most)

    def slow_down(self, started: float) -> None:
        """Requests that were under way together are refused together, and count as one."""
        with self._changed:
            if started >= self._halved_at:
                self.allowed, self._halved_at = max(self.allowed / 2, 1), time.monotonic()

    def pause(self, seconds: float) -> None:
        """Hold back every request, and not only the one that was told to wait."""
        with self._changed:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def close(self) -> None:
        with self._changed:
            self.closing.set()
            self._changed.notify_all()


CONCURRENCY, TIMEOUT = 4, 60.0
FIRST_WAIT, LONGEST_WAIT = 0.5, 8.0
PATIENCE = 90.0
"""Seconds for which a request is tried again while the server is busy or cannot be reached."""

_LONGEST_RETRY_AFTER = 600  # seconds; the run stops rather than wait longer
_NOTICEABLE = 3  # seconds of waiting, from which the user is told
_BUSY = (409, 429, 502, 503)
# Tries after a failure that a text may have caused. A batch is soon split, to find that text.
_TRIES_FOR_A_BATCH, _TRIES_FOR_A_TEXT = 2, 6
_SHOWN = 200  # characters of a reply
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)


class ServerReply(NamedTuple):
    """What came back. The status is 0 if nothing did, and the body then says why."""

    status: int
    body: str
    headers: Mapping[str, str] = {}
    is_timeout: bool = False
    was_sent: bool = True
    is_whole: bool = True

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300 and self.is_whole

    @property
    def is_busy(self) -> bool:
        """Whether the failure is the server's, whatever the request held."""
        return self.status in _BUSY or not (self.status or self.is_timeout)

    def __str__(self) -> str:
        if not self.status:
            return f"gave no reply ({self.body})"
        start = " ".join(self.body[: 10 * _SHOWN].split())
        start = f"{start[:_SHOWN]}…" if len(start) > _SHOWN else start or "(an empty body)"
        size = "" if self.is_whole else f" with over {REPLY_BYTES // 2**20} MB"
        status = f"{self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        return f"answered {status}{size}: {shown(start)}"


class Refused(RobustkitError):
    """The server did not answer a request as it should. `problem` is what a reply lacks."""

    def __init__(self, reply: ServerReply, problem: str = "") -> None:
        super().__init__(f"The server {reply} ({problem})" if problem else f"The server {reply}")
        self.reply = reply


class Abandoned(BaseException):
    """A request was dropped, since the run is stopping."""


class Connection:
    """No redirect is followed, so the key and the texts go to the given host alone."""

    def __init__(
        self,
        url: str,
        key_variable: str | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        key_option: str = "--api-key-env",
    ) -> None:
        self.url, self.key_option = checked_url(url, key_option), key_option
        self._key = read_key(key_variable, self.url, key_option)
        self._echo = _echo_of(self._key) if self._key else None
        self.concurrency, self._timeout = concurrency or CONCURRENCY, timeout or TIMEOUT
        self.throttle = Throttle(self.concurrency)
        self.key_header = "Authorization"
        self.headers = {
            "Content-Type": "application/json",
            "Accept": "application/json",
            "User-Agent": f"robustkit/{__version__}",
        }
        self._has_answered, self._quiet_until = False, 0.0
        self._certificates = httpx.create_ssl_context()
        # One client for each request under way, since a shared pool costs more with its size.
        self._idle: list[httpx.Client] = []
        weakref.finalize(self, _close, self._idle)

    @property
    def has_key(self) -> bool:
        return self._key is not None

    def get(self, path: str, patiently: bool = True) -> Any:
        """What the server says about itself at `path`, or None if it says nothing there."""
        meter = active_meter() or Meter()
        reply = self._retried(path, None, 0, meter) if patiently else self._send(path, None)
        with suppress(ValueError, RecursionError):
            return json.loads(reply.body) if reply.is_success else None
        return None

    def post(self, path: str, body: Any, texts: int, meter: Meter) -> ServerReply:
        """Send a request that holds so many `texts`. Raises `Refused` if it fails in the end."""
        reply = self._retried(path, json.dumps(body).encode(), texts, meter)
        if not reply.is_success:
            raise Refused(reply)
        self._has_answered = True
        return reply

    def _retried(self, path: str, content: bytes | None, texts: int, meter: Meter) -> ServerReply:
        """Before its first answer a server gets less patience, since it may be the wrong one."""
        patience = PATIENCE if self._has_answered else PATIENCE / 3
        tries = _TRIES_FOR_A_TEXT if texts == 1 and self._has_answered else _TRIES_FOR_A_BATCH
        backoff = tenacity.wait_exponential(FIRST_WAIT, LONGEST_WAIT)
        jitter = tenacity.wait_random(0, FIRST_WAIT / 2)
        replies: list[ServerReply] = []

        def attempt() -> ServerReply:
            replies.append(self._attempt(path, content, texts, meter))
            return replies[-1]

        def gives_up(state: Any) -> bool:
            if replies[-1].is_busy:
                return bool(state.seconds_since_start > patience) and len(replies) > 2
            return sum(not reply.is_busy for reply in replies) >= tries

        def sleep(seconds: float) -> None:
            if seconds > _NOTICEABLE and time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + LONGEST_WAIT * 2
                meter.root.say(f"The server {replies[-1]}. Trying again in {seconds:.0f} s.")
            self.throttle.closing.wait(seconds)

        return tenacity.Retrying(
            retry=tenacity.retry_if_result(self._is_worth_retrying),
            stop=gives_up,
            wait=lambda state: retry_after(replies[-1].headers) or backoff(state) + jitter(state),
            sleep=sleep,
            retry_error_callback=lambda state: replies[-1],
        )(attempt)

    def _attempt(self, path: str, content: bytes | None, texts: int, meter: Meter) -> ServerReply:
        with self.throttle.turn() as started:
            if self.throttle.closing.is_set():
                raise Abandoned
            meter.take(texts)
            reply = self._send(path, content)
            if not reply.was_sent:
                meter.give_back(texts)
            if reply.is_success:
                self.throttle.speed_up()
            elif reply.status == 429:
                self.throttle.slow_down(started)
            if self._is_worth_retrying(reply) and (seconds := retry_after(reply.headers)):
                if seconds > _LONGEST_RETRY_AFTER:
                    wait = f"It asks for a wait of {seconds / 60:,.0f} minutes."
                    raise StopRun(f"The server {reply}. {wait}", "Wait that long")
                self.throttle.pause(seconds)
        return reply

    def _is_worth_retrying(self, reply: ServerReply) -> bool:
        """A server that has never answered is taken to be absent, and not to be restarting."""
        if reply.is_success or not reply.status:
            return not reply.status and self._has_answered
        advice = reply.headers.get("x-should-retry")
        usual = reply.status in (408, *_BUSY) or reply.status >= 500
        return advice == "true" or (usual and advice != "false")

    def _send(self, path: str, content: bytes | None) -> ServerReply:
        method = "GET" if content is None else "POST"
        url, headers = self.url._replace(path=path).geturl(), dict(self.headers)
        if self._key:
            is_bearer = self.key_header.lower() == "authorization"
            headers[self.key_header] = f"Bearer {self._key}" if is_bearer else self._key
        deadline, body = time.monotonic() + self._timeout, bytearray()
        try:
            with (
                self._client() as client,
                client.stream(method, url, content=content, headers=headers) as response,
            ):
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > REPLY_BYTES:
                        break
                    if time.monotonic() > deadline:  # httpx times each read, and not their sum
                        raise httpx.ReadTimeout("")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            was_sent = not isinstance(error, _NOT_SENT)
            is_timeout = was_sent and isinstance(error, httpx.TimeoutException)
            why = f"none within {self._timeout:g} s" if is_timeout else describe(error)
            return ServerReply(0, self._without_key(why), {}, is_timeout, was_sent)
        text = self._without_key(body.decode(response.encoding or "utf-8", "replace"))
        headers = {name: self._without_key(value) for name, value in response.headers.items()}
        return ServerReply(response.status_code, text, headers, is_whole=len(body) <= REPLY_BYTES)

    @contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        try:
            client = self._idle.pop()
        except IndexError:
            # A proxy would read a key that goes to loopback over plain HTTP.
            uses_proxy = not is_loopback(self.url)
            client = httpx.Client(
                verify=self._certificates, timeout=self._timeout, trust_env=uses_proxy
            )
        try:
            yield client
        finally:
            self._idle.append(client)

    def _without_key(self, text: str) -> str:
        return self._echo.sub(MASK, text) if self._echo else text


def _close(clients: list[httpx.Client]) -> None:
    for client in clients:
        client.close()


def _echo_of(key: str) -> re.Pattern[str] | None:
    """Servers repeat a key that they refuse, perhaps with JSON's or a URL's escapes. A short key,
    such as the `none` that local servers take, is no secret, and masking would damage replies."""
    forms = (
        c if c.isalnum() else rf"(?:\\?{re.escape(c)}|(?i:(?:%|\\u00){ord(c):x}))" for c in key
    )
    return re.compile("".join(forms)) if len(key) >= SHORTEST_SECRET else None


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds for which a reply asks us to wait, or 0."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, unit * float(headers[name]))
    with suppress(KeyError, ValueError):
        until = parsedate_to_datetime(headers["retry-after"])
        return max(
            0.0, (until.replace(tzinfo=until.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
        )
    return 0.0


_WAY_OUT = "Put the key in an environment variable, and give that variable's name to {}."


def checked_url(url: str, key_option: str) -> SplitResult:
    """A run saves its URL, so one that holds a secret is refused without being repeated."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.hostname and parts.port != 0 and not re.search(r"\s", url.strip())
    except ValueError:
        usable = False
    if not usable:
        raise InputError("The server's URL is malformed. Write it as http://HOST:PORT/PATH.")
    in_query = (name for name, _ in parse_qsl(parts.query) if names_a_secret(name))
    if "@" in parts.netloc or parts.fragment or any(in_query):
        raise InputError(
            "The server's URL has a password, a key or a #fragment, and the run would save it. "
            + _WAY_OUT.format(key_option)
        )
    return parts


def is_loopback(url: SplitResult) -> bool:
    try:
        return ipaddress.ip_address(url.hostname or "").is_loopback
    except ValueError:
        return url.hostname == "localhost"


def read_key(variable: str | None, url: SplitResult, key_option: str) -> str | None:
    """No message repeats `variable`, since people give the key itself by mistake."""
    if variable is None:
        return None
    if url.scheme != "https" and not is_loopback(url):
        raise InputError(
            f"A key would travel unencrypted to {url.hostname}. Use https://, or a tunnel that "
            "ends on 127.0.0.1."
        )
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(
            f"The variable that {key_option} names is not set, or is empty. "
            + _WAY_OUT.format(key_option)
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError(
            f"The variable that {key_option} names has a space, a line break or a character "
            "outside ASCII. It must hold the key alone."
        )
    return key
