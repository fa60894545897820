"""A queue of texts, from which each free connection takes its next request."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from robustkit.models.served.connection import Abandoned
from robustkit.models.served.throttle import Throttle
from robustkit.text.words import Fields

_CHARACTERS = 150_000  # in a request: under TEI's 2 MB, even at JSON's 12 bytes for each


class Sending(NamedTuple):
    """How some texts are to be sent. Only texts with an equal `Sending` share a request."""

    send: Callable[[Sequence[Fields]], Sequence[Any]]
    most: Callable[[], int]
    """Gives the most texts in a request, which may fall while texts wait."""


class _Waiting(NamedTuple):
    text: Fields
    answer: Future[Any]
    how: Sending


class Dispatcher:
    """An error that ends one request, such as the limit on texts, ends all that still wait."""

    def __init__(self, concurrency: int, throttle: Throttle) -> None:
        self._concurrency, self._throttle = concurrency, throttle
        self._queue: deque[_Waiting] = deque()
        self._lock = threading.Lock()
        self._threads: ThreadPoolExecutor | None = None
        self._working = 0
        self._error: BaseException | None = None

    def put(self, texts: Sequence[Fields], how: Sending, urgent: bool) -> list[Future[Any]]:
        """Queue texts. The `urgent` ones, for which the run is waiting now, go first."""
        new = [_Waiting(text, Future(), how) for text in texts]
        with self._lock:
            if urgent:
                self._queue.extendleft(reversed(new))
            else:
                self._queue.extend(new)
            self._threads = self._threads or ThreadPoolExecutor(self._concurrency)
            for _ in range(min(self._concurrency - self._working, len(new))):
                self._working += 1
                self._threads.submit(self._work)
        return [each.answer for each in new]

    def wind_down(self) -> None:
        """Drop what waits. The requests under way still finish, since they are paid for."""
        self._fail(Abandoned())
        if self._threads:
            self._threads.shutdown()
        self._threads = self._error = None
        self._throttle.closing.clear()

    def _work(self) -> None:
        while batch := self._next():
            try:
                if self._error:
                    raise self._error.with_traceback(None)
                answers = batch[0].how.send([each.text for each in batch])
            except BaseException as error:
                self._fail(error)
                for each in batch:
                    each.answer.set_exception(self._error)
            else:
                for each, answer in zip(batch, answers, strict=True):
                    each.answer.set_result(answer)

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            self._error = self._error or error
        self._throttle.close()

    def _next(self) -> list[_Waiting]:
        with self._lock:
            if not (queue := self._queue):
                self._working -= 1
                return []
            batch = [queue.popleft()]
            how, characters = batch[0].how, sum(map(len, batch[0].text))
            while queue and len(batch) < how.most() and queue[0].how == how:
                if (characters := characters + sum(map(len, queue[0].text))) > _CHARACTERS:
                    break
                batch.append(queue.popleft())
            return batch
