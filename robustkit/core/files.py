"""Reading users' files with plain errors, and writing ours so that a kill does no harm."""

import codecs
import errno
import gzip
import io
import os
import re
import tarfile
import tempfile
import tomllib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, TextIO

from platformdirs import user_cache_path

from robustkit.core.errors import InputError, RobustkitError, describe
from robustkit.core.hashing import checksum, fingerprint

# The sizes past which input is refused. Each lies far above what real data has.
ROW_CHARACTERS = 1_000_000
DECOMPRESSED_BYTES = 2 * 2**30
SYNONYMS_BYTES = 64 * 2**20
VECTORS_BYTES = 16 * 2**30
REPLY_BYTES = 16 * 2**20


PARTIAL = ".partial"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BEST_RATIO = 1032  # that gzip can reach
_LONGEST_LINE = 12 * ROW_CHARACTERS  # JSON may spell a character with twelve
# Stands for bytes that do not decode, when a file is read again to find their line.
_MARKING, _MARK = "robustkit.mark", "\uffff"
codecs.register_error(_MARKING, lambda error: (_MARK, getattr(error, "end", 0)))


@contextmanager
def reading(
    path: Path, most: int = DECOMPRESSED_BYTES, encoding: str | None = None
) -> Iterator[TextIO]:
    """A text file with its line ends as they are. Gzipped, it may hold `most` bytes.

    `encoding` is given for the files that `--encoding` applies to. All others are UTF-8.
    """
    with reading_from(path, encoding):
        if _is_zipped(path) and _unpacks_past(most, path, path.stat().st_mtime_ns):
            raise too_large(path, most)
        with _open(path, encoding, "strict") as file:
            # UTF-16 without a byte order mark is valid UTF-8, with a NUL after each letter.
            if file.encoding == "utf-8-sig" and b"\0" in file.buffer.peek(1):
                raise UnicodeError
            yield file


@contextmanager
def reading_from(path: Path, encoding: str | None = None) -> Iterator[None]:
    """Name `path` if it cannot be read in the block."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Give a part of it.") from None
    except UnicodeError:
        raise _undecodable(path, encoding) from None
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {describe(error)}") from None


def extension(path: Path) -> str:
    """The extension that gives a file's format, in lower case and whether or not it is gzipped."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path, encoding: str | None, errors: str) -> "io.TextIOWrapper[Any]":
    if codecs.lookup(encoding or "utf-8").name == "utf-8":
        encoding = "utf-8-sig"
    raw = gzip.open(path) if _is_zipped(path) else path.open("rb")  # noqa: SIM115
    return io.TextIOWrapper(raw, encoding, errors, newline="")


def _undecodable(path: Path, encoding: str | None) -> InputError:
    number, line = 1, ""
    with suppress(UnicodeError, OSError, EOFError), _open(path, encoding, _MARKING) as file:
        lines = enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1)
        number, line = next((each for each in lines if {"\0", _MARK} & {*each[1]}), (1, ""))
    way_out = "Save it again as UTF-8."
    if encoding:
        way_out = (
            "Name the file's encoding with --encoding: cp1252 for Excel's CSV on Western Windows, "
            "utf-16 for its Unicode text, or utf-16-le for that without a byte order mark."
        )
    if "\0" in line and _MARK not in line:
        way_out = f"It holds a NUL, as UTF-16 does; delete any stray one. {way_out}"
    return InputError(f"{path}, line {number}: not {encoding or 'UTF-8'} text. {way_out}")


def lines_of(
    path: Path, encoding: str | None = None, most: int = DECOMPRESSED_BYTES
) -> Iterator[str]:
    """One at a time, and none that is longer than a row may be."""
    with reading(path, most, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise too_long(f"{path}, line {number}")
            if "\0" in line:
                raise UnicodeError
            yield line.removeprefix("\ufeff") if number == 1 else line


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        with reading(path) as file:
            return tomllib.loads(file.read())
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"Cannot read {what} {path} as TOML. {error}.") from None


def text_of(path: Path, encoding: str, is_row: bool = False) -> str:
    """A whole file. One that is a single row is refused as soon as it is known to be too long."""
    with reading(path, encoding=encoding) as file:
        if "\0" in (content := file.read(_LONGEST_LINE + 1 if is_row else -1)):
            raise UnicodeError
    if is_row and len(content) > _LONGEST_LINE:
        raise too_long(str(path))
    return content.removeprefix("\ufeff")


def too_long(where: str) -> InputError:
    return InputError(
        f"{where}: a row may have at most {ROW_CHARACTERS:,} characters. Shorten it, or look for "
        "a missing line break or quotation mark."
    )


def too_large(path: Path, most: int) -> InputError:
    return InputError(
        f"{path} holds more than the limit of {most // 2**20:,} MB. Give a part of it."
    )


@lru_cache(16)
def _unpacks_past(most: int, path: Path, changed: int) -> bool:
    """Known before any row is parsed, which would take a hundred times as long."""
    if path.stat().st_size * _BEST_RATIO <= most:
        return False
    with gzip.open(path) as file:
        sizes = map(len, iter(partial(file.read, 2**20), b""))
        return any(size > most for size in accumulate(sizes))


class WriteError(RobustkitError):
    """A file could not be written, as on a full disk. `reason` is the system's."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return (
            f"Cannot write {self.path} ({self.reason}). What was saved before is kept. Make room "
            "or allow writing there, then run the same command again."
        )


@contextmanager
def writing_to(path: object) -> Iterator[None]:
    """Name `path` if the system refuses a write in the block."""
    try:
        yield
    except OSError as error:
        raise WriteError(path, error.strerror or str(error)) from None
    except WriteError as error:  # it names a draft, which users never see
        raise WriteError(path, error.reason) from None
    except Exception as error:
        # safetensors and tokenizers write from Rust, and give the system's error only in words.
        if code := re.search(r"(?:os error|Os \{ code:) (\d+)", str(error)):
            raise WriteError(path, os.strerror(int(code[1]))) from None
        raise


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A place to write a file, which takes the place of `path` if the block ends well."""
    draft = path.with_name(path.name + PARTIAL)
    try:
        with writing_to(path):
            yield draft
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text file that takes the place of `path` once it is on disk whole."""
    with drafting(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def cache_folder() -> Path:
    return Path(os.environ.get("ROBUSTKIT_CACHE") or user_cache_path("robustkit"))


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

    A checksum of each output is kept in the cache. A command replaces a file only if the file is
    still, byte for byte, what the same command wrote at that path.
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
