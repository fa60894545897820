"""What an unfinished run has paid for: the count of the texts sent, and a server's answers.

Both are written as they arise, so a kill loses neither. A text is known only by a hash.
"""

import json
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError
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
    """It keeps nothing until `open` names the run's folder."""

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
