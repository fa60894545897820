"""Puts many texts to a server: in batches within its limit, several at once, each answered once."""

import hashlib
import json
import math
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from robustkit.core.errors import RobustkitError, halving
from robustkit.core.metering import Meter, StopRun, active_meter
from robustkit.models.served.connection import Abandoned, Connection, Refused, Throttle
from robustkit.models.served.wire import Prediction, WireFormat, WrongShape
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


Answered = Prediction | Refused

_NAMED_LIMIT = re.compile(r"(?:batch-size must be <=|maximum allowed batch size) (\d+)")
_TOO_MANY = (400, 413, 422)


class Server:
    """A text that the server refuses gets that refusal as its answer. A server that refuses every
    text stops the run."""

    def __init__(
        self, name: str, connection: Connection, api: WireFormat, is_helper: bool = False
    ) -> None:
        """A helper model's texts are not counted."""
        self.name, self.connection, self.api = name, connection, api
        self._is_helper = is_helper
        self._path = api.path(connection.url.path)
        self._known_good: Fields | None = None
        self._most = sys.maxsize
        self._dispatcher = Dispatcher(connection.concurrency, connection.throttle)
        self._started: dict[Fields, Future[Answered]] = {}
        self._ahead: tuple[Meter, Sending] | None = None

    def connect(self, pairs: bool, labels: Sequence[str]) -> None:
        with self._metered():
            self.api.connect(self.connection, pairs, labels)

    def try_out(self, text: Fields) -> Prediction:
        """Ask about one text, changing the requests where the format can. Raises `Refused`."""
        with self._metered() as meter:
            while True:
                try:
                    (found,) = self._request([text], meter)
                except Refused as refusal:
                    if not self.api.adapt(refusal):
                        raise
                else:
                    self._known_good = text
                    return found

    def ask(self, texts: Sequence[Fields], spread: bool = True) -> list[Answered]:
        """Send every text afresh. With `spread`, few texts still use every connection."""
        most = math.ceil(len(texts) / self.connection.concurrency) if spread else len(texts)
        with self._metered() as meter:
            how = Sending(
                partial(self._settle, meter=meter, keep=False),
                lambda: min(self.api.batch_size, self._most, most),
            )
            return self._collect(self._dispatcher.put(texts, how, urgent=True))

    def prefetch(self, texts: Sequence[Fields]) -> None:
        """Start on those of the texts for which the run has no answer, and wait for none."""
        meter = active_meter() or Meter()
        new = [text for text in dict.fromkeys(texts) if text not in self._started]
        kept = self._kept(new)
        new = [text for text in new if text not in kept]
        if self._ahead is None or self._ahead[0] is not meter:
            meter.when_done.append(self._wind_down)
            keeping = partial(self._settle, meter=meter, keep=True)
            self._ahead = meter, Sending(keeping, lambda: self.api.batch_size)
        self._started.update(
            zip(new, self._dispatcher.put(new, self._ahead[1], False), strict=True)
        )

    def ask_once(self, texts: Sequence[Fields]) -> list[Answered]:
        """Like `ask`, but an answer goes into the run's ledger, and is never paid for twice."""
        with self._metered():
            self.prefetch(texts)
            started = {text: self._started.pop(text) for text in texts if text in self._started}
            answers = dict(zip(started, self._collect([*started.values()]), strict=True))
            answers |= self._kept([text for text in texts if text not in answers])
        return [answers[text] for text in texts]

    def _collect(self, futures: Sequence[Future[Answered]]) -> list[Answered]:
        try:
            return [future.result() for future in futures]
        except BaseException:
            self._wind_down()
            raise

    def _wind_down(self) -> None:
        self._dispatcher.wind_down()
        self._started.clear()

    def _kept(self, texts: Sequence[Fields]) -> dict[Fields, Prediction]:
        """The answers that the run has paid for already."""
        if (meter := active_meter()) is None:
            return {}
        keys = {self._key(text): text for text in texts}
        return {keys[key]: Prediction(*x) for key, x in meter.ledger.answers(list(keys)).items()}

    def check_kept(self, trial: dict[Fields, Prediction]) -> None:
        if meter := active_meter():
            meter.root.needs_ledger = True
            meter.ledger.check(
                {self._key(text): answer for text, answer in trial.items()},
                lambda kept, fresh: Prediction(*kept).is_close_to(fresh),
            )

    @contextmanager
    def one_per_request(self) -> Iterator[None]:
        usual, self._most = self._most, 1
        try:
            yield
        finally:
            self._most = usual

    @contextmanager
    def _metered(self) -> Iterator[Meter]:
        """Outside a run there is no meter, and nothing else would catch `StopRun`."""
        meter = active_meter()
        try:
            yield Meter() if meter is None or self._is_helper else meter
        except StopRun as stop:
            if meter:
                raise
            raise RobustkitError(stop.cause) from None

    def _key(self, text: Fields) -> bytes:
        request = json.dumps([self.name, self.api.identity, text])
        return hashlib.sha256(request.encode()).digest()[:16]

    def _settle(self, texts: Sequence[Fields], meter: Meter, keep: bool) -> list[Answered]:
        """Halve a refused batch until the limit on its size is found, or the text to blame."""

        def attempt(part: Sequence[Fields], is_up: bool) -> list[Prediction] | Refused:
            try:
                found = self._request(part, meter)
            except Refused as refusal:
                if limit := _NAMED_LIMIT.search(refusal.reply.body):
                    self.api.batch_size = max(min(self.api.batch_size, int(limit[1])), 1)
                elif refusal.reply.is_busy or not is_up:
                    self._stop_if_down(refusal, meter)
                return refusal
            if keep:
                meter.ledger.keep(dict(zip(map(self._key, part), found, strict=True)))
            return found

        def learn_limit(refusal: Refused, answers: list[Answered]) -> None:
            is_size = refusal.reply.status in _TOO_MANY and len(answers) <= self.api.batch_size
            if is_size and not any(isinstance(answer, Refused) for answer in answers):
                self.api.batch_size = (len(answers) + 1) // 2

        return halving(attempt, texts, lambda: self.api.batch_size, learn_limit)

    def _stop_if_down(self, refusal: Refused, meter: Meter) -> None:
        """A text that was answered before tells a bad text from a server that has failed."""
        assert self._known_good is not None
        if not refusal.reply.is_busy:
            try:
                self._request([self._known_good], meter)
            except Refused as again:
                refusal = again
            else:
                return
        is_key = refusal.reply.status in (401, 403)
        raise StopRun(
            f"{self.name} no longer answers. {str(refusal).rstrip('.')}.",
            "Renew the key" if is_key else "Wait until it is back",
        )

    def _request(self, texts: Sequence[Fields], meter: Meter) -> list[Prediction]:
        reply = self.connection.post(self._path, self.api.body(texts), len(texts), meter)
        try:
            return self.api.read(json.loads(reply.body), len(texts))
        except (json.JSONDecodeError, RecursionError):
            raise Refused(reply, "that is not JSON") from None
        except WrongShape as error:
            raise Refused(reply, str(error)) from None
        except (TypeError, AttributeError, ValueError):
            raise Refused(reply, "that has another shape than the format's") from None
