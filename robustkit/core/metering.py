"""Counts the texts that reach the model under test, and holds them to `--max-queries`."""

import json
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, RobustkitError, count
from robustkit.core.files import WriteError

LEDGER = "answers.sqlite"
LEDGER_FILES = (LEDGER, f"{LEDGER}-wal")  # the second remains after a kill

_TABLES = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS command (fingerprint TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS starts (start TEXT PRIMARY KEY, texts INTEGER);
CREATE TABLE IF NOT EXISTS answers (request BLOB PRIMARY KEY, answer TEXT) WITHOUT ROWID;
"""


class Ledger:
    """What an unfinished run has paid for: the count of the texts sent, and a server's answers.

    Both are written as they arise, so a kill loses neither. A text is known only by a hash.
    Nothing is kept until `open` names the run's folder.
    """

    def __init__(self) -> None:
        self.command = ""
        """A fingerprint of the command, by which its next start finds this ledger."""
        self.folder: Path | None = None
        self._database: sqlite3.Connection | None = None
        self._answered: set[bytes] = set()
        self._start, self._lock = uuid.uuid4().hex, threading.Lock()
        self._trial: tuple[Mapping[bytes, Any], Callable[[Any, Any], bool]] | None = None

    def open(self, folder: Path, sent: int, recorded: int = 0) -> int:
        """Return the texts that earlier starts sent. This start has `sent` some so far, and the
        run's header has `recorded` those of starts that kept no ledger."""
        self.close()
        self.folder = folder
        with self._failing_plainly():
            self._database = sqlite3.connect(folder / LEDGER, check_same_thread=False)
            self._database.executescript(_TABLES)
        self._write("INSERT OR IGNORE INTO command VALUES (?)", [(self.command,)])
        if not self._read("SELECT 1 FROM starts"):
            self._write("INSERT INTO starts VALUES ('', ?)", [(recorded,)])
        self.record_sent(sent)
        self._answered = {request for (request,) in self._read("SELECT request FROM answers")}
        if self._trial:
            self.check(*self._trial)
        return int(self._read("SELECT TOTAL(texts) FROM starts")[0][0]) - sent

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    def delete(self, folder: Path) -> None:
        self.close()
        for name in LEDGER_FILES:
            (folder / name).unlink(missing_ok=True)

    def record_sent(self, texts: int) -> None:
        if self._database:
            self._write("REPLACE INTO starts VALUES (?, ?)", [(self._start, texts)])

    def answers(self, requests: Sequence[bytes]) -> dict[bytes, Any]:
        """The kept answers to those of the requests that have one."""
        query = "SELECT answer FROM answers WHERE request = ?"
        known = (request for request in requests if request in self._answered)
        return {r: json.loads(found[0][0]) for r in known if (found := self._read(query, r))}

    def keep(self, answers: Mapping[bytes, Any]) -> None:
        rows = [(request, json.dumps(answer)) for request, answer in answers.items()]
        self._write("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)
        if self._database:
            self._answered.update(answers)

    def check(self, trial: Mapping[bytes, Any], same: Callable[[Any, Any], bool]) -> None:
        """Forget every answer unless a fresh `trial` agrees with them. The model may have changed
        behind its address."""
        self._trial, kept = (trial, same), self.answers(list(trial))
        if not kept or not all(same(kept[request], trial[request]) for request in kept):
            self._write("DELETE FROM answers", [()])
        self.keep(trial)

    def _read(self, query: str, *values: object) -> list[Any]:
        with self._lock, self._failing_plainly():
            return self._database.execute(query, values).fetchall() if self._database else []

    def _write(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self._lock, self._failing_plainly():
            if self._database:
                with self._database:
                    self._database.executemany(statement, rows)

    @contextmanager
    def _failing_plainly(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise WriteError(Path(self.folder or "", LEDGER), str(error)) from None
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{Path(self.folder or '', LEDGER)} is damaged ({error}). Delete it, and the run "
                "will ask for those answers again."
            ) from None


def is_ledger_of(command: str, folder: Path) -> bool:
    """Whether the folder holds an unfinished run of this command."""
    if not (folder / LEDGER).is_file():
        return False
    try:
        with closing(sqlite3.connect(folder / LEDGER, timeout=0)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")  # which needs no further file
            return (command,) in database.execute("SELECT fingerprint FROM command").fetchall()
    except sqlite3.DatabaseError:  # `open` reports it, if this is the run's own folder
        return False


class StopRun(BaseException):
    """The model cannot be asked any more. This ends every row, so it is not an Exception.

    `cause` says what happened, and `remedy` what to do before running again.
    """

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.cause, self.remedy = cause, remedy
        self.folder: Path | None = None
        """The run folder, once the run has one."""
        self.resumes = True


class StoppedEarly(RobustkitError):
    """A run has reached `max_queries`, or its server has failed. Its `folder` holds the work."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder


class Meter:
    """The count of one run. A run inside another, as an audit's parts are, counts toward both.

    The outermost meter has the limit and the ledger. Requests may be counted from any thread.
    """

    def __init__(self, limit: int | None = None, outer: "Meter | None" = None) -> None:
        self.limit, self._outer = limit, outer
        self.root: Meter = outer.root if outer else self
        self.ledger: Ledger = outer.ledger if outer else Ledger()
        self.sent = 0
        """The texts of this start of the run, in this process."""
        self.earlier = self.by_workers = 0
        self.needs_ledger = limit is not None
        self.say: Callable[[str], None] = lambda message: None
        """Tells the user what the run is waiting for."""
        self.when_done: list[Callable[[], None]] = []
        """Each ends the requests that a server still has under way."""
        self._lock: threading.Lock = outer._lock if outer else threading.Lock()

    @property
    def total(self) -> int:
        """The texts of the whole run, over all its starts."""
        return self.earlier + self.sent + self.by_workers

    def take(self, texts: int) -> None:
        """Count texts before they are sent, or stop the run if they would exceed the limit."""
        with self._lock:
            limit, total = self.root.limit, self.root.total
            if limit is not None and total + texts > limit:
                raise StopRun(
                    f"The run has sent {count(total, 'text')}, and more would exceed its limit of "
                    f"{limit:,}.",
                    "Raise --max-queries",
                )
            self._add(texts)

    def count_workers(self, texts: int) -> None:
        """Note that the other processes have sent so many texts in this run, if that is more."""
        more, meter = max(texts - self.by_workers, 0), self
        self.by_workers += more
        while meter._outer:
            meter = meter._outer
            meter.by_workers += more

    def give_back(self, texts: int) -> None:
        """Uncount texts that never left, since no connection could be made."""
        with self._lock:
            self._add(-texts)

    def finish(self) -> None:
        """Make the count final."""
        for wind_down in self.when_done:
            wind_down()

    def _add(self, texts: int) -> None:
        self.sent += texts
        if self._outer:
            self._outer._add(texts)
        else:
            self.ledger.record_sent(self.sent)


_ACTIVE: ContextVar[Meter | None] = ContextVar("meter", default=None)


def active_meter() -> Meter | None:
    return _ACTIVE.get()


def count_sent(texts: int) -> None:
    """An adapter calls this before it gives texts to the user's model."""
    if meter := _ACTIVE.get():
        meter.take(texts)


@contextmanager
def uncounted() -> Iterator[None]:
    """Leave a helper model's texts out of the count."""
    token = _ACTIVE.set(None)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


@contextmanager
def metering(limit: int | None = None) -> Iterator[Meter]:
    """Count the texts of the block. The outermost block turns `StopRun` into an error."""
    meter = Meter(limit, _ACTIVE.get())
    token = _ACTIVE.set(meter)
    try:
        yield meter
    except StopRun as stop:
        if meter.root is not meter:
            raise
        raise _as_error(stop) from None
    finally:
        _ACTIVE.reset(token)
        meter.finish()
        if meter.root is meter:
            meter.ledger.close()


def _as_error(stop: StopRun) -> RobustkitError:
    if stop.folder is None:
        return InputError(f"{stop.cause} {stop.remedy}.")
    then = "resumes" if stop.resumes else "starts anew, since a gate must not rest on earlier rows"
    return StoppedEarly(
        f"{stop.cause} The work so far is in {stop.folder}. {stop.remedy}, and the same command "
        f"{then}.",
        stop.folder,
    )
