"""What several runs on one unchanged model make only once, such as the parts of an audit."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

T = TypeVar("T")

_MADE: ContextVar[dict[Hashable, Any] | None] = ContextVar("made", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    """Within the block, `shared` keeps what it makes. No model may be trained there."""
    token = _MADE.set({})
    try:
        yield
    finally:
        _MADE.reset(token)


def stop_sharing() -> None:
    """Let go of what was kept, for the rest of the block."""
    _MADE.set(None)


def shared(key: Hashable, make: Callable[[], T]) -> T:
    """What `make` gives. Outside a block of `sharing`, it is called every time."""
    if (made := _MADE.get()) is None:
        return make()
    if key not in made:
        made[key] = make()
    return cast(T, made[key])
