"""How a search or a space asks a model without waiting for it: by yielding a request."""

import itertools
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from robustkit.core.errors import RobustkitError, call_user_code, is_out_of_memory

WAITS = (0.5, 1, 2, 4, 8)
"""Seconds between tries of a model that fails on everything."""


class Failure(NamedTuple):
    """Stands in for the answer of an item that raised."""

    error: Exception


class RetryingCaller:
    """A failed batch is tried once more. An item that was answered before then tells the cause.

    If that item fails too, the model is down: the caller waits for it, and does not flood it with
    smaller batches. Otherwise the batch is halved until the item to blame is alone.
    """

    def __init__(self, run: Callable[[Sequence[Any]], Iterable[Any]], batch_size: int) -> None:
        self._run, self.batch_size = run, batch_size
        self._known_good: list[Any] = []
        self._is_down = False

    def call(self, batch: Sequence[Any], again: bool = True) -> list[Any]:
        """An answer or a `Failure` for each item."""
        if len(batch) > self.batch_size:
            return self._in_halves(batch)
        found = self._try(batch)
        if isinstance(found, Failure) and is_out_of_memory(found.error) and len(batch) > 1:
            self.batch_size = (len(batch) + 1) // 2
            return self._in_halves(batch)
        if isinstance(found, Failure) and again and not self._is_down:
            found = self._try(batch)
        if isinstance(found, Failure) and self._fails_on_everything():
            if not self._comes_back():
                return [found] * len(batch)
            found = self._try(batch)
        if isinstance(found, Failure):
            return self._in_halves(batch) if len(batch) > 1 else [found]
        return found

    def _in_halves(self, batch: Sequence[Any]) -> list[Any]:
        middle = (len(batch) + 1) // 2
        return self.call(batch[:middle], again=False) + self.call(batch[middle:], again=False)

    def _try(self, batch: Sequence[Any]) -> list[Any] | Failure:
        try:
            answers = call_user_code(lambda: list(self._run(batch)))
        except Exception as error:
            return Failure(error.with_traceback(None))
        self._known_good, self._is_down = [batch[0]], False
        return answers

    def _fails_on_everything(self) -> bool:
        return bool(self._known_good) and isinstance(self._try(self._known_good), Failure)

    def _comes_back(self) -> bool:
        """Wait for the model once. If it stays down, later batches fail without waiting."""
        for seconds in () if self._is_down else WAITS:
            time.sleep(seconds)
            if not self._fails_on_everything():
                return True
        self._is_down = True
        return False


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
_REMEMBERED = 50_000  # answers kept across rows for each service, which bounds memory
_REMEMBERED_CHARACTERS = 20_000_000


def characters(item: Any) -> int:
    """The length of a string, or of all the strings in a tuple."""
    if isinstance(item, tuple):
        return (
            len(item[0]) if len(item) == 1 and type(item[0]) is str else sum(map(characters, item))
        )
    return len(item) if isinstance(item, str) else 0


@dataclass
class _Memory:
    """A service's latest answers, bounded in number and in the length of their texts."""

    answers: OrderedDict[Any, Any] = field(default_factory=OrderedDict)
    size: int = 0

    def add(self, item: Any, answer: Any) -> None:
        self.answers[item] = answer
        self.size += characters(item)
        while len(self.answers) > _REMEMBERED or self.size > _REMEMBERED_CHARACTERS:
            self.size -= characters(self.answers.popitem(last=False)[0])


def _urgent(requests: dict[int, Request], started: dict[int, float]) -> set[int]:
    """The rows that promise a flip for the fewest queries, and those that have waited long."""
    most = max(_CHEAP, 1.5 * min((request.rank for request in requests.values()), default=0))
    overdue = time.monotonic() - _MOST_DELAY
    return {turn for turn, r in requests.items() if r.rank <= most or started[turn] < overdue}


def _tolerated(answer: Any, request: Request) -> Any:
    is_tolerated = isinstance(answer, Failure) and isinstance(answer.error, request.tolerates)
    return answer.error if is_tolerated else answer


@dataclass
class Scheduler:
    """Advances many generators in turn. `on_batch` is called after each batch of a model."""

    batch_size: int
    on_batch: Callable[[], None] = lambda: None
    _callers: dict[Service[Any, Any], tuple[RetryingCaller, _Memory]] = field(default_factory=dict)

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
            failure = next((a for a in answers or () if isinstance(a, Failure)), None)
            try:
                request = task.throw(failure.error) if failure else task.send(answers)  # type: ignore[arg-type]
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
            room = min(window - cheap, 2 * window - len(waiting)) * (
                len(finished) < _AHEAD * window
            )
            for turn, task in itertools.islice(upcoming, max(room, 0)):
                advance(turn, task, None)
            if not waiting and not finished:
                return
            urgent = _urgent({turn: request for turn, (_, request) in waiting.items()}, started)
            for service in self._ready([waiting[turn][1] for turn in sorted(urgent)], round_number):
                asked = {t: r for t, (_, r) in waiting.items() if r.service is service}
                size = service.batch_size or self.batch_size
                pool = self._oldest(asked) if service.prefetch else self._pool(asked, urgent, size)
                answers = self._answer(service, [i for items in pool.values() for i in items])
                for turn, items in pool.items():
                    task, request = waiting[turn]
                    advance(turn, task, [_tolerated(answers[item], request) for item in items])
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
        for turn in sorted(requests, key=lambda t: (t not in urgent) * (1 + requests[t].rank)):
            request = requests[turn]
            if count >= batch and (turn not in urgent or size >= _POOL * batch):
                break
            pool[turn] = request.items
            count += len(request.items)
            size += characters(request.items[0]) * len(request.items)
        return pool

    def _answer(self, service: Service[Any, Any], items: list[Any]) -> dict[Any, Any]:
        if service not in self._callers:
            self._callers[service] = (
                RetryingCaller(service.run, service.batch_size or self.batch_size),
                _Memory(),
            )
        caller, memory = self._callers[service]
        answers = {item: memory.answers[item] for item in items if item in memory.answers}
        unknown = (item for item in dict.fromkeys(items) if item not in answers)
        fresh = sorted(unknown, key=service.order or characters)
        start = 0
        while batch := fresh[start : start + caller.batch_size]:
            answers.update(zip(batch, caller.call(batch), strict=True))
            start += len(batch)
            self.on_batch()
        for item in fresh if service.remember else ():
            if not isinstance(answers[item], Failure):  # a failure may be temporary
                memory.add(item, answers[item])
        return answers
