"""A run folder's files, written so that a kill at any moment loses no saved record."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from robustkit.core.errors import InputError, describe, listing
from robustkit.core.files import PARTIAL, replacing, was_written_by, writing_to
from robustkit.core.hashing import checksum
from robustkit.core.metering import LEDGER_FILES
from robustkit.core.progress import warn
from robustkit.runs.base import FORMAT, L, R, S, Schema, Status
from robustkit.runs.migrations import upgraded, upgraded_line, with_recorded_verdicts

HEADER, RESULTS, SUMMARY, LOCK = "run.json", "results.jsonl", "summary.json", ".lock"
PLOT, REPORT, PHRASES = "plot.png", "report.html", "shortcuts.csv"
TABLE, LATEX = "table.csv", "table.tex"
_VACATED = ".discarded"
"""Marks a folder that a run has left, in which files of the user's remain."""
_OURS = {LOCK, *LEDGER_FILES, *(name + PARTIAL for name in (HEADER, RESULTS, SUMMARY))}

M = TypeVar("M", bound=BaseModel)
Header = Mapping[str, Any]


class _Summary(BaseModel):
    kind: str
    status: Status


def read_kind(path: Path) -> str:
    """What kind of run a folder holds."""
    return str(read_header(path)["kind"])


def read_header(path: Path) -> Header:
    """The header of a run of any kind, as plain JSON."""
    if not (path / HEADER).exists():
        raise InputError(f"{path} is not a run folder: it has no {HEADER}.")
    try:
        saved = json.loads((path / HEADER).read_bytes())
        if saved["format"] > FORMAT:
            raise InputError(
                f"{path} has format {saved['format']}, and this robustkit reads up to "
                f"{FORMAT}. Upgrade robustkit."
            )
        return {**saved, "kind": saved["kind"]}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path / HEADER, error) from None


def discard(path: Path, more: Iterable[str] = ()) -> None:
    """Delete the run in a folder, if it holds one, along with the `more` files that the run wrote.
    If the folder also holds files that the user wrote or edited, those and the folder stay."""
    if not (path / HEADER).exists():
        return
    saved = read_header(path)  # another program's run.json is not ours to discard
    keep_users_files(path, saved)
    for name in (*saved.get("files", ()), *more, *drawn_files(saved), RESULTS, SUMMARY, *_OURS):
        (path / Path(name).name).unlink(missing_ok=True)
    (path / HEADER).replace(path / _VACATED)
    if [entry.name for entry in path.iterdir()] == [_VACATED]:
        (path / _VACATED).unlink()
        with suppress(OSError):
            path.rmdir()


