"""How a search or a space asks a model without waiting for it: by yielding a request."""

from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")
Item = TypeVar("Item", bound=Hashable)
Answer = TypeVar("Answer")
Tolerated = TypeVar("Tolerated", bound=Exception)


class Request(NamedTuple):
    service: "Service[Any, Any]"
    items: Sequence[Any]
    rank: float = 0
    """How many more queries its row may need. The scheduler answers low ranks first."""
    tolerates: tuple[type[Exception], ...] = ()
    """Errors that are returned as an item's answer, and not raised."""


Steps = Generator[Request, list[Any], T]
"""Work that pauses for answers and returns a `T`. Call it with `yield from`."""


@dataclass(frozen=True, eq=False)
class Service(Generic[Item, Answer]):
    """Anything that is cheaper in batches: the victim's scores, or a helper model's."""

    run: Callable[[Sequence[Item]], Iterable[Answer]]
    remember: bool = True
    order: Callable[[Item], Any] | None = None
    """Sorts the items that are cheap in one batch next to each other. By default, length does."""
    batch_size: int | None = None
    """Its own batch size, in place of the scheduler's."""
    prefetch: Callable[[Sequence[Item]], None] | None = None
    """Starts on items in the background as soon as they are asked for. `run` collects them."""

    def ask(self, items: Sequence[Item], rank: float = 0) -> Steps[list[Answer]]:
        """An answer for each item. If the model fails on one, the error is raised here."""
        return (yield Request(self, items, rank)) if items else []

    def ask_tolerating(
        self, error: type[Tolerated], items: Sequence[Item], rank: float = 0
    ) -> Steps[list[Answer | Tolerated]]:
        """Like `ask`, but an item that fails with this kind of error gets it as its answer."""
        return (yield Request(self, items, rank, (error,))) if items else []


def at_once(value: T) -> Steps[T]:
    """Steps that need no answers."""
    yield from ()
    return value
