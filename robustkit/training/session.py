"""A training run in its folder, which also holds the checkpoint and the state for resuming."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError, listing
from robustkit.core.hashing import checksum, fingerprint
from robustkit.runs.folder import HEADER, discard
from robustkit.runs.session import RunSession
from robustkit.runs.train import Epoch, TrainRun
from robustkit.training.checkpoint import STATE

Header = TypeVar("Header", bound=TrainRun)


class TrainingSession(RunSession[Header, Epoch, Any]):
    """Every process of a group opens it, but only the main process touches the folder."""

    @contextmanager
    def open(self) -> Iterator[Self]:
        group, identity = process_group(), fingerprint(self.run.identity())
        if group.is_main_process:
            with super().open():
                group.broadcast((identity, self.has_work))
                yield self
        else:
            main_identity, self.has_work = group.broadcast()
            if main_identity != identity:
                raise InputError("Its model, data or options differ from the first process's.")
            yield self
        group.broadcast()  # the workers wait here until the checkpoint is there to read

    def append(self, record: Epoch) -> None:
        if process_group().is_main_process:
            super().append(record)

    def save_header(self) -> None:
        """A file that has been added to the header's `files` gets its checksum here."""
        if process_group().is_main_process:
            run, path = self.run, self.folder.path
            run.checksums = {n: run.checksums.get(n) or checksum(path / n) for n in run.files}
            super().save_header()

    def save_files(self, write: Callable[[Path], list[str]]) -> None:
        """Let `write` put files into the folder, and record those that it names."""
        if not process_group().is_main_process:
            return
        run, known = self.run, self.run.checksums
        run.checksums = {}  # or a kill while the files are replaced would look like an edit
        super().save_header()
        written = write(self.folder.path)
        run.files = sorted({*run.files, *written})
        run.checksums = {name: old for name, old in known.items() if name not in written}
        self.save_header()

    def reason_to_repeat(self, saved: Header) -> str | None:
        """A checkpoint is never discarded unless the user gives `--fresh`."""
        return None

    def resume(self, saved: Header) -> None:
        super().resume(saved)
        if missing := saved.missing_files(self.folder.path):
            raise InputError(
                f"{self.folder.path} lacks {listing(missing)}, which its run wrote. Restore that, "
                "or add --fresh to train again."
            )
        self.run.inherit(saved)
        self.has_work = saved.status != "finished"
        if self.run.settings.redact and not (self.has_work or saved.settings.redact):
            saved.settings = saved.settings.model_copy(update={"redact": True})
            self.folder.write(HEADER, saved)

    def discard(self, saved: Header) -> None:
        for name in (*saved.files, STATE):
            (self.folder.path / Path(name).name).unlink(missing_ok=True)
        for name in saved.children:
            discard(self.folder.path / name, more=[STATE])

    def on_finish(self) -> None:
        (self.folder.path / STATE).unlink(missing_ok=True)
