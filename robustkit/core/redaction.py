"""Keeping the rows' text out of messages and logs while a command runs with `--redact`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

REDACTED = "[redacted]"

_active = False  # for the whole process, since requests to a server are read in other threads


def is_redacting() -> bool:
    return _active


def shown(text: str) -> str:
    """Return `text` for a message, or a placeholder if it may hold a row's words."""
    return REDACTED if _active else text


def quoted(value: object, most: int = 80) -> str:
    """Quote a cell, a text or a model's answer, which may repeat the text, for a message."""
    return shown(repr(value)[:most])


def own_stderr() -> TextIO | None:
    """The stream for robustkit's own messages, if `sys.stderr` is muted."""
    return sys.stderr.stream if isinstance(sys.stderr, _Muted) else None


@contextmanager
def redacting() -> Iterator[None]:
    """Redact messages, and drop what the user's code and the libraries print."""
    global _active
    if _active:
        yield
        return
    out, err = (cast(TextIO, _Muted(stream)) for stream in (sys.stdout, sys.stderr))
    _active = True
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        _active = False


class _Muted:
    """It writes again once redaction ends, because a logger may have kept it."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return len(text) if _active else self.stream.write(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
