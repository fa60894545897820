"""How many requests may be under way, which falls when the server says that it has too many."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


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
