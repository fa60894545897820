"""The life of a run in its folder: locking, resuming, recording and interruption."""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, Self

from robustkit.core.errors import InputError, listing
from robustkit.core.files import WriteError
from robustkit.core.hashing import checksum, fingerprint
from robustkit.core.metering import LEDGER, StopRun, active_meter
from robustkit.core.progress import log_progress
from robustkit.runs.base import Aspect, L, R, Run, S, Status
from robustkit.runs.folder import (
    HEADER,
    SUMMARY,
    RunFolder,
    drawn_files,
    edited_files,
    keep_users_files,
    read_header,
)

_SAVE_EVERY = 2.0  # seconds between updates of the time spent


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. Its `folder` holds the work so far, whose rows are a random sample."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"The work so far is in {folder}. The same call resumes.")
        self.folder = folder


class RunChange(NamedTuple):
    """One entry of a run's identity that differs from the saved run's."""

    name: str
    before: object
    now: object

    @property
    def is_option(self) -> bool:
        return self.name.startswith("--")

    def __str__(self) -> str:
        if self.is_option:
            return f"{self.name} was {_shown(self.before)}, now {_shown(self.now)}"
        return f"{self.name} changed"


@dataclass
class RunSession(Generic[R, L, S]):
    """One start of a command in its run folder. Every kind of run is written through one.

    A kind with rules of its own overrides the methods from `changes` to `on_interrupt`.
    """

    folder: RunFolder[R, L, S]
    run: R
    """The header. It is saved now and then, with whatever the command has changed in it."""
    fresh: bool
    """Whether to discard the run that the folder holds."""
    shown: bool
    """Whether to show progress on stderr."""

    def __post_init__(self) -> None:
        self.done: set[int] = set()
        """The indices of the records that an earlier start saved, less those in error."""
        self.has_work = True
        """False for a finished run that is to be left as it is."""
        self._started = self._saved = time.monotonic()
        self._meter = active_meter()

    @contextmanager
    def open(self) -> Iterator[Self]:
        """Hold the folder while the block does the work. However the block ends, the folder gets a
        status and a summary. Ctrl-C leaves the block as `Interrupted`."""
        with self.folder.lock():
            saved = self.folder.header() if self.folder.holds_run else None
            if saved:
                self._resume_or_repeat(saved)
            try:
                with self._recording(saved) if self.has_work else nullcontext():
                    yield self
                self._draw(self.on_finish)
            except KeyboardInterrupt:
                if not self.folder.holds_run:
                    raise
                with suppress(KeyboardInterrupt):
                    self._draw(self.on_interrupt)
                raise Interrupted(self.folder.path) from None
            except StopRun as stop:
                stop.folder, stop.resumes = self.folder.path, self.run.is_resumable
                self._draw(self.on_interrupt)
                raise

    @property
    def seconds(self) -> float:
        """The time spent on the run so far, over all its starts."""
        return round(time.monotonic() - self._started, 3)

    def append(self, record: L) -> None:
        """Save a record. The header's time is kept current too, in case of a kill."""
        self.folder.append(record)
        if time.monotonic() - self._saved > _SAVE_EVERY:
            self.save_header()

    def save_header(self) -> None:
        self._update_costs()
        self.folder.write(HEADER, self.run)

    def discard_records(self) -> None:
        self.folder.discard_records()
        self.done = set()

    def changes(self, saved: R) -> Sequence[object]:
        """How this run differs from the saved one. Any difference refuses the folder."""
        return differences(saved, self.run)

    def reason_to_repeat(self, saved: R) -> str | None:
        """Why the same run must be measured again from the start, if it must."""
        return reason_to_repeat(saved, self.run)

    def resume(self, saved: R) -> None:
        """Take over what an earlier start put in the header."""
        self.run.started, self.run.seconds = saved.started, saved.seconds
        self.run.texts_sent = saved.texts_sent

    def discard(self, saved: R) -> None:
        """Delete what the saved run wrote beside its header, records and summary."""

    def on_finish(self) -> None:
        """Called once the finished run is saved, while the folder is still locked."""

    def on_interrupt(self) -> None:
        """Called once the interrupted run is saved, while the folder is still locked."""

    def _resume_or_repeat(self, saved: R) -> None:
        path = self.folder.path
        if not self.fresh:
            if changes := self.changes(saved):
                raise InputError(
                    f"{path} holds another run: {'; '.join(map(str, changes))}. Choose another "
                    "--out, or add --fresh to discard that run."
                )
            _refuse_edited_files(path, saved.children)
            if reason := self.reason_to_repeat(saved):
                log_progress(f"Starting {path} again, since {reason}.", self.shown)
                self.fresh = True
        keep_users_files(path, read_header(path))
        if not self.fresh:
            self.resume(saved)

    def _draw(self, draw: Callable[[], None]) -> None:
        """Let a kind of run draw its report or its plot, and record what it drew."""
        draw()
        paths = (self.folder.path / name for name in drawn_files(dict(self.run)))
        if drawn := {path.name: checksum(path) for path in paths if path.is_file()}:
            self.run.checksums = drawn
            self.folder.write(HEADER, self.run)

    @contextmanager
    def _recording(self, saved: R | None) -> Iterator[None]:
        self._saved = time.monotonic()
        self._started, self.run.status = self._saved - self.run.seconds, "running"
        self.folder.begin(self.run, partial(self.discard, saved) if saved and self.fresh else None)
        status: Status = "failed"
        try:
            self._open_ledger()
            self.done = self.folder.tidy(drop_errors=True)
            yield
            self.folder.tidy(drop_errors=False)
            status = "finished"
            if self._meter and self._meter.root is self._meter:
                self._meter.ledger.delete(self.folder.path)
        except (KeyboardInterrupt, StopRun):
            status = "interrupted"
            raise
        finally:
            self.run.status = status
            if self._meter:
                self._meter.finish()
            self._update_costs()
            # On a full disk these writes fail too, which must not hide what ended the run.
            with suppress(WriteError) if status == "failed" else nullcontext():
                summary = self.folder.schema.summarize(self.run, self.folder.rows())
                self.folder.write(SUMMARY, summary)
                self.folder.write(HEADER, self.run)

    def _open_ledger(self) -> None:
        """Count on from the earlier starts. A run inside another uses that one's ledger."""
        if (meter := self._meter) is None:
            return
        meter.earlier, path = self.run.texts_sent or 0, self.folder.path
        if meter.root is meter:
            meter.ledger.close()
            if self.fresh:
                meter.ledger.delete(path)
            if meter.needs_ledger or (path / LEDGER).exists():
                meter.earlier = meter.ledger.open(path, meter.sent, meter.earlier)

    def _update_costs(self) -> None:
        self._saved, self.run.seconds = time.monotonic(), self.seconds
        if self._meter:
            self.run.texts_sent = self._meter.total


