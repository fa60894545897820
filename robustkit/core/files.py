"""Reading users' files with plain errors, and writing ours so that a kill does no harm."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import TextIO

from robustkit.core.errors import InputError, describe
from robustkit.core.limits import DECOMPRESSED_BYTES, ROW_CHARACTERS

PARTIAL = ".partial"
_BEST_RATIO = 1032  # that gzip can reach
_LONGEST_LINE = 12 * ROW_CHARACTERS  # JSON may spell a character with twelve


@contextmanager
def reading(path: Path, most: int = DECOMPRESSED_BYTES) -> Iterator[TextIO]:
    """A UTF-8 file with its line ends as they are. Gzipped, it may hold `most` bytes."""
    zipped = path.suffix.lower() == ".gz"
    try:
        if zipped and _unpacks_past(most, path, path.stat().st_mtime_ns):
            raise too_large(path, most)
        with (gzip.open if zipped else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {describe(error)}") from None


def lines_of(path: Path) -> Iterator[str]:
    """One at a time, and none that is longer than a row may be."""
    with reading(path) as file:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise too_long(f"{path}, line {number}")
            yield line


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


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A place to write a file, which takes the place of `path` if the block ends well."""
    draft = path.with_name(path.name + PARTIAL)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text file that takes the place of `path` once it is on disk whole."""
    with drafting(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
