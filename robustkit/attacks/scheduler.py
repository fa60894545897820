"""How a search or a space asks a model without waiting for it: by yielding a request."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from robustkit.core.errors import RobustkitError, call_user_code, halving, is_out_of_memory
from robustkit.models.batching import LatestAnswers, characters

WAITS = (0.5, 1, 2, 4, 8)
"""Seconds between tries of a model that fails on everything."""

_REMEMBERED = 50_000  # answers kept across rows for each service, which bounds memory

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
    latest: LatestAnswers = field(default_factory=lambda: LatestAnswers(_REMEMBERED), repr=False)

    def ask(self, items: Sequence[Item], rank: float = 0) -> Steps[list[Answer]]:
        """An answer for each item. If the model fails on one, the error is raised here."""
        return (yield Request(self, items, rank)) if items else []

    def ask_one(self, item: Item) -> Steps[Answer]:
        (answer,) = yield from self.ask([item])
        return answer

    def ask_tolerating(
        self, error: type[Tolerated], items: Sequence[Item], rank: float = 0
    ) -> Steps[list[Answer | Tolerated]]:
        """Like `ask`, but an item that fails with this kind of error gets it as its answer."""
        return (yield Request(self, items, rank, (error,))) if items else []


def at_once(value: T) -> Steps[T]:
    """Steps that need no answers."""
    yield from ()
    return value


_ROWS = 32  # the fewest rows that are under way at once
_AHEAD = 8  # windows of rows that may finish while an earlier row holds up their saving
_PATIENCE = 6  # rounds that a small batch may wait to grow
_CHEAP = 24  # the highest rank of a request that never waits for other rows
_MOST_DELAY = 30  # seconds after which a row waits for no other, since it holds up their saving
_COLLECTED = 4  # requests at a time, of those that run in the background
_SHORT_ROUNDS = 8  # of those make up one ordinary round
_POOL = 800  # characters to pool for each place in a batch: eight sentences, or one long text


class _Caller:
    """Calls one service in batches, and remembers its latest answers. An item that fails has its
    error as its answer."""

    def __init__(self, service: Service[Any, Any], batch_size: int) -> None:
        self._service, self._batch_size = service, service.batch_size or batch_size
        self._latest = service.latest
        self._known_good: list[Any] = []
        self._is_down = False

    def answer(self, items: list[Any], on_batch: Callable[[], None]) -> dict[Any, Any]:
        answers = self._latest.answers(items)
        unknown = (item for item in dict.fromkeys(items) if item not in answers)
        fresh = sorted(unknown, key=self._service.order or characters)
        start = 0
        while batch := fresh[start : start + self._batch_size]:
            found = halving(self._attempt, batch, lambda: self._batch_size)
            answers.update(zip(batch, found, strict=True))
            start += len(batch)
            on_batch()
        if self._service.remember:  # but not a failure, which may be temporary
            kept = (item for item in fresh if not isinstance(answers[item], Exception))
            self._latest.keep({item: answers[item] for item in kept})
        return answers

    def _attempt(self, batch: Sequence[Any], is_half: bool) -> list[Any] | Exception:
        """A failed batch is tried once more. An item that was answered before then tells the cause.

        If that item fails too, the model is down: the caller waits for it, and does not flood it
        with smaller batches. Otherwise the error is returned, and the batch is halved.
        """
        found = self._try(batch)
        if isinstance(found, Exception) and is_out_of_memory(found) and len(batch) > 1:
            self._batch_size = (len(batch) + 1) // 2
            return found
        if isinstance(found, Exception) and not (is_half or self._is_down):
            found = self._try(batch)
        if isinstance(found, Exception) and self._fails_on_everything():
            return self._try(batch) if self._comes_back() else [found] * len(batch)
        return found

    def _try(self, batch: Sequence[Any]) -> list[Any] | Exception:
        try:
            answers = call_user_code(lambda: list(self._service.run(batch)))
        except Exception as error:
            return error.with_traceback(None)
        self._known_good, self._is_down = [batch[0]], False
        return answers

    def _fails_on_everything(self) -> bool:
        return bool(self._known_good) and isinstance(self._try(self._known_good), Exception)

    def _comes_back(self) -> bool:
        """Wait for the model once. If it stays down, later batches fail without waiting."""
        for seconds in () if self._is_down else WAITS:
            time.sleep(seconds)
            if not self._fails_on_everything():
                return True
        self._is_down = True
        return False


def _urgent(requests: dict[int, Request], started: dict[int, float]) -> set[int]:
    """The rows that promise a flip for the fewest queries, and those that have waited long."""
    most = max(_CHEAP, 1.5 * min((request.rank for request in requests.values()), default=0))
    overdue = time.monotonic() - _MOST_DELAY
    return {turn for turn, r in requests.items() if r.rank <= most or started[turn] < overdue}


@dataclass
class Scheduler:
    """Advances many generators in turn. `on_batch` is called after each batch of a model."""

    batch_size: int
    on_batch: Callable[[], None] = lambda: None
    _callers: dict[Service[Any, Any], _Caller] = field(default_factory=dict)

    def run(
        self, tasks: Iterable[Steps[T]], on_finish: Callable[[T], None] = lambda result: None
    ) -> Iterator[T]:
        """Each task's result, in the order of `tasks`, which are started as there is room.

        The rows that finish first are the easy ones, so that order would give a biased sample.
        """
        window = max(_ROWS, self.batch_size)
        upcoming = enumerate(tasks)
        waiting: dict[int, tuple[Steps[T], Request]] = {}
        finished: dict[int, T] = {}
        started: dict[int, float] = {}
        due = 0

        def advance(turn: int, task: Steps[T], answers: list[Any] | None) -> None:
            errors = (each for each in answers or () if isinstance(each, Exception))
            failure = next(
                (e for e in errors if not isinstance(e, waiting[turn][1].tolerates)), None
            )
            try:
                request = task.send(answers) if failure is None else task.throw(failure)  # type: ignore[arg-type]
                while not isinstance(request, Request):
                    request = task.throw(RobustkitError("A search has `yield` for `yield from`."))
                started.setdefault(turn, time.monotonic())
                if prefetch := request.service.prefetch:
                    waiting.pop(turn, None)  # so that `waiting` has the oldest request first
                    with suppress(Exception):  # `run` will raise it again, for the item to blame
                        prefetch(request.items)
                waiting[turn] = (task, request)
            except StopIteration as stop:
                waiting.pop(turn, None)
                started.pop(turn, None)
                finished[turn] = stop.value
                on_finish(stop.value)

        for round_number in itertools.count(1):
            cheap = sum(request.rank <= _CHEAP for _, request in waiting.values())
            room = min(window - cheap, 2 * window - len(waiting))
            if room > 0 and len(finished) < _AHEAD * window:
                for turn, task in itertools.islice(upcoming, room):
                    advance(turn, task, None)
            if not waiting and not finished:
                return
            urgent = _urgent({turn: request for turn, (_, request) in waiting.items()}, started)
            for service in self._ready([waiting[turn][1] for turn in sorted(urgent)], round_number):
                asked = {t: r for t, (_, r) in waiting.items() if r.service is service}
                size = service.batch_size or self.batch_size
                pool = self._oldest(asked) if service.prefetch else self._pool(asked, urgent, size)
                if service not in self._callers:
                    self._callers[service] = _Caller(service, self.batch_size)
                pooled = [item for items in pool.values() for item in items]
                answers = self._callers[service].answer(pooled, self.on_batch)
                for turn, items in pool.items():
                    advance(turn, waiting[turn][0], [answers[item] for item in items])
            while due in finished:
                yield finished.pop(due)
                due += 1

    def _ready(self, requests: list[Request], round_number: int) -> list[Service[Any, Any]]:
        """The services to run now. One with under half a batch waits while others have work."""
        pending: Counter[Service[Any, Any]] = Counter()
        for request in requests:
            pending[request.service] += len(request.items)
        full = [service for service, count in pending.items() if 2 * count >= self.batch_size]
        patience = _PATIENCE * (_SHORT_ROUNDS if any(each.prefetch for each in full) else 1)
        return full if full and round_number % patience else list(pending)

    def _oldest(self, requests: dict[int, Request]) -> dict[int, Sequence[Any]]:
        """Collect only the requests that were started first. Their rows then go on, and ask for
        more, while the server is still busy with the others."""
        oldest = itertools.islice(requests.items(), _COLLECTED)
        return {turn: request.items for turn, request in oldest}

    def _pool(
        self, requests: dict[int, Request], urgent: set[int], batch: int
    ) -> dict[int, Sequence[Any]]:
        """Take enough urgent requests to fill batches, the oldest first, so that rows keep
        finishing. Other requests only fill the first batch."""
        pool: dict[int, Sequence[Any]] = {}
        count = size = 0
        for turn in sorted(requests, key=lambda t: 0 if t in urgent else 1 + requests[t].rank):
            request = requests[turn]
            if count >= batch and (turn not in urgent or size >= _POOL * batch):
                break
            pool[turn] = request.items
            count += len(request.items)
            size += characters(request.items[0]) * len(request.items)
        return pool