def _refuse_edited_files(path: Path, children: tuple[str, ...]) -> None:
    folders = [each for each in (path, *map(path.joinpath, children)) if (each / HEADER).exists()]
    if edited := [file for each in folders for file in edited_files(each, read_header(each))]:
        raise InputError(
            f"{listing(edited, 3)} changed after the run wrote it. Choose another --out, or add "
            "--fresh, which starts the run again and keeps a changed file under another name."
        )


def folder_name(run: Run) -> str:
    """A default folder name, which is the same for the same command and differs for any other."""
    data = Path(run.data.name).name.partition(".")[0] if run.data.source else "texts"
    parts = (run.title, Path(run.model.name).name, data)
    return "_".join([*map(slug, parts), fingerprint(run.identity())[:6]])


def slug(name: str) -> str:
    """A name as a part of a folder's."""
    return re.sub(r"[^\w+]+", "-", name)[:24].strip("-")


def first_free(folder: Path, holds_another: Callable[[Path], bool]) -> Path:
    """A default folder, or the next with a number. Two models without a fingerprint may arrive
    at one name, and each must get a folder of its own."""
    numbered = (folder.with_name(f"{folder.name}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([folder], numbered) if not holds_another(path))


def differences(saved: Run, wanted: Run) -> list[RunChange]:
    """What differs. A changed option explains the fingerprints that follow from it."""
    before, now = saved.identity(), wanted.identity()
    if differing_versions(saved.versions, wanted.versions):
        now.pop(Aspect.SETUP, None)  # another release of transformers describes a model otherwise
    # An earlier format recorded less, and what it lacks is no difference.
    pairs = (RunChange(name, before.get(name, value), value) for name, value in now.items())
    changes = [each for each in pairs if each.before != each.now]
    return [each for each in changes if each.is_option] or changes


def differing_versions(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The earlier versions that have changed, as in `torch 2.6.0`."""
    return [f"{name} {old}" for name, old in before.items() if now.get(name, old) != old]


def reason_to_repeat(saved: Run, wanted: Run) -> str | None:
    """Why the saved records cannot be trusted, although the headers agree. None if they can."""
    if saved.format < wanted.format:
        return "an earlier robustkit measured its rows, by other rules"
    if older := differing_versions(saved.versions, wanted.versions):
        return f"its rows were measured with {listing(older)}"
    if saved.is_pinned and wanted.is_pinned:
        return None
    what = "a part that you wrote" if wanted.custom_parts else "the model"
    if saved.status == "finished":
        return f"{what} may have changed in a way that no fingerprint shows"
    if wanted.is_gated:
        return f"a gate must not rest on earlier rows, and {what} may have changed unseen"
    return None


def _shown(value: object) -> str:
    if value is None or value is False or value in ([], {}):
        return "not given"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
