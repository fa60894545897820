"""Keeping out of messages and logs all credentials, and under `--redact` the rows' text.

The state of `--redact` belongs to the whole process, as the file descriptors do.
"""

import ctypes
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

REDACTED = "[redacted]"

_STDOUT, _STDERR = 1, 2

_own: dict[int, TextIO] = {}
"""While redacting, the streams that still lead where those descriptors led."""
_until_exit: ExitStack | None = None


def is_redacting() -> bool:
    return bool(_own)


def shown(text: str) -> str:
    """Return `text` for a message, or a placeholder if it may hold a row's words."""
    return REDACTED if is_redacting() else text


def quoted(value: object, most: int = 80) -> str:
    """Quote a cell, a text or a model's answer, which may repeat the text, for a message."""
    return shown(repr(value)[:most])


def own_stdout() -> TextIO | None:
    """The stream for robustkit's own results, if the standard output is muted."""
    return _own.get(_STDOUT)


def own_stderr() -> TextIO | None:
    """The stream for robustkit's own messages, if the standard error is muted."""
    return _own.get(_STDERR)


def let_redaction_last() -> None:
    """If redaction begins, keep it up until the process ends. A model may still print after its
    run, from a thread or as Python exits."""
    global _until_exit
    _until_exit = ExitStack()


@contextmanager
def redacting() -> Iterator[None]:
    """Redact messages, and drop what the user's code, the libraries and child processes print."""
    with ExitStack() as stack:
        if not is_redacting():
            _mute(stack)
        if _until_exit:
            _until_exit.push(stack.pop_all())
        yield


def _mute(stack: ExitStack) -> None:
    """A notebook's streams have no descriptor behind them, so Python's objects are muted too."""
    out, err = sys.stdout, sys.stderr
    stack.callback(_own.clear)
    _flush(out, err)
    for descriptor, stream in ((_STDOUT, sys.__stdout__), (_STDERR, err)):
        _own[descriptor] = stack.enter_context(_diverted(descriptor, stream))
    if not _writes_to(err, _STDERR):
        _own[_STDERR] = err
    stack.callback(_flush, out, err)  # or what waits in a buffer would come out afterwards
    stack.enter_context(redirect_stdout(cast(TextIO, _Muted(out))))
    stack.enter_context(redirect_stderr(cast(TextIO, _Muted(err))))
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if (held := vars(handler).get("stream")) in (out, err):
                stack.callback(setattr, handler, "stream", held)
                handler.stream = _Muted(held)


@contextmanager
def _diverted(descriptor: int, like: TextIO | None) -> Iterator[TextIO]:
    """Send a file descriptor nowhere, and yield a stream that leads where it led."""
    encoding = getattr(like, "encoding", None)
    with (
        open(os.devnull, "wb") as nowhere,  # noqa: PTH123
        os.fdopen(os.dup(descriptor), "w", 1, encoding, "backslashreplace") as own,
    ):
        os.dup2(nowhere.fileno(), descriptor)
        try:
            yield own
        finally:
            os.dup2(own.fileno(), descriptor)


def _writes_to(stream: TextIO, descriptor: int) -> bool:
    try:
        return stream.fileno() == descriptor
    except (AttributeError, OSError, ValueError):
        return False


def _flush(*streams: TextIO) -> None:
    """Empty Python's buffers and the C library's."""
    for stream in filter(None, (*streams, sys.__stdout__, sys.__stderr__)):
        with suppress(OSError, ValueError):  # it is full or closed
            stream.flush()
    ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)


class _Muted:
    """It writes again once redaction ends, because a logger may have kept it."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    @property
    def buffer(self) -> "_Muted":
        return _Muted(self._stream.buffer)

    def write(self, content: str | bytes) -> int:
        return len(content) if is_redacting() else int(self._stream.write(content))

    def writelines(self, lines: list[Any]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


MASK = "***"

_SECRET_NAME = r"(?:api[-_ ]?key|key|token|secret|passw(?:or)?d|pwd|credentials?|signature)"
_SECRET_VARIABLE = re.compile(rf"(?:^|_){_SECRET_NAME}(?:$|_)", re.IGNORECASE)
SHORTEST_SECRET = 8  # characters: a shorter value, such as `1` or `true`, is a setting

# The first group of each pattern stays, and the rest of the match is masked.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)[^\s/]+(?=@)",  # a user and a password in a URL
        r"(://[^\s?#'\"<>]*[?#])[^\s'\"<>]+",  # a URL's query or fragment
        r"(\?)[\w.%\[\]-]+=[^\s'\"<>]*",  # a query behind a bare path, as urllib3 gives it
        r"(\bbearer\s+)[^\s'\",;]+",
        r"(\b(?:authorization|cookie)['\"]?\s*[:=,]\s*(?:b?['\"])?(?:(?:basic|bearer|token)\s+)?)"
        r"[^\s'\",]+",
        rf"(?<!NAME\.)({_SECRET_NAME}['\"]?=\s*(?:b?['\"])?)[^\s'\",;&)}}]+",
        rf"({_SECRET_NAME}['\"]\s*[:,]\s*b?['\"])[^'\"]+",
        r"((?:api[-_ ]?key|[-_]token|secret|password)(?: provided)?:\s*)[^\s'\",;]+",
        r"(\b(?:sk-|hf_|ghp_|xox[bp]-|AIza))[\w-]{16,}",  # keys that carry their issuer's prefix
    )
]


def masked(message: str) -> str:
    """The message without query strings, credentials in URLs, bearer tokens, the values of keys
    and passwords, or the value of any environment variable that is named as a secret."""
    for name, value in os.environ.items():
        is_secret = name != "PWD" and _SECRET_VARIABLE.search(name)  # PWD is the working directory
        if is_secret and len(value) >= SHORTEST_SECRET:
            message = message.replace(value, MASK)
    for pattern in _PATTERNS:
        message = pattern.sub(rf"\g<1>{MASK}", message)
    return message


def names_a_secret(name: str) -> bool:
    """Whether a header or a parameter of a URL is, by its name, one that carries a credential."""
    return bool(re.search(rf"{_SECRET_NAME}$|^(?:auth|authorization|cookie|sig|code)$", name, re.I))
