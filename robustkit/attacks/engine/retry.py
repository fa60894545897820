"""Retries for a model that fails for a while, on one text, or for lack of memory."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from robustkit.core.errors import call_user_code, is_out_of_memory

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
