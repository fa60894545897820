"""Puts many texts to a server: in batches within its limit, several at once, each answered once."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager

from robustkit.core.errors import RobustkitError
from robustkit.core.metering import Meter, StopRun, active_meter
from robustkit.models.served.connection import Abandoned, Connection, Refused
from robustkit.models.served.formats.base import Prediction, WireFormat, WrongShape
from robustkit.text.words import Fields

Answered = Prediction | Refused

_CHARACTERS = 150_000  # in a request: under TEI's 2 MB, even at JSON's 12 bytes for each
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
        self._most = math.inf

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

    def ask(
        self, texts: Sequence[Fields], spread: bool = True, keep: bool = False
    ) -> list[Answered]:
        """Send every text. With `spread`, few texts still use every connection. With `keep`, each
        answer goes into the run's ledger as it arrives."""
        if not texts:
            return []
        size = min(self.api.batch_size, self._most)
        size = min(size, math.ceil(len(texts) / self.connection.concurrency)) if spread else size
        throttle = self.connection.throttle
        with self._metered() as meter, ThreadPoolExecutor(self.connection.concurrency) as pool:
            try:
                futures = [pool.submit(self._settle, b, meter, keep) for b in _batches(texts, size)]
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:  # the requests under way still finish, since they are paid for
                throttle.close()
                pool.shutdown(cancel_futures=True)
                throttle.closing.clear()
            for error in (future.exception() for future in futures if not future.cancelled()):
                if error and not isinstance(error, Abandoned):
                    raise error
        return [answer for future in futures for answer in future.result()]

    def kept(self, texts: Sequence[Fields]) -> dict[Fields, Prediction]:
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

    def _settle(
        self, texts: Sequence[Fields], meter: Meter, keep: bool, is_up: bool = False
    ) -> list[Answered]:
        """Halve a refused batch until the limit on its size is found, or the text to blame."""
        refusal = None
        if len(texts) <= self.api.batch_size:
            try:
                found = self._request(texts, meter)
            except Refused as error:
                refusal = error
            else:
                if keep:
                    meter.ledger.keep(dict(zip(map(self._key, texts), found, strict=True)))
                return list(found)
            if limit := _NAMED_LIMIT.search(refusal.reply.body):
                self.api.batch_size = max(min(self.api.batch_size, int(limit[1])), 1)
            elif refusal.reply.is_busy or not is_up:
                self._stop_if_down(refusal, meter)
            if len(texts) == 1:
                return [refusal]
        half = (len(texts) + 1) // 2
        parts = (self._settle(part, meter, keep, bool(refusal)) for part in _batches(texts, half))
        answers = [answer for part in parts for answer in part]
        is_size = (
            refusal and refusal.reply.status in _TOO_MANY and len(texts) <= self.api.batch_size
        )
        if is_size and not any(isinstance(answer, Refused) for answer in answers):
            self.api.batch_size = min(self.api.batch_size, half)
        return answers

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


def _batches(texts: Sequence[Fields], size: float) -> Iterator[Sequence[Fields]]:
    start = characters = 0
    for end, text in enumerate(texts):
        length = sum(map(len, text))
        if end > start and (end - start >= size or characters + length > _CHARACTERS):
            yield texts[start:end]
            start, characters = end, 0
        characters += length
    yield texts[start:]
