"""Writing to a path that the user names, without destroying a file of theirs.

A checksum of each output is kept in the cache. A command replaces a file only if the file is
still, byte for byte, what the same command wrote at that path.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from robustkit.core.cache import cache_folder
from robustkit.core.errors import InputError
from robustkit.core.files import PARTIAL, writing_to
from robustkit.core.hashing import checksum, fingerprint


def was_written_by(command: str, path: Path) -> bool:
    """Whether a file is known to be, byte for byte, what the command wrote there."""
    try:
        return _receipt_of(command, path).read_bytes() == checksum(path).encode()
    except OSError:
        return False


def _receipt_of(command: str, path: Path) -> Path:
    return cache_folder() / "written" / fingerprint(command, str(path.resolve()))


class OutputFile:
    """The `--out` file of `command`. Making one raises `InputError` if it may not be written.

    `protected` are the files that the output is made from, which not even `overwrite` replaces.
    """

    def __init__(
        self, path: Path, command: str, overwrite: bool, protected: Iterable[str | Path] = ()
    ) -> None:
        self.path, self._command, self._overwrite = path, command, overwrite
        self._receipt = _receipt_of(command, path)
        if path.resolve() in {Path(each).resolve() for each in protected}:
            raise InputError(f"{path} is this command's own data or record. Choose another --out.")
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {path}. Choose another --out.")
        self._refuse_to_destroy()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A place to write the file, which takes its real place if the block ends well."""
        path = self.path
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(PARTIAL, ".", path.parent) as folder:
                draft = Path(folder) / path.name
                yield draft
                self._refuse_to_destroy()  # the work may have taken long
                written = checksum(draft)
                draft.replace(path)
        with suppress(OSError):  # without a receipt, the next call asks for --overwrite
            self._receipt.parent.mkdir(parents=True, exist_ok=True)
            self._receipt.write_text(written)

    def _refuse_to_destroy(self) -> None:
        if self._overwrite or not self.path.exists() or was_written_by(self._command, self.path):
            return
        raise InputError(
            f"{self.path} exists, and is not known to be an unchanged file of robustkit "
            f"{self._command}. Choose another --out, or add --overwrite to replace it."
        )