class RunFolder(Generic[R, L, S]):
    def __init__(self, path: Path, schema: Schema[R, L, S]) -> None:
        self.path, self.schema = path, schema

    @property
    def holds_run(self) -> bool:
        return (self.path / HEADER).exists()

    def header(self) -> R:
        if (kind := read_kind(self.path)) != self.schema.kind:
            raise InputError(
                f"{self.path} holds a run of {kind}, not of {self.schema.kind}. "
                "Give another folder."
            )
        return self.read(HEADER, self.schema.run, upgraded)

    def read(self, name: str, record: type[M], migrate: Callable[[Any], Any] = dict) -> M:
        try:
            return record.model_validate(migrate(json.loads((self.path / name).read_bytes())))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _damaged(self.path / name, error) from None

    def rows(self) -> Iterator[L]:
        """The saved rows, one at a time."""
        return (row for _, row in self._placed_rows())

    def summary(self) -> S:
        """The summary is computed from the records, so that a killed run has one too."""
        run = self.header()
        summary = self.schema.summarize(run, self.rows())
        if run.format == FORMAT or not (self.path / SUMMARY).exists():
            return summary
        return self.read(SUMMARY, type(summary), partial(with_recorded_verdicts, summary))

    def check(self) -> None:
        """Refuse a finished run that lacks records or its summary."""
        run, lines = self.header(), len({row.index for row in self.rows()})
        if run.status != "finished":
            return
        self.read(SUMMARY, _Summary)
        if run.lines_due not in (None, lines):
            lacking = InputError(f"it has {lines:,} of {run.lines_due:,} lines")
            raise _damaged(self.path / RESULTS, lacking)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the folder for writing. The lock is released when its process dies."""
        lock = FileLock(self.path / LOCK, timeout=0)
        try:
            if self.holds_run:
                self.header()  # another program's run.json is not ours to discard
            elif self.path.exists() and not (self.path / _VACATED).exists():
                self._refuse_other_files()
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another process is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path} ({error.strerror}). Choose another --out."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def begin(self, run: R, discard_saved: Callable[[], None] | None) -> None:
        """Write the header of a run that starts or resumes, and delete what it outdates. With
        `discard_saved`, the records go too. Nothing is deleted unless the header has found room."""
        outdated = [SUMMARY, *drawn_files(dict(run))]
        with self._writing(HEADER, run):
            if discard_saved:
                discard_saved()
                outdated.append(RESULTS)
            for name in outdated:
                (self.path / name).unlink(missing_ok=True)
        (self.path / _VACATED).unlink(missing_ok=True)

    def append(self, record: L) -> None:
        with writing_to(self.path / RESULTS), (self.path / RESULTS).open("ab") as file:
            file.write(record.model_dump_json().encode() + b"\n")

    def discard_records(self) -> None:
        (self.path / RESULTS).unlink(missing_ok=True)

    def tidy(self, drop_errors: bool) -> set[int]:
        """Rewrite the whole records, each once and in the data's order. Returns their indices."""
        offsets = {
            row.index: offset
            for offset, row in self._placed_rows()
            if not (drop_errors and row.is_error)
        }
        with replacing(self.path / RESULTS) as new, (self.path / RESULTS).open("a+b") as old:
            for index in sorted(offsets):
                old.seek(offsets[index])
                new.write(old.readline().decode().rstrip() + "\n")
        return set(offsets)

    def rewrite(self, change: Callable[[L], L]) -> None:
        """Replace every record by what `change` makes of it."""
        with replacing(self.path / RESULTS) as new:
            new.writelines(f"{change(row).model_dump_json()}\n" for row in self.rows())

    def write(self, name: str, record: BaseModel) -> None:
        with self._writing(name, record):
            pass

    @contextmanager
    def _writing(self, name: str, record: BaseModel) -> Iterator[None]:
        """The block runs when the record is on disk, just before it takes its place."""
        with replacing(self.path / name) as file:
            file.write(record.model_dump_json(indent=2) + "\n")
            file.flush()
            yield

    def _placed_rows(self) -> Iterator[tuple[int, L]]:
        """Each row with its offset in the file. A last line that a kill cut short is no row."""
        if not (self.path / RESULTS).exists():
            return
        offset, record = 0, self.schema.line
        is_current = not self.holds_run or read_header(self.path)["format"] == FORMAT
        with (self.path / RESULTS).open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    own = line if is_current else json.dumps(upgraded_line(json.loads(line)))
                    yield offset, record.model_validate_json(own)
                except ValueError as error:
                    if line.strip() and line.endswith(b"\n"):
                        raise _damaged(f"{self.path / RESULTS}, line {number},", error) from None
                offset += len(line)

    def _refuse_other_files(self) -> None:
        if others := sorted({entry.name for entry in self.path.iterdir()} - _OURS):
            raise InputError(
                f"{self.path} is not a run folder and already holds {listing(others, 3)}. "
                "Choose a new or empty folder for --out."
            )


def _damaged(part: object, error: Exception) -> InputError:
    cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else describe(error)
    return InputError(
        f"{part} is damaged, or not robustkit's ({cause}). Restore it, or run again with "
        "another --out."
    )


def drawn_files(header: Header) -> list[str]:
    """The files that each start of the run makes anew from its records."""
    if "parameters" in header:  # only a probe has them
        return [PHRASES if header["kind"] == "shortcuts" else PLOT]
    return {"audit": [REPORT], "compare": [REPORT, TABLE, LATEX]}.get(header["kind"], [])


def edited_files(folder: Path, header: Header) -> list[Path]:
    """The files that are no longer what the run wrote. The user's own `report` is no edit."""
    written = {folder / Path(name).name: old for name, old in header.get("checksums", {}).items()}
    changed = (path for path, old in written.items() if path.is_file() and checksum(path) != old)
    return [path for path in changed if not was_written_by("report", path)]


def keep_users_files(folder: Path, header: Header) -> None:
    """Rename each file that the run is about to replace, unless it is known to be the run's own."""
    unknown = [
        path
        for path in (folder / name for name in drawn_files(header))
        if path.is_file() and path.name not in header.get("checksums", {})
        if not was_written_by("report", path)
    ]
    for path in (*edited_files(folder, header), *unknown):
        marks = itertools.chain(["kept"], (f"kept-{number}" for number in itertools.count(2)))
        places = (path.with_suffix(f".{mark}{path.suffix}") for mark in marks)
        with writing_to(kept := next(place for place in places if not place.exists())):
            path.rename(kept)
        warn(f"{path} may hold your changes, so it is kept as {kept.name}.")
